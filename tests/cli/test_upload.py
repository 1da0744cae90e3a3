from pathlib import Path

import pytest
from click.testing import CliRunner

from wandb_gym_bridge._cli import main

from ..support.video import mp4

GOOD = ["a b-step-5-to-step-9.MP4", "rl-episode-2.mp4", "rl-episode-10.mp4", "видео.mp4"]
BAD = {"empty.mp4": b"", "cut.mp4": mp4()[:-99], "text.mp4": b"hello, world", "clip.avi": b"RIFF"}


@pytest.fixture(autouse=True)
def folder(server, tmp_path, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    Path("old").mkdir()
    for name, data in {**{name: mp4(n) for n, name in enumerate(GOOD)}, **BAD}.items():
        Path("old", name).write_bytes(data)
    wandb.teardown()  # so that wandb reads its variables again
    yield
    wandb.teardown()


def upload(*arguments, status=0):
    result = CliRunner().invoke(main, ["upload", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_natural_order_and_a_repeat_adds_only_what_is_new(server):
    before = set(server.runs)
    output = upload("old")
    (run_id,) = set(server.runs) - before
    assert f"Run {run_id}: 4 uploaded, 0 already there, 4 skipped." in output
    assert all(output.count(f"old/{name}: ") == 1 for name in BAD)

    Path("old/eval").mkdir()
    Path("old/eval/new.mp4").write_bytes(mp4(9))
    assert "1 uploaded, 4 already there" in upload("old", "--id", run_id)
    assert "0 uploaded, 5 already there" in upload(".", "--id", run_id)
    uploads = server.runs[run_id].videos
    assert [(u.row["_step"], u.key, u.data) for u in uploads] == [
        *((n, "videos", mp4(n)) for n in range(4)),
        (4, "eval/videos", mp4(9)),
    ]
    assert uploads[0].caption == "a b-step-5-to-step-9.MP4, steps 5-9, 3 frames"
    assert uploads[2].caption == "rl-episode-10.mp4, episode 10, 3 frames"


@pytest.mark.once
def test_a_dry_run_contacts_nothing(server):
    before = set(server.runs)
    output = upload("old", "--dry-run")
    assert "videos: rl-episode-2.mp4, episode 2, 3 frames" in output
    assert "Would upload 4; 4 skipped." in output
    assert set(server.runs) == before


@pytest.mark.once
def test_refusals(monkeypatch):
    Path("none").mkdir()
    assert "no whole mp4" in upload("none", status=1)
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert "wandb is offline" in upload("old", "--id", "any", status=1)


@pytest.mark.once
def test_a_run_that_does_not_exist():
    assert "Could not open the run" in upload("old", "--id", "no-such-run", status=1)


@pytest.mark.once
def test_a_failure_is_counted_and_can_be_retried(said, mocker):
    mocker.patch("wandb.Video", side_effect=OSError("No space left"))
    assert "4 failed. To retry them, repeat with --id" in upload("old", status=1)
    said.one_warning()
