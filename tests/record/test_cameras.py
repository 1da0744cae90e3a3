"""Which view of a MuJoCo model a video has."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wandb_gym_bridge
from tests.support.video import decode

from .envs import assert_alike, assert_drawn_as_by_the_env, last_picture, traced
from .test_true_poses import Room, episode, ours

pytestmark = pytest.mark.needs("mujoco", "gymnasium>=1.1")


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        (
            "Hopper-v5",
            {"default_camera_config": {"distance": 8, "elevation": -80}, "camera_id": -1},
        ),
        ("Hopper-v5", {}),
        ("Reacher-v5", {"camera_name": "track"}),  # which it lacks
    ],
)
def test_the_envs_own_camera_wins(env_id, options):
    env, traces = traced(env_id, render_mode="rgb_array", **options)
    assert_drawn_as_by_the_env(env, traces, env.unwrapped)


def test_a_camera_object_of_the_envs_wins():
    """As OGBench's mazes have."""
    env, traces = traced(Room())
    env.custom_camera = env.mujoco.MjvCamera()
    episode(env)
    env.custom_camera.distance, env.custom_camera.elevation = 5, -90
    episode(env)
    assert_alike(ours(traces[1], None), env.own_picture(env.custom_camera))


def test_with_no_camera_what_moves_and_its_target_are_framed_and_no_wall_hides_them():
    xml = """<mujoco><option timestep="0.005" gravity="0 0 0"/><worldbody>
      <light pos="0 0 5" directional="true"/><geom type="box" size="9 9 .1" pos="0 0 -.3"/>
      <geom type="box" size="5 .01 5" pos="3 2.85 0"/>
      <body pos="3 3 0"><joint type="slide" axis="1 0 0"/><geom size=".03" rgba="1 0 0 1"/></body>
      <site name="target" pos="3.2 3 0" size=".03" rgba="0 1 0 1"/>
    </worldbody></mujoco>"""
    env, traces = traced(Room(xml))
    episode(env)
    picture = last_picture(traces[0])
    for colour in (0, 1):
        assert (picture[..., colour] - picture[..., 2] > 60).mean() > 0.01


def test_cameras_side_by_side_and_a_name_that_the_model_lacks(runs, said):
    env, traces = traced(Room())
    episode(env)
    both = np.hstack([env.own_picture("top"), env.own_picture("front")])
    assert np.array_equal(ours(traces[0], "top, 0"), both)
    wandb_gym_bridge.configure(record=True, record_camera="side")
    run, env = runs.init(), Room()
    episode(env)
    episode(env)
    assert {decode(each.data)[0]["size"][0] for each in runs.finish(run).videos} == {480}
    assert "no camera 'side'. Its model has: front, top." in said.one_warning()


def test_the_doctors_sheet_has_the_envs_own_view_ours_and_each_camera(scripts):
    said = scripts.python("-m", "wandb_gym_bridge", "doctor", "--env", "Hopper-v5").stdout
    path = Path("Hopper-v5_views.png").absolute()
    assert f"Its views are in {path}" in said
    sheet = np.asarray(Image.open(path), int)
    assert sheet.shape == (326, 3 * 400, 3)
    own, default, track = np.hsplit(sheet[26:], 3)
    assert own.std() > 20
    assert np.abs(default - own).mean() < 15  # the env's has shadows and reflections
    assert np.abs(default - track).mean() > 30  # the env has a free camera
