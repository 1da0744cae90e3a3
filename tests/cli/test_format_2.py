"""A folder that release 0.1.0 wrote in format 2. Its script and modules lie beside it."""

import ctypes
import json
import os
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge._record.storage.store import KeptJob

from ..record.envs import shown
from ..record.test_poses import places
from ..support.kept import render, videos
from ..support.video import decode

pytestmark = pytest.mark.needs("gymnasium>=1.1", "numpy>=2")
SAMPLE = Path(__file__).with_name("kept_v2")
MINE = ("results/checkpoint.pt", "models/final.pt", "baseline/model.pt", "frames/last.npy")


@pytest.fixture(autouse=True)
def project():
    """It has moved here, and its modules are gone."""
    shutil.copytree(SAMPLE / "episodes", "kept")
    np.save("sprite.npy", np.full((16, 16, 3), 10, np.uint8))
    for path in map(Path, (*MINE, "env.log")):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")


def video_of(env, *arguments):
    (name,) = videos(render("kept", "--env", env, "--no-strip", *arguments))
    return Path("episodes", name).read_bytes()


def test_its_numbers_terms_steps_and_config_are_whole():
    listed = json.loads(render("kept", "--list", "--json"))
    assert [(each["env"], each["step"], each["ending"]) for each in listed] == [
        ("Ball", 4, "terminated"),
        ("Stairs", 8, "terminated"),
        ("Stairs", 11, "failure"),
        ("Ladder", 14, "terminated"),
        ("Replayed-v0", 17, "terminated"),
        ("FrozenLake-v1", 23, "terminated"),
        ("Pendulum-v1", 53, "time limit"),
    ]
    assert listed[1]["terms"] == {"reward_climb": 14, "reward_effort": -2}
    job = KeptJob(Path("kept"), pytest.fail)
    job.refresh()
    (stairs,) = [
        e for each in job.series.values() for e in each.episodes() if e.id == listed[1]["id"]
    ]
    assert job.steps(stairs).terms["reward_climb"].tolist() == [2, 3, 4, 5]
    assert (job.about.name, job.about.config) == ("old-run", {"seed": 7})


@pytest.mark.needs("mujoco>=3.3")
def test_poses_need_no_trust():
    video = video_of("Ball", "--best", "--camera", "front")
    assert places(video, 0)[:5] == pytest.approx(np.linspace(0.2, 0.8, 5), abs=0.02)


@pytest.mark.needs("pygame-ce")
@pytest.mark.parametrize(
    ("name", "options", "actions", "flags"),
    [
        ("Pendulum-v1", {}, np.ones((30, 1), np.float32), []),
        pytest.param(
            *("FrozenLake-v1", {"is_slippery": False}, [1, 1, 2, 2, 1, 2], ["--trust"]),
            marks=pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a script's enum"),
        ),
    ],
)
def test_actions_of_a_known_simulator(name, options, actions, flags):
    env = gym.make(name, render_mode="rgb_array", **options)
    env.reset(seed=0)
    env.reset()
    for action in actions:
        env.step(action)
    own = env.render().astype(int)
    frames = decode(video_of(name, "--best", "--height", len(own), *flags))[1]
    assert len(frames) == len(actions) + 1
    assert np.abs(frames[-1] - own).mean() < min(6, np.abs(frames[0] - own).mean())


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a script's class needs its Python")
def test_snapshots_of_a_class_in_the_script():
    assert shown(video_of("Ladder", "--best", "--trust")) == [2, 4, 6, 8]


@pytest.mark.skipif(sys.version_info[:2] == (3, 11), reason="that is its Python")
def test_a_class_in_the_script_names_the_python_that_it_needs():
    said = render("kept", "--env", "Ladder", "--trust", status=1)
    assert "Render it with Python 3.11" in said


def test_kept_code_does_not_run_without_trust():
    assert "--trust lets it run" in render("kept", "--env", "Replayed-v0", status=1)


@pytest.mark.parametrize(
    ("env", "role", "frames"),
    [
        ("Stairs", "--best", [1, 3, 6, 10, 15]),
        ("Stairs", "--failures", [1, 2, 4]),
        ("Replayed-v0", "--best", [1, 6, 10, 13]),
    ],
)
def test_kept_code_changes_no_file_starts_no_process_and_reaches_no_run(
    server, monkeypatch, tmp_path_factory, env, role, frames
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "final.pt").write_text("mine")
    monkeypatch.setenv("FINAL_MODEL", str(elsewhere / "final.pt"))
    monkeypatch.setenv("SIMULATOR", str(elsewhere / "simulator"))
    runs, entries = set(server.runs), set(os.listdir())
    assert shown(video_of(env, role, "--trust")) == frames
    assert {Path(path).read_text() for path in (*MINE, "env.log")} == {"mine"}
    assert os.listdir(elsewhere) == ["final.pt"]
    assert (set(server.runs), set(os.listdir()) - entries) == (runs, {"episodes"})


def test_a_sprite_that_is_gone_is_named():
    Path("sprite.npy").unlink()
    assert "sprite.npy" in render("kept", "--env", "Stairs", "--best", "--trust", status=1)


CONFINED = """
import contextlib, ctypes, os, pathlib, shutil, sys
from wandb_gym_bridge._record.legacy import confinement

if sys.argv[1] == "audit":
    confinement._landlock = lambda folders: None
os.mkdir("scratch")
confinement.confine_to(pathlib.Path("scratch"))
for change in (
    lambda: open("env.log", "w"),
    lambda: os.truncate("env.log", 0),
    lambda: os.replace("env.log", "scratch/log"),
    lambda: shutil.rmtree("results"),
    lambda: os.system("rm env.log"),
    lambda: os.symlink("../env.log", "scratch/link") or open("scratch/link", "w"),
):
    with contextlib.suppress(PermissionError):
        change()
        print("allowed")
open("scratch/file", "w")
"""


@pytest.mark.once
def test_pythons_own_audit_is_a_floor(scripts):
    assert scripts.python("-c", CONFINED, "audit").stdout == ""
    assert {Path(path).read_text() for path in (*MINE, "env.log")} == {"mine"}


@pytest.mark.once
def test_on_linux_a_library_that_bypasses_python_is_held_too(scripts):
    if sys.platform != "linux" or ctypes.CDLL(None).syscall(444, None, 0, 1) < 1:
        pytest.skip("this system has no Landlock")
    scripts.python("-c", CONFINED + "ctypes.CDLL(None).fopen(b'env.log', b'w')", "both")
    assert Path("env.log").read_text() == "mine"
