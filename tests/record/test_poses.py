"""People's own MuJoCo envs, and `log_poses`."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import decode

from .envs import play

pytestmark = pytest.mark.needs("mujoco", "gymnasium>=1.1")

XML = """
<mujoco model="ball">
  <option timestep="0.1" gravity="0 0 0"/>
  <statistic extent="2" center="0 0 0"/>
  <worldbody>
    <light pos="0 -2 2" dir="0 1 -1" directional="true"/>
    <camera name="front" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body><joint name="x" type="slide" axis="1 0 0"/><geom size=".2" rgba="1 0 0 1"/></body>
    <body mocap="true" pos="0 0 .6"><geom size=".1" rgba="0 1 0 1" contype="0"/></body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


@pytest.fixture
def xml():
    Path("ball.xml").write_text(XML)
    return str(Path("ball.xml").absolute())


def places(video, colour):
    """Where the red or the green ball is in each frame, from 0 at the left to 1 at the right."""
    pictures = (frame[:360].astype(int) for frame in decode(video)[1])
    masks = (each[..., colour] - each[..., 1 - colour] > 80 for each in pictures)
    return [mask.nonzero()[1].mean() / mask.shape[1] for mask in masks]


def test_an_own_env_needs_no_flag_and_the_camera_follows_its_agent(runs, xml):
    from gymnasium.envs.mujoco import MujocoEnv

    class Ball(MujocoEnv):
        def __init__(self):
            super().__init__(xml, 1, gym.spaces.Box(-99, 99, (1,)), height=360)
            self.lock = threading.Lock()  # so that none of it can be copied

        def reset_model(self):
            self.set_state(np.zeros(1), np.full(1, 9.0))  # soon far from where it began
            return self.data.qpos.copy()

        def step(self, action):
            self.do_simulation(action, 1)
            return self.data.qpos.copy(), 1.0, self.data.time > 1.95, False, {}

    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    play(Ball())
    (upload,) = runs.finish(run).videos
    assert upload.caption == "Ball, episode 0, env step 20, 20 steps, terminated, return 20"
    assert decode(upload.data)[0]["fps"] == 10
    found = places(upload.data, 0)
    assert found[0] + 0.1 < found[-1] < 0.95


def test_log_poses_with_a_path_a_model_a_camera_and_mocap(runs, xml):
    import mujoco

    run = runs.init(monitor_gym=False)
    qpos = np.linspace(-1, 1, 12, dtype=np.float32)[:, None]
    targets = np.stack([-qpos, 0 * qpos, 0 * qpos + 0.6], axis=2)
    wandb_gym_bridge.set_step(7)
    wandb_gym_bridge.log_poses(xml, qpos, fps=10, camera="front", mocap_pos=targets)
    model = mujoco.MjModel.from_xml_path(xml)
    wandb_gym_bridge.log_poses(model, qpos.tolist(), key="mjx", fps=8, episode_return=np.float32(2))
    qpos[:] = 0
    assert model.light_castshadow.all()
    uploads = {upload.key: upload for upload in runs.finish(run).videos}
    assert {key: upload.caption for key, upload in uploads.items()} == {
        "videos": "ball, training step 7, 12 steps",
        "mjx": "ball, training step 7, 12 steps, return 2",
    }
    red, green = (places(uploads["videos"].data, colour) for colour in (0, 1))
    assert red == pytest.approx(np.linspace(0.2, 0.8, 12), abs=0.02)
    assert green == pytest.approx(red[::-1], abs=0.02)
    assert decode(uploads["mjx"].data)[0]["fps"] == 8


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"qpos": np.zeros((5, 3))}, ValueError, r"qpos must be \(steps, 1\), not \(5, 3\)"),
        ({"qpos": np.zeros(5)}, ValueError, r"not \(5,\)"),
        ({"mocap_pos": np.zeros((4, 1, 3))}, ValueError, r"\(5, 1, 3\), not \(4, 1, 3\)"),
        ({"camera": "back"}, ValueError, "front"),
        ({"camera": ""}, ValueError, "front"),
        ({"camera": 0.0}, ValueError, "front"),
        ({"fps": 0}, ValueError, "fps"),
        ({"model": object()}, TypeError, "mj_model"),
    ],
)
def test_a_bad_argument_raises(xml, arguments, error, words):
    with pytest.raises(error, match=words):
        wandb_gym_bridge.log_poses(**{"model": xml, "qpos": np.zeros((5, 1)), **arguments})


def test_poses_that_are_not_numbers_are_noted(runs, run, xml):
    wandb_gym_bridge.log_poses(xml, [[0], [1], [np.nan]])
    (upload,) = runs.finish(run).videos
    assert upload.caption == "ball, 3 steps, NaN or infinity from step 2"


def test_with_no_run_it_says_so(xml, said):
    wandb_gym_bridge.log_poses(xml, np.zeros((5, 1)))
    assert "has no run to go to" in said.one_warning()
