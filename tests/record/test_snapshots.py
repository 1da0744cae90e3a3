"""People's own envs."""

import importlib.util
import pickle
import random
import sys
import threading
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from tests.support.video import SHADE, frame
from wandb_gym_bridge._record.capture import captures

from .envs import Grid, Walk, attempt, drawings, play, replayed, traced, walk


def cells(trace):
    return [draw()[0, 0, 0] // SHADE for draw in drawings(trace)]


@pytest.mark.parametrize("generator", ["np.random", "random", "np_random"])
def test_any_generator_gives_the_true_pictures_and_is_left_alone(generator):
    def history(env):
        random.seed(1)
        np.random.seed(1)
        env.action_space.seed(1)
        episodes = [play(env, seed) for seed in (5, None)]
        states = random.getstate(), np.random.get_state(), env.np_random.bit_generator.state
        return pickle.dumps((episodes, states)), set(vars(env))

    env, traces = traced(Grid(generator))
    assert history(env) == history(Grid(generator))
    assert cells(traces[1]) == env.path


def test_a_script_may_change_the_env_in_mid_episode():
    env, traces = traced()
    walk(env, steps=1, length=9)
    env.unwrapped.steps = 7
    env.step(np.ones(1))
    env.step(np.ones(1))
    assert cells(traces[0]) == [0, 1, 8, 9]


def test_only_render_runs_again():
    class Robot(Walk, gym.utils.EzPickle):
        def __init__(self):
            Path("made").touch(exist_ok=False)
            super().__init__()
            gym.utils.EzPickle.__init__(self)
            self.parts = {"owner": self, "paint": lambda: self.steps}

        def render(self):
            return np.full((4, 4, 3), self.parts["owner"].steps * self.parts["paint"]() * SHADE)

    env, traces = traced(EnvSpec("Walk-v1", Robot, disable_env_checker=True))
    walk(env)
    assert cells(traces[0]) == [0, 1, 4, 9]


def locked(cls):
    def init(self):
        cls.__init__(self)
        self.lock = threading.Lock()

    def render(self):
        with self.lock:
            return cls.render(self)

    return type(cls.__name__, (cls,), {"__init__": init, "render": render})


def test_where_an_attribute_does_not_pickle_the_actions_are_replayed():
    env, traces = traced(EnvSpec("Walk-v1", locked(Walk), disable_env_checker=True))
    walk(env)
    assert (replayed(traces[0]), cells(traces[0])) == (3, [0, 1, 2, 3])


def test_such_a_replay_of_one_hot_observations_and_a_global_generator_is_refused():
    env, traces = traced(EnvSpec("Grid-v0", locked(Grid), disable_env_checker=True))
    play(env)
    result = attempt(traces[0])
    assert not result.seconds
    assert "Grid-v0 differed from the real episode" in result.warning


def test_such_a_replay_is_refused_where_render_changes_the_next_observation():
    class Drawing(Walk):
        def render(self):
            self.np_random.normal()
            return super().render()

    env, traces = traced(EnvSpec("Walk-v1", locked(Drawing), disable_env_checker=True))
    walk(env)
    assert replayed(traces[0]) == 3  # without rendering
    result = attempt(traces[0])
    assert not result.seconds
    assert "Walk-v1 differed from the real episode at step 1" in result.warning


def test_a_handle_to_another_simulator_is_not_copied():
    """As panda-gym's, whose client is a number that pickles, and means nothing elsewhere."""

    class Client:
        def __del__(self):
            pass

    class Simulated(Walk):
        def __init__(self):
            super().__init__()
            self.client = Client()

        def render(self):
            return self.client and super().render()

    env, traces = traced(EnvSpec("Walk-v1", Simulated, disable_env_checker=True))
    walk(env)
    assert replayed(traces[0]) == 3


def test_without_make_it_is_one_warning(said):
    env, traces = traced(locked(Grid)())
    play(env)
    play(env)
    assert not traces
    assert "Grid has no videos, as its attribute `lock` does not pickle" in said.one_warning()


def test_a_global_that_does_not_pickle_is_not_taken_for_an_attribute(said):
    lock = threading.Lock()
    env, _ = traced(type("Grid", (Grid,), {"render": lambda self: lock})())
    play(env)
    assert "Grid has no videos, as a global that its code uses does not" in said.one_warning()


@pytest.mark.parametrize("capture", ["snapshots", "actions"])
def test_a_scripts_class_may_use_a_module_that_loads_lazily(capture, monkeypatch):
    """As pygame.surfarray does."""
    spec = importlib.util.find_spec("colorsys")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    lazy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lazy)
    monkeypatch.setitem(sys.modules, "colorsys", lazy)

    class Painted(Walk):
        def render(self):
            return super().render() * int(lazy.rgb_to_hsv(1, 1, 1)[2])

    env, traces = traced(EnvSpec("Walk-v1", Painted, disable_env_checker=True), capture)
    walk(env)
    assert cells(traces[0]) == [0, 1, 2, 3]


def test_an_episode_that_is_too_slow_to_copy_names_the_largest_attribute(said, clock):
    class Trader(Walk):
        def render(self):
            return self.prices and super().render()

    env, traces = traced(EnvSpec("Walk-v1", Trader, disable_env_checker=True))
    env.unwrapped.prices = list(range(1000))
    walk(env, fault=lambda: setattr(clock, "cost", 2), at=2)
    assert cells(traces[0]) == [0, 1]
    assert "Its largest part is `prices`" in said.one_warning()


def test_a_long_episode_keeps_its_end_in_bounded_memory():
    class Mapped(Walk):
        def render(self):
            return frame(int(self.map[0, 0, 0]) + 1)

    env, traces = traced(EnvSpec("Walk-v1", Mapped, disable_env_checker=True))
    env.reset(options={"length": 200})
    env.unwrapped.map = world = np.zeros((512, 512, 3), np.uint8)
    tracemalloc.start()
    for world[0] in range(200):
        env.step(np.ones(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < captures.MAX_BYTES + 4 * world.nbytes
    assert traces[0].first_step > 100
    assert cells(traces[0]) == [step % 25 for step in range(traces[0].first_step, 201)]


def test_costly_snapshots_are_taken_for_some_episodes_and_actions_for_the_others(clock):
    env, traces = traced()
    clock.cost = 0.05
    walk(env)
    walk(env)
    walk(env)
    clock.now += 60
    walk(env)
    assert [trace.capture for trace in traces] == ["snapshots", "actions", "actions", "snapshots"]
    assert [trace.is_in_doubt for trace in traces] == [False, True, True, False]
    assert [cells(trace) for trace in traces] == [[0, 1, 2, 3]] * 4
