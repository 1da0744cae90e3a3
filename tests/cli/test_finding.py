"""Which runs `render` and `view` find, and whose code they run."""

import os
import shutil
from pathlib import Path

import pytest

from ..support.kept import backdate, render, videos
from .test_render import listed

pytestmark = pytest.mark.once
VIDEO = "Walk-v0_step_100_return_3.mp4"


def test_a_run_is_found_by_its_name_and_has_it_however_it_is_given(train):
    backdate(train([2], "older", name="ppo-seed1"), "older")
    folder = train([1], name="ppo-seed1")
    for given in ("ppo-seed1", "abc", folder, folder / "episodes", "wandb/latest-run"):
        assert render(given, "--list").splitlines()[-2] == "Run ppo-seed1"
        assert [each["run"] for each in listed(given)] == ["abc"]
    assert "abc is the latest. Others: older." in render("ppo-seed1", "--list")
    assert len(listed("abc", folder)) == 1


@pytest.mark.parametrize("place", [".wandb", "outputs/2024-05-01/12-00-00/wandb", "logs/.wandb"])
def test_runs_are_found_in_any_wandb_folder_below(train, place):
    train([1])
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    Path("wandb").rename(place)
    assert len(listed()) == len(listed("abc")) == 1


def test_runs_are_found_under_wandb_dir(train, monkeypatch):
    train([1])
    monkeypatch.setenv("WANDB_DIR", os.getcwd())
    Path("project").mkdir()
    monkeypatch.chdir("project")
    assert len(listed()) == 1


def test_a_job_whose_folder_wandb_numbered_belongs_to_its_run(train):
    first = backdate(train([1]), "abc")
    train([2], first_step=200).rename(f"{first}-1")
    backdate(train([3], "abc-2"), "abc-2")  # an id may end so too
    assert [each["return"] for each in listed("abc")] == [3, 6]
    assert [each["return"] for each in listed("abc-2")] == [9]


def test_a_backup_of_hard_links_and_its_original_both_open(train):
    folder = train([1])
    shutil.copytree("wandb", "backup/wandb", symlinks=True, copy_function=os.link)
    assert len(listed()) == 1
    assert videos(render()) == [VIDEO]
    assert videos(render(Path("backup/wandb", folder.name), "--out", "other")) == [VIDEO]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root gives files away")
def test_files_of_another_owner_open(train):
    for path in train([1]).rglob("*"):
        try:
            os.lchown(path, 1234, 1234)
        except OSError:
            pytest.skip("this namespace has no other user")
    assert videos(render()) == [VIDEO]


def test_a_copy_of_the_episodes_outlasts_wandb_clean(train, scripts):
    folder = backdate(train([1], name="ppo"), "abc")
    shutil.copytree(folder / "episodes", "saved")
    folder.rename("wandb/run-20200101_000000-abc")  # as an online run's is named
    scripts.python("-m", "wandb", "clean", "--force")
    assert "There is no run ppo" in render("ppo", status=1)
    assert videos(render("saved")) == [VIDEO]
