"""Our frame beside MuJoCo's own, whatever the env or a wrapper does to the model."""

import copy
import gc
import operator
import pickle
import re
import sys
import tracemalloc
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge._record.draw import opengl
from wandb_gym_bridge._record.follow import patches
from wandb_gym_bridge._record.follow.sinks import KeptTraces

from .envs import (
    assert_alike,
    attempt,
    drawings,
    last_picture,
    traced,
)

pytestmark = pytest.mark.needs("mujoco", "gymnasium>=1.1")

XML = """
<mujoco>
  <option timestep="0.05" gravity="0 0 0"><flag contact="disable"/></option>
  <visual><quality offsamples="0" shadowsize="64"/></visual>
  <asset>
    <texture name="a" type="2d" builtin="checker" rgb1="1 0 0" rgb2="1 1 0" width="8" height="8"/>
    <texture name="b" type="2d" builtin="checker" rgb1="0 0 1" rgb2="0 1 1" width="8" height="8"/>
    <material name="a" texture="a"/><material name="b" texture="b"/>
    <hfield name="ground" nrow="4" ncol="4" size="1 1 .5 .1"/>
    <mesh name="small" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .2"/>
    <mesh name="large" vertex="0 0 0 .6 0 0 0 .6 0 0 0 .6"/>
  </asset>
  <worldbody>
    <light pos="0 -2 2" dir="0 1 -1" castshadow="false"/>
    <light pos="2 0 2" dir="-1 0 -1" castshadow="false"/>
    <camera name="front" pos="0 -3 1.5" xyaxes="1 0 0 0 1 2"/>
    <camera name="top" pos="0 0 4"/>
    <geom type="hfield" hfield="ground" material="a"/>
    <geom type="mesh" mesh="small" pos="-.7 0 .6"/>
    <geom type="mesh" mesh="large" pos=".5 .5 .6" material="b"/>
    <site name="post" pos=".8 0 .9" size=".1"/>
    <body pos="0 0 .7">
      <joint name="x" type="slide" axis="1 0 0"/>
      <geom size=".2 .2 .2" rgba="0 1 0 1"/><site name="hook" size=".05" pos="0 0 .3"/>
    </body>
  </worldbody>
  <tendon><spatial width=".03"><site site="post"/><site site="hook"/></spatial></tendon>
</mujoco>
"""


class Room(gym.Env):
    """It has no `render`. `change` is given the model at each reset."""

    action_space = gym.spaces.Discrete(1)

    def __init__(self, xml=XML, model=None):
        import mujoco

        self.mujoco, self.model = mujoco, model or mujoco.MjModel.from_xml_string(xml)
        self.ik_data = mujoco.MjData(self.model)  # made before the one that `step` moves
        self.physics = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        (options or {}).get("change", id)(self.model)
        self.mujoco.mj_resetData(self.model, self.physics)
        self.physics.qvel[:], self.steps = 2, 0
        self.mujoco.mj_forward(self.model, self.physics)
        return 0, {}

    def step(self, action):
        self.ik_data.qpos[:] = -self.steps
        self.mujoco.mj_step(self.model, self.physics)
        self.mujoco.mj_forward(self.model, self.physics)
        self.steps += 1
        return self.steps, 1.0, self.steps == 3, False, {}

    def own_picture(self, camera="front"):
        gc.collect()
        self.model.light_castshadow[:] = self.model.mat_reflectance[:] = (
            0  # as docs/captures.md says
        )
        with self.mujoco.Renderer(self.model, 90, 120) as renderer:
            renderer.update_scene(self.physics, camera)
            return renderer.render()


def episode(env, at_reset=id, from_wrapper=id, in_step=id):
    env.reset(options={"change": at_reset})
    from_wrapper(env.model)
    for step in range(3):
        if step == 1:
            in_step(env.model)
        env.step(0)


def every_episode_of(env):
    """A list that also gets those which have no picture."""
    episodes = KeptTraces()
    episodes.offer = episodes.append
    patches.attach(env, episodes)
    return episodes


