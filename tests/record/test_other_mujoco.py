"""An episode that one release of MuJoCo kept, drawn by another.

`python -m tests.record.test_other_mujoco` adds the installed release's episode to `other_mujoco/`.
"""

import gc
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.storage import picture_file

from .envs import attempt, drawings, last_picture, play, traced
from .test_true_poses import Room, episode

pytestmark = pytest.mark.needs("mujoco>=3.3", "gymnasium>=1.1")

KEPT = Path(__file__).with_name("other_mujoco")
XML = """
<mujoco>
  <option timestep="0.05" gravity="0 0 0"><flag contact="disable"/></option>
  <visual><quality offsamples="0"/><headlight ambient=".3 .1 .1" active="1"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0 0 .6" rgb2="0 .4 0" width="8" height="8"/>
    <texture name="a" type="2d" builtin="checker" rgb1="1 0 0" rgb2="1 1 0" width="8" height="8"/>
    <material name="a" texture="a"/>
    <hfield name="hill" nrow="2" ncol="2" size=".3 .3 .5 .1" elevation="0 1 1 .2"/>
    <mesh name="wedge" vertex="0 0 0 .6 0 0 0 .6 0 0 0 .6"/>
  </asset>
  <worldbody>
    <light pos="0 -2 2" dir="0 1 -1" directional="true" castshadow="false"/>
    <camera name="front" pos="0 -3 1.5" xyaxes="1 0 0 0 1 2"/>
    <geom type="plane" size="1.5 1.5 .1" material="a"/>
    <geom type="hfield" hfield="hill" pos="-1 0 .1" rgba="0 1 1 1"/>
    <site name="post" pos="1.2 0 .9" size=".1"/>
    <body mocap="true" pos="-.5 .5 1"><geom type="box" size=".1 .1 .1" rgba="1 0 1 1"/></body>
    <body pos="0 0 .7">
      <joint type="slide" axis="1 0 0"/>
      <geom size=".2" rgba="0 1 0 1"/><site name="hook" size=".05" pos="0 0 .3"/>
      <body><joint type="ball"/><geom type="mesh" mesh="wedge" pos=".2 0 0"/></body>
    </body>
    <body pos="-1 -1 .4"><freejoint/><geom type="capsule" size=".1 .2" rgba="0 0 1 1"/></body>
  </worldbody>
  <tendon><spatial width=".03"><site site="post"/><site site="hook"/></spatial></tendon>
</mujoco>
"""
FLEX = '<flexcomp name="cloth" type="grid" count="3 3 1" spacing=".1 .1 .1" dim="2" pos="0 0 2"/>'
SKIN = """<deformable><skin vertex="0 0 0 1 0 0 0 1 0" face="0 1 2">
  <bone body="world" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
</skin></deformable>"""
PLUGIN = '<extension><plugin plugin="mujoco.pid"><instance name="pid"/></plugin></extension>'
PLUGIN += '<actuator><plugin joint="x" plugin="mujoco.pid" instance="pid"/></actuator>'


def kept_episode(xml=XML):
    """In which a ball turns orange."""
    env, traces = traced(Room(xml))
    episode(env, in_step=lambda model: np.copyto(model.geom_rgba[3], [1, 0.5, 0, 1]))
    return traces[0]


def pictures(trace):
    gc.collect()
    return np.array([draw() for draw in drawings(trace, cameras="front", height=120)], int)


def as_of_another_release(trace):
    trace.versions = {"mujoco": "3.0.99"}
    return trace


@pytest.mark.parametrize("release", ["3.3.7", "4.2.0"])
def test_the_pictures_are_those_that_its_own_release_drew(release):
    kept = dict(np.load(KEPT / f"{release}.npz"))
    own = kept.pop("pictures")
    facts = Episode("Room", capture="poses", versions={"mujoco": release})
    facts.data = kept.pop("data").tobytes()
    pieces = {name: piece.tobytes() for name, piece in kept.items()}
    ours = pictures(picture_file.unpacked(facts, pieces))
    assert (np.abs(own[0].astype(int) - own[-1]).max(axis=2) > 30).mean() > 0.02
    assert (np.abs(ours - own).max(axis=3) > 30).mean() < 0.002


