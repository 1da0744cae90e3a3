"""A kept picture: what is data, and what a file's text can make the reader do."""

import dataclasses
import enum
import gzip
import importlib
import pickle
import random
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from wandb_gym_bridge._record.draw import players
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.storage import picture_file
from wandb_gym_bridge._record.storage.picture_file import packed
from wandb_gym_bridge._record.traces import plain
from wandb_gym_bridge._record.traces.trace import Undrawable

from .envs import play, trace_of, traced
from .test_true_poses import Room, episode

pytestmark = pytest.mark.needs("gymnasium>=1.1")
with_poses = pytest.mark.needs("mujoco")


def kept(env_id="Pendulum-v1", **kwargs):
    env, traces = traced(Room() if env_id == "Room" else gym.make(env_id, **kwargs))
    if env_id == "Room":
        episode(env)
    else:
        play(env, most=5)
    env.close()
    return traces[0]


def opened(episode, trace):
    return picture_file.unpacked(episode, trace.pieces)


def run_through(trace):
    return len(list(players.play(trace, Look(), [])))


def edited(trace, change, **facts):
    """Its episode, as after `change` has edited the values in its file."""
    episode = packed(trace)
    data = msgspec.msgpack.decode(gzip.decompress(episode.data))
    values = plain.loads(data["picture"])
    change(values["setup"])
    data |= {"picture": plain.dumps(values), **facts}
    return dataclasses.replace(episode, data=gzip.compress(msgspec.msgpack.encode(data)))


numbers = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
keys = st.none() | st.booleans() | st.integers(-(2**130), 2**130) | st.text() | st.binary()
leaves = keys | st.floats() | arrays.arrays(numbers, arrays.array_shapes(min_dims=0, min_side=0))
values = st.recursive(
    leaves | numbers.flatmap(arrays.from_dtype),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@pytest.mark.once
@given(values)
def test_a_plain_value_comes_back_with_its_types(value):
    assert repr(plain.loads(plain.dumps(value))) == repr(value)


@pytest.mark.parametrize(
    "env_id",
    [
        *("CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"),
        pytest.param("ale_py:ALE/Tetris-v5", marks=pytest.mark.needs("ale-py>=0.9")),
        pytest.param("LunarLander-v3", marks=pytest.mark.needs("box2d")),
        pytest.param("minigrid:MiniGrid-DoorKey-6x6-v0", marks=pytest.mark.needs("minigrid")),
        pytest.param("Hopper-v5", marks=with_poses),
    ],
)
def test_poses_and_a_known_simulators_actions_are_data(env_id, mocker):
    trace = kept(env_id)
    modules = set(sys.modules)
    episode = packed(trace)
    assert set(sys.modules) == modules
    assert episode.cameras == (["track"] if env_id == "Hopper-v5" else [])
    mocker.patch.multiple(pickle, loads=None, load=None, Unpickler=None)
    assert run_through(opened(episode, trace)) == trace.steps + 1


class Push(enum.IntEnum):
    LEFT = 0


def pushed(options=None, action=0, **kwargs):
    env, traces = traced(gym.make("CartPole-v1", disable_env_checker=True, **kwargs))
    env.reset(options=options)
    env.step(action)
    env.close()
    return traces[0]


def pushed_by_a_tensor():
    env, traces = traced(gym.make("Pendulum-v1", max_episode_steps=1))
    env.reset()
    env.step(importlib.import_module("torch").ones(1))
    return traces[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pushed(action=Push.LEFT),
        pytest.param(pushed_by_a_tensor, marks=pytest.mark.needs("torch")),
        trace_of,
    ],
    ids=["an enum", "a tensor", "frames"],
)
def test_these_are_data_too(make, mocker):
    trace = make()
    mocker.patch.multiple(pickle, loads=None, load=None, Unpickler=None, dumps=None, Pickler=None)
    assert run_through(opened(packed(trace), trace)) == trace.steps + 1


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"options": {"tag": "../tag.py"}}, "its reset's options"),
        ({"action": type("Move", (int,), {})(0)}, "its actions, which hold a Move"),
    ],
)
def test_an_episode_that_is_no_data_has_no_picture_and_says_why(said, options, why):
    with pytest.raises(IndexError):
        pushed(**options)
    assert f"a replay would need {why}. Give it only numbers" in said.one_warning()