def ours(trace, camera="front"):
    return last_picture(trace, cameras=camera, height=90)


# An integer is an index or a kind, so each needs a value that is valid.
WHOLE_NUMBERS = {
    "geom_dataid": lambda a: a.__setitem__([1, 2], a[[2, 1]]),
    "geom_type": lambda a: a.__setitem__(3, 6),
    "site_type": lambda a: a.fill(6),
    "geom_group": lambda a: a.__setitem__(2, 4),
    "site_group": lambda a: a.fill(4),
    "geom_matid": lambda a: a.__setitem__(0, 1),
    "mat_texid": lambda a: a.__setitem__(slice(None), a[::-1].copy()),
}


def changes(model):
    """For each of the model's own arrays that can take another value, a function that gives one."""
    for name in dir(model):
        array = getattr(model, name)
        if name.startswith("_") or not isinstance(array, np.ndarray) or not array.size:
            continue
        generator = np.random.default_rng(zlib.crc32(name.encode()))
        value = array.copy()
        if array.dtype.kind == "f":
            value = value * generator.uniform(0.6, 1, array.shape) + generator.uniform(
                0, 0.2, array.shape
            )
        elif name in ("tex_data", "light_active"):
            value = (
                array.max() - array[::-1] * (np.arange(array.size) > 0)
                if array.dtype != bool
                else ~array
            )
        elif name in WHOLE_NUMBERS:
            WHOLE_NUMBERS[name](value)
        else:
            continue
        yield (
            name,
            lambda model, name=name, value=value: np.copyto(getattr(model, name), value, "unsafe"),
        )


@pytest.fixture
def frozen_heap():
    gc.freeze()  # or each picture's collection would look at all that the tests have imported
    yield
    gc.unfreeze()


@pytest.mark.parametrize("when", ["at_reset", pytest.param("from_wrapper", marks=pytest.mark.once)])
def test_whichever_array_changes_the_picture_is_that_episodes(when, frozen_heap):
    env, traces = traced(Room())
    episode(env)
    plain, seen = env.own_picture(), set()
    for name, change in changes(env.model):
        before = getattr(env.model, name).copy()
        episode(env, **{when: change})
        own = env.own_picture()
        getattr(env.model, name)[:] = before
        if not np.array_equal(own, plain):
            seen.add(name)
            assert np.array_equal(ours(traces[-1]), own), name
    assert {"hfield_data", "tex_data", "light_active", "mesh_vert", *WHOLE_NUMBERS} < seen
    assert np.array_equal(ours(traces[0]), plain)


def test_a_change_that_lasts_one_step_is_shown_at_that_step(frozen_heap):
    env, traces = traced(Room())
    env.reset()
    env.step(0)
    plain, seen = env.own_picture(), set()
    for name, change in changes(env.model):
        if name.startswith(("tex_", "mesh_", "hfield_")):  # the assets have tests of their own
            continue
        before = getattr(env.model, name).copy()
        env.reset()
        change(env.model)
        env.step(0)
        own = env.own_picture()
        getattr(env.model, name)[:] = before
        env.step(0)
        env.step(0)
        if not np.array_equal(own, plain):
            seen.add(name)
            last = env.own_picture()
            draw = list(drawings(traces[-1], cameras="front", height=90))
            assert np.array_equal([draw[3](), draw[1]()], [last, own]), name
    assert {"light_active", "cam_fovy", "site_pos", *WHOLE_NUMBERS} < seen


def test_shadows_and_reflections_are_drawn_only_where_no_training_waits():
    xml = XML.replace('castshadow="false"', "").replace('texture="b"/>', 'reflectance="1"/>')
    env, traces = traced(Room(xml))
    episode(env)
    plain = env.own_picture()
    assert np.array_equal(ours(traces[0]), plain)
    slow = last_picture(traces[0], cameras="front", height=90, is_unhurried=True)
    assert not np.array_equal(slow, plain)


