"""A folder that release 0.1.0 wrote, with each capture. `train.py` beside it is its script."""

import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

from wandb_gym_bridge._cli import main

from ..record.envs import shown
from ..record.test_poses import places
from ..support.video import decode

pytestmark = pytest.mark.needs("gymnasium>=1.1")


@pytest.fixture(autouse=True)
def kept():
    shutil.copytree(Path(__file__).with_name("kept_v1_captures") / "episodes", "kept")


def render(*arguments):
    return CliRunner().invoke(main, ["render", "kept", *arguments], catch_exceptions=False)


def video_of(env, *arguments):
    done = render("--env", env, "--best", "--no-strip", "--trust", *arguments)
    assert done.exit_code == 0, done.output
    (path,) = Path("episodes").glob("*.mp4")
    return path.read_bytes()


def test_it_is_listed():
    listing = render("--list").output
    for words in ("Ball", "Stairs", "FrozenLake-v1", "Pendulum-v1", "-260.02"):
        assert words in listing


@pytest.mark.needs("mujoco==3.3.7")
def test_poses_and_a_goal_that_moves_in_the_model():
    video = video_of("Ball", "--camera", "front")
    assert places(video, 0)[:5] == pytest.approx(np.linspace(0.2, 0.8, 5), abs=0.02)
    assert places(video, 1)[:5] == pytest.approx(np.linspace(0.8, 0.2, 5), abs=0.02)


@pytest.mark.needs("mujoco>3.3.7")
def test_its_poses_name_the_mujoco_that_they_need():
    done = render("--env", "Ball", "--best", "--trust")
    assert done.exit_code == 1
    assert "pip install mujoco==3.3.7" in done.output


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a script's class needs its Python")
def test_snapshots_of_a_class_in_the_script():
    assert shown(video_of("Stairs")) == [1, 3, 6, 10, 15]


@pytest.mark.needs("pygame-ce")
@pytest.mark.parametrize(
    ("name", "options", "actions"),
    [
        ("FrozenLake-v1", {"is_slippery": False}, [1, 1, 2, 2, 1, 2]),
        ("Pendulum-v1", {}, np.ones((30, 1), np.float32)),
    ],
)
def test_actions_of_a_known_simulator(name, options, actions):
    env = gym.make(name, render_mode="rgb_array", **options)
    env.reset(seed=0)
    env.reset()
    own = [env.render()]
    for action in actions:
        env.step(action)
        own.append(env.render())
    frames = decode(video_of(name, "--height", str(len(own[0]))))[1]
    assert len(frames) == len(own)
    own = np.array(own, np.int16)[:, ::4, ::4]
    for frame, true in zip(frames, own, strict=True):
        distances = np.abs(own - frame[::4, ::4]).mean(axis=(1, 2, 3))
        assert np.abs(true - frame[::4, ::4]).mean() < distances.min() + 0.01 < 6
