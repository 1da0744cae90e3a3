"""A replay beside the real env, whatever the script does to that env's attributes."""

import ctypes
import importlib
import random
from collections import deque

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge._record.traces.trace import Differed

from .envs import Walk, attempt, drawings, frame, last_picture, play, replayed, shown, traced

pytestmark = pytest.mark.needs("gymnasium>=1.1")
draws = pytest.mark.needs("pygame-ce")


def drive(env, changes, steps=6):
    """An episode that never nears the flag. `changes` has the flag's place, by step."""
    for step in range(-1, steps):
        if step in changes:
            env.unwrapped.goal_position = changes[step]
        if step < 0:
            env.reset(seed=0)
        else:
            env.step(1)


@draws
@pytest.mark.parametrize("step", [-1, 0], ids=["before the reset", "after it"])
def test_the_flag_is_where_the_script_put_it(step):
    env, traces = traced("MountainCar-v0", render_mode="rgb_array", max_episode_steps=6)
    drive(env, {step: -0.2})
    assert not traces[0].packed().runs_code
    assert np.array_equal(last_picture(traces[0]), env.render())


@pytest.mark.parametrize("changes", [{3: -0.2}, {2: -0.2, 4: 0.5}], ids=["for good", "undone"])
def test_a_flag_that_moves_in_mid_episode_is_refused_and_named(changes):
    env, traces = traced("MountainCar-v0", max_episode_steps=6)
    drive(env, changes)
    with pytest.raises(Differed, match="`goal_position`"):
        replayed(traces[0])


def test_a_flag_that_is_moved_for_the_next_episode_costs_no_video():
    env, traces = traced("MountainCar-v0")
    drive(env, {})
    drive(env, {-1: -0.2})
    assert replayed(traces[0]) == 6


def test_physics_and_a_state_that_the_script_sets_are_replayed():
    env, traces = traced("CartPole-v1")
    env.unwrapped.gravity = 12.0
    env.reset()
    env.unwrapped.state = np.array([1.0, 0, 0.1, 0])
    for _ in range(3):
        env.step(0)
    env.close()
    assert replayed(traces[0]) == 3


@draws
def test_what_a_recorders_render_sets_is_no_difference():
    env, traces = traced("Taxi", render_mode="rgb_array", max_episode_steps=4)
    env.reset(seed=0)
    for action in (0, 2, 1, 3):
        env.step(action)
        own = env.render()
    assert np.array_equal(deque(draw() for draw in drawings(traces[0])).pop(), own)


@pytest.mark.needs("minigrid")
def test_a_wall_that_the_script_builds_out_of_the_agents_sight_is_refused():
    env, traces = traced("minigrid:MiniGrid-Empty-16x16-v0")
    env.reset(seed=0)
    env.unwrapped.grid.set(13, 13, importlib.import_module("minigrid.core.world_object").Lava())
    env.step(2)
    env.close()
    with pytest.raises(Differed, match="`grid`"):
        replayed(traces[0])


@pytest.mark.needs("ale-py>=0.9")
def test_a_change_to_an_ataris_memory_is_refused():
    env, traces = traced("ale_py:ALE/Breakout-v5")
    env.reset(seed=0)
    env.step(0)
    env.unwrapped.ale.setRAM(57, 4)  # its lives, which are one small digit
    env.step(0)
    env.close()
    with pytest.raises(Differed, match="at step 2"):
        replayed(traces[0])


class Haunted(Walk):
    """Its ghost is in no observation, and its memory is held by its address."""

    def __init__(self, render_mode=None, is_random=False):
        super().__init__(render_mode)
        self.is_random = is_random
        self.memory = ctypes.create_string_buffer(8)
        self.address = ctypes.addressof(self.memory) | 1 << 40
        self.history = []

    def reset(self, **arguments):
        assert self.address == ctypes.addressof(self.memory) | 1 << 40
        self.ghost = [3]
        return super().reset(**arguments)

    def step(self, action):
        self.ghost[0] += random.random() if self.is_random else 1
        self.history += [{"step": 1}] * 5000
        return super().step(action)

    def render(self):
        return frame(int(self.ghost[0]))


gym.register("Walk-Haunted-v0", f"{__name__}:Haunted", disable_env_checker=True)


def test_an_own_env_is_given_no_address_and_no_long_log():
    env, traces = traced("Walk-Haunted-v0", capture="actions")
    play(env)
    play(env)
    assert not {"address", "history"} & traces[1].setup.attributes.keys()
    assert attempt(traces[1]).seconds
    with open("video.mp4", "rb") as video:
        assert shown(video.read()) == [3, 4, 5, 6]


def test_an_own_env_must_end_as_the_real_one_did():
    env, traces = traced("Walk-Haunted-v0", capture="actions", is_random=True)
    play(env)
    refused = attempt(traces[0])
    assert not refused.seconds
    assert "`ghost`" in refused.warning


@draws
def test_a_taxi_that_is_stuck_for_all_the_steps_that_are_shown_gets_no_warning():
    env, traces = traced("Taxi")
    first, _ = env.reset(seed=0)
    for _ in range(200):
        last, *_ = env.step(1)
    rendered = attempt(traces[0])
    assert first != last
    assert rendered.first_step > 10
    assert not rendered.warning