def test_a_small_change_to_a_large_terrain_is_not_shown_before_it_was_made():
    env, traces = traced(Room(XML.replace('nrow="4" ncol="4"', 'nrow="200" ncol="200"')))
    episode(env, in_step=lambda model: model.hfield_data.__setitem__(20_100, 1))
    assert not traces


@pytest.mark.parametrize("name", ["mat_texid", "tex_data", "hfield_data", "geom_rgba"])
def test_a_change_in_mid_episode_is_shown_from_its_step_or_not_at_all(name):
    env, traces = traced(Room())
    before, change = getattr(env.model, name).copy(), dict(changes(env.model))[name]
    for _ in range(2):
        episode(env, lambda model: np.copyto(getattr(model, name), before), in_step=change)
    assert [trace.episode for trace in traces] == ([1] if "data" in name else [0, 1])
    last = env.own_picture()
    env.reset(options={"change": lambda model: np.copyto(getattr(model, name), before)})
    first = env.own_picture()
    pictures = [draw() for draw in drawings(traces[-1], cameras="front", height=90)]
    assert np.array_equal(pictures[0], first)
    assert np.array_equal(pictures[-1], last)


def test_a_script_that_changes_the_model_before_a_reset_does_not_change_the_last_episode():
    env, traces = traced(Room())
    shown = []
    for change in (dict(changes(env.model))["mat_texid"], dict(changes(env.model))["tex_data"], id):
        env.reset()
        env.step(0)
        shown.append(env.own_picture())
        change(env.model)
    env.reset()
    assert [trace.episode for trace in traces] == [0, 2]
    assert all(np.array_equal(ours(trace), shown[trace.episode]) for trace in traces)


@pytest.mark.parametrize("copies", [False, True])
def test_a_planner_gets_a_warning_whose_cure_gives_the_real_steps(said, copies):
    env, traces = traced("Hopper-v5", max_episode_steps=10)
    env.reset(seed=0)
    for _ in range(10):
        planned = copy.deepcopy(env.unwrapped) if copies else env.unwrapped
        state = env.unwrapped.data.qpos.copy(), env.unwrapped.data.qvel.copy()
        for _ in range(3):
            planned.step(np.ones(3))
            planned.set_state(*state)
        env.step(np.zeros(3))
    assert [trace.steps for trace in traces] == [10] * copies
    assert copies or "Plan on a copy.deepcopy of it" in said.one_warning()


def test_many_envs_hold_one_copy_of_a_large_model():
    xml = XML.replace('width="8" height="8"', 'width="1500" height="1500"')
    followed = [traced(Room(model=model)) for model in [Room(xml).model] * 32]
    tracemalloc.start()
    for env, _ in followed:
        episode(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(len(traces) == 1 for _, traces in followed)
    assert peak < 3 * env.model.tex_data.nbytes


def test_a_large_model_is_let_go_when_its_episode_ends():
    env, _ = traced(Room(XML.replace('width="8" height="8"', 'width="1500" height="1500"')))
    holders = sys.getrefcount(env.physics)
    episode(env)
    now = sys.getrefcount(env.physics)
    assert now == holders


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_goal_moves_in_the_model_of_a_copied_env(clone):
    room = Room()
    del room.mujoco  # which does not pickle
    env, traces = traced(clone(room))
    env.mujoco = sys.modules["mujoco"]
    episode(env, at_reset=lambda model: model.geom_pos[2].fill(0.1))
    assert np.array_equal(ours(traces[0]), env.own_picture())


def test_data_that_is_replaced_in_mid_episode_gives_no_frozen_video(said):
    env = Room()
    traces = every_episode_of(env)
    episode(env, in_step=lambda _: setattr(env, "physics", copy.copy(env.physics)))
    episode(env)
    assert [trace.has_picture for trace in traces] == [False, True]
    assert "another MuJoCo model or data in mid-episode" in traces[0].no_picture
    assert traces[0].no_picture in said.one_warning()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        ("vis.headlight", "ambient", [0.9, 0, 0]),
        ("vis.headlight", "active", 0),
        ("vis.map", "znear", 0.9),
        ("stat", "extent", 400),
    ],
)
def test_a_change_to_vis_is_shown_at_its_step(owner, name, value):
    env, traces = traced(Room())
    owner = operator.attrgetter(owner)(env.model)
    usual = copy.copy(getattr(owner, name))
    env.reset()
    own = [env.own_picture()]
    for each in (usual, value, usual):
        setattr(owner, name, each)
        env.step(0)
        own.append(env.own_picture())
    assert np.array_equal([draw() for draw in drawings(traces[0], cameras="front", height=90)], own)