def test_a_rebuilt_model_draws_exactly_as_a_loaded_one():
    trace = kept_episode()
    loaded = pictures(trace)
    assert np.array_equal(pictures(as_of_another_release(trace)), loaded)
    rendered = attempt(trace)
    assert (bool(rendered.seconds), rendered.warning) == (True, "")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "env_id",
    [
        "Hopper-v5",
        pytest.param(
            "gymnasium_robotics:FetchPush-v4", marks=pytest.mark.needs("gymnasium-robotics")
        ),
    ],
)
def test_so_does_a_simulators(env_id):
    env, traces = traced(gym.make(env_id))
    play(env, seed=0, most=3)
    env.close()
    loaded = last_picture(traces[0], height=120)
    assert np.array_equal(last_picture(as_of_another_release(traces[0]), height=120), loaded)


@pytest.mark.parametrize(
    ("parts", "old", "new"),
    [
        ("flexes", '<site name="post"', FLEX + '<site name="post"'),
        ("skins", "<tendon>", SKIN + "<tendon>"),
        ("plugins", "<tendon>", PLUGIN + "<tendon>"),
    ],
    ids=["flex", "skin", "plugin"],
)
def test_what_cannot_be_rebuilt_is_refused_with_the_version_to_install(parts, old, new):
    xml = XML.replace('<joint type="slide"', '<joint name="x" type="slide"').replace(old, new)
    trace = kept_episode(xml)
    assert attempt(trace).seconds
    refused = attempt(as_of_another_release(trace))
    assert not refused.seconds
    assert f"has {parts}" in refused.warning
    assert "pip install mujoco==3.0.99" in refused.warning
    assert "python" not in refused.warning
    assert "numpy" not in refused.warning


@pytest.mark.needs("mujoco<4")
def test_an_array_that_this_release_lacks_is_refused_if_it_is_in_use():
    from wandb_gym_bridge._record.draw.models import Model
    from wandb_gym_bridge._record.traces.trace import Undrawable

    kept = dict(np.load(KEPT / "4.2.0.npz"))
    facts = Episode("Room", capture="poses", versions={"mujoco": "4.2.0"})
    facts.data = kept.pop("data").tobytes()
    pieces = {name: piece.tobytes() for name, piece in kept.items()}
    model = Model(picture_file.unpacked(facts, pieces))
    with pytest.raises(Undrawable, match=r"site_dataid.*mujoco==4\.2\.0"):
        model.write("site_dataid", np.array([0, -1], np.int32).tobytes())  # a site that is a mesh
    with pytest.raises(Undrawable, match="cam_projection"):
        model.write("cam_projection", np.array([2], np.int32).tobytes())  # a fisheye


def test_only_a_version_is_put_into_the_command():
    trace = kept_episode()
    trace.versions = {"mujoco": "3.0 other-package"}
    with pytest.raises(ValueError, match="release of MuJoCo is not known"):
        pictures(trace)


def test_a_model_that_fails_to_load_leaves_no_log():
    trace = kept_episode()
    trace.setup.model = trace.store(bytes(trace.load(trace.setup.model))[:-50])
    assert not attempt(trace).seconds
    assert "MUJOCO_LOG.TXT" not in os.listdir()


if __name__ == "__main__":
    import mujoco

    wandb_gym_bridge.install()
    trace = kept_episode()
    buffers = {"data": picture_file.packed(trace).data, **trace.pieces}
    arrays = {name: np.frombuffer(each, np.uint8) for name, each in buffers.items()}
    own = pictures(trace).astype(np.uint8)
    np.savez_compressed(KEPT / f"{mujoco.__version__}.npz", pictures=own, **arrays)
