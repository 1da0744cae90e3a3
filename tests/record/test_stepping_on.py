"""A script that steps on after an end, with no reset, decides where its episodes end."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.follow import slicing

from .envs import Walk, walk

pytestmark = pytest.mark.once
PAY = np.ones(1, np.float32)


class Falls(Walk):
    """It stays terminated."""

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, self.steps >= self.options["length"], truncated, info


class Restarts(Walk):
    """Episode n pays n at each step, and the next one begins with no call of `reset`."""

    number = 0

    def step(self, action):
        observation, _, is_over, truncated, info = super().step(action)
        reward = float(self.number)
        if is_over:
            self.steps = 0
            self.number += 1
        return observation, reward, is_over, truncated, info


@pytest.fixture(autouse=True)
def recording(said, chosen):
    wandb_gym_bridge.configure(record=True, record_envs="*")


def last_point(stored):
    row = stored.rows[-1]
    return {key.removeprefix("episodes/"): row[key] for key in row if key.startswith("episodes/")}


def test_a_loop_that_ignores_the_time_limit(runs, run, chosen):
    env = gym.wrappers.TimeLimit(gym.wrappers.TransformReward(Walk(), lambda pay: 2 * pay), 4)
    for length in (10, 3, 20):
        walk(env, length=length)
    point = last_point(runs.finish(run))
    assert point == {"return": 11, "agent_return": 22, "length": 11, "endings/terminated": 1}
    assert [(clip.episode, clip.episode_return) for clip in chosen if clip.rank == "best"] == [
        (2, 20)
    ]


def test_a_loop_with_its_own_horizon_that_ignores_terminated(runs, run):
    env = Falls()
    for _ in range(3):
        walk(env, steps=20, length=5)
    assert last_point(runs.finish(run)) == {"return": 20, "length": 20, "endings/terminated": 1}


def test_an_env_that_restarts_itself_and_the_hints_cure(runs, run, said, chosen):
    env = Restarts()
    walk(env, steps=30)
    assert last_point(runs.finish(run)) == {"return": 13.5, "length": 3, "endings/terminated": 1}
    assert "call reset() after each end" in said.one_warning()
    assert {clip.episode for clip in chosen} == {0}
    run = runs.init()
    for _ in range(2):
        walk(env)
    runs.finish(run)
    assert [clip.episode_return for clip in chosen if clip.rank == "best"][-1] == 33


def test_an_env_that_resets_in_the_step_after_its_end_has_no_step_more(runs, run):
    class Resets(Walk):
        def step(self, action):
            if self.steps == 3:
                return self.reset()[0], 100.0, False, False, {}
            return super().step(action)

    walk(Resets(), steps=11)
    assert last_point(runs.finish(run)) == {"return": 3, "length": 3, "endings/terminated": 1}


def test_an_episode_that_was_written_before_the_script_stepped_on_is_warned_of(runs, run, said):
    env = Falls()
    walk(env, length=5)
    slicing.flush_all()
    env.step(PAY)
    walk(env, steps=9, length=5)
    assert last_point(runs.finish(run))["length"] == (5 + 9) / 2
    assert "One episode of Falls counts only its first 5 steps" in said.one_warning()