def test_a_change_to_the_free_cameras_angle_is_kept_at_its_step():
    env, traces = traced(Room())
    episode(env, in_step=lambda model: setattr(model.vis.global_, "fovy", 20))
    place = traces[0].setup.looks.index("vis.global_.fovy")
    assert [np.frombuffer(state.looks[place])[0] for state in traces[0].states] == [45, 45, 20, 20]


def test_a_texture_that_is_changed_and_put_back_within_an_episode_is_noticed():
    env = Room(XML.replace('width="8" height="8"', 'width="200" height="200"'))
    traces = every_episode_of(env)
    for _ in range(2):
        env.reset()
        own = []
        for step in range(3):
            if step:
                np.invert(env.model.tex_data, env.model.tex_data)
            env.step(0)
            own.append(env.own_picture())
    assert "changed its model's tex_data" in traces[0].no_picture
    _, *later = [draw() for draw in drawings(traces[1], cameras="front", height=90)]
    assert np.array_equal(later, own)


def test_forces_are_not_drawn_and_a_hint_says_so(said):
    import mujoco

    options = {mujoco.mjtVisFlag.mjVIS_CONTACTFORCE: True}
    pictures = []
    for visual_options in (options, {}):
        env, traces = traced("Ant-v5", visual_options=visual_options, max_episode_steps=20)
        env.reset(seed=0)
        for _ in range(20):
            env.step(np.full(8, 0.3))
        pictures.append(last_picture(traces[0], height=90))
    assert np.array_equal(*pictures)
    assert "drawn without mjVIS_CONTACTFORCE" in said.one_warning()


def test_a_geom_past_the_ten_thousandth_is_drawn():
    dust = '<geom type="box" size=".001 .001 .001" contype="0" conaffinity="0"/>' * 10_000
    pictures = []
    for xml in (XML, XML.replace('<site name="post"', f'{dust}<site name="post"')):
        env, traces = traced(Room(xml))
        episode(env)
        pictures.append(ours(traces[0]))
    assert_alike(*pictures)


def test_a_model_is_stored_once_while_its_assets_stay(mocker):
    import mujoco

    saves = mocker.spy(mujoco, "mj_saveModel")
    env, traces = traced(Room())
    for _ in range(3):
        episode(env, at_reset=lambda model: np.add(model.geom_pos, 0.1, model.geom_pos))
    assert saves.call_count == 1
    assert np.array_equal(ours(traces[-1]), env.own_picture())


def test_a_model_of_another_release_of_mujoco_is_named():
    env, traces = traced(Room())
    episode(env)
    traces[0].versions = {"mujoco": "2.0.0"}
    traces[0].setup.index = []
    traces[0].setup.model = traces[0].store(b"what that release saved")
    assert re.search(r"It ran with mujoco 2.0.0 \(here: \d", attempt(traces[0]).warning)


def test_a_folder_called_mujoco_and_a_gpus_number_do_not_hide_opengl(monkeypatch):
    Path("mujoco").mkdir()
    Path("mujoco/__init__.py").touch()
    monkeypatch.setenv("MUJOCO_EGL_DEVICE_ID", "1")
    assert opengl.set_up.__wrapped__() == ""
    monkeypatch.setattr(opengl.glob, "glob", lambda _: ["50_mesa.json"])
    assert opengl._candidates()[1]["MUJOCO_EGL_DEVICE_ID"] == "0"
