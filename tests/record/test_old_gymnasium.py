"""Simulators that were built differently before gymnasium 1."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import decode

from .envs import STRIP_HEIGHT, assert_training_is_unchanged, play, replayed

pytestmark = pytest.mark.needs("gymnasium<1")


@pytest.mark.needs("shimmy", "ale-py")
def test_atari_through_shimmy(runs):
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    env = gym.make("ALE/Tetris-v5", max_episode_steps=30)  # the one game that this ale-py has
    play(env)
    (upload,) = runs.finish(run).videos
    meta, frames = decode(upload.data)
    first, last = (frame[:-STRIP_HEIGHT].astype(int) for frame in (frames[0], frames[-1]))
    assert meta["fps"] == 15
    assert (np.abs(first - last) > 40).sum() > 100


@pytest.mark.needs("box2d")
def test_a_lander_whose_wind_outlasts_its_episode():
    def make():
        np.random.seed(0)  # from which it draws the wind's start
        return gym.make("LunarLander-v2", enable_wind=True)

    _, traces = assert_training_is_unchanged(make, most=40)
    assert [replayed(trace) for trace in traces] == [trace.steps for trace in traces]