@pytest.mark.parametrize(
    "change",
    [
        lambda setup: setup.update(kwargs={"game": "../other"}),
        lambda setup: setup.update(kwargs={"auto_rom_install_path": "roms"}),
        lambda setup: setup.update(args=([np.array(["a.b"])],)),
        lambda setup: setup.update(attributes={"font": "/some/font"}),
        lambda setup: setup["start"].update(arguments={"options": {"x": b"module:name"}}),
    ],
)
def test_data_that_names_a_module_or_a_file_is_refused(change):
    trace = kept()
    with pytest.raises(ValueError, match="the name of a file or a module"):
        opened(edited(trace, change), trace)


@pytest.mark.parametrize(
    "entry_point",
    [
        "bystander:Env",
        "gymnasium.envs.classic_control.__main__:Env",
        "gymnasium.envs.classic_control...bystander:Env",
        "gymnasium.envs.classic_control.pendulum:angle_normalize",
        "gymnasium.envs.classic_control.pendulum:DependencyNotInstalled",
        "gymnasium.envs.classic_control.pendulum:gym.make",
        "tests.record.envs:Walk",
    ],
)
def test_only_an_env_class_of_a_known_simulator_is_made(entry_point, monkeypatch):
    Path("bystander.py").write_text("class Env: pass")
    monkeypatch.syspath_prepend(Path.cwd())
    trace = kept()
    episode = edited(trace, lambda setup: setup.update(entry_point=entry_point))
    with pytest.raises(Undrawable, match="is no simulator that wandb-gym-bridge knows"):
        run_through(opened(episode, trace))
    assert "bystander" not in sys.modules


def test_only_data_is_set_on_an_env():
    trace = kept()
    names = dict.fromkeys(("step", "close", "__class__", "action_space", "unwrapped"), 1)

    def change(setup):
        setup["attributes"].update(names)
        setup["start"]["more"].update(names)

    assert run_through(opened(edited(trace, change), trace)) == 6


@with_poses
def test_only_data_is_set_on_mujocos_objects():
    trace = kept("Room")
    with pytest.raises(ValueError, match="a pose holds only"):
        opened(edited(trace, lambda setup: setup.update(pose=("__dict__",))), trace)
    for name in ("__class__", "from_xml_path", "vis.global_.__class__"):
        episode = edited(trace, lambda setup, n=name: setup.update(looks=(n, *setup["looks"][1:])))
        with pytest.raises(ValueError, match="a model has no array"):
            run_through(opened(episode, trace))
    view = {"camera": -1, "free": {"__class__": 1}}
    assert run_through(opened(edited(trace, lambda setup: setup.update(view=view)), trace)) == 4


def test_an_unknown_api_is_named_and_a_newer_field_is_ignored():
    trace = kept()
    with pytest.raises(ValueError, match="for a newer wandb-gym-bridge"):
        opened(edited(trace, id, api="..trust"), trace)
    newer = edited(trace, lambda setup: setup.update(later=1), later=1)
    assert run_through(opened(newer, trace)) == 6


@pytest.mark.once
def test_decompression_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(picture_file, "MAX_BYTES", 1 << 20)
    trace = kept()
    episode = dataclasses.replace(packed(trace), data=gzip.compress(bytes(50 << 20), 1))
    tracemalloc.start()
    with pytest.raises(ValueError, match="past the limit of 1 MB"):
        opened(episode, trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20


def mutated(content, generator):
    content = bytearray(content)
    at = generator.randrange(len(content))
    kind = generator.randrange(4)
    if kind == 0:
        content[at] = generator.randrange(256)
    elif kind == 1:
        del content[at : at + generator.choice([1, 8, len(content)])]
    elif kind == 2:
        content[at:at] = generator.randbytes(generator.randrange(1, 9))
    else:
        content[at:at] = b"\x91" * 5000  # lists in lists
    return bytes(content)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", pytest.param("Room", marks=with_poses)])
def test_seeded_mutations_are_read_or_refused(env_id, mocker):
    trace = kept(env_id)
    episode = packed(trace)
    content = gzip.decompress(episode.data)
    data = msgspec.msgpack.decode(content)
    mocker.patch.multiple(pickle, loads=None, load=None, Unpickler=None)
    generator = random.Random(0)
    refused = 0
    for _ in range(300):
        inner = msgspec.msgpack.encode(data | {"picture": mutated(data["picture"], generator)})
        damaged = [gzip.compress(each, 1) for each in (mutated(content, generator), inner)]
        for each in (*damaged, mutated(episode.data, generator)):
            try:
                opened(dataclasses.replace(episode, data=each), trace)
            except ValueError:
                refused += 1
    assert 450 < refused < 900
