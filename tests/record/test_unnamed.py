"""Envs that have no videos give one hint for each cause, however many they are."""

import gymnasium as gym
import pytest

import wandb_gym_bridge

from .envs import Walk, walk

pytestmark = pytest.mark.once


class Blind(gym.Env):
    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


def test_many_envs_give_one_hint_for_each_cause(runs, said, chosen):
    wandb_gym_bridge.configure(record=True, no_curves=True)
    run = runs.init()
    for base, cure in ((Walk, "--record-envs 'Walk0'"), (Blind, "no render()")):
        for number in range(20):
            walk(type(f"{base.__name__}{number}", (base,), {})())
        hints = [each for each in said.warnings if "has no videos" in each]
        assert len(hints) == 1
        assert cure in hints[0]
        said.warnings.clear()
    runs.finish(run)
    said.warnings.clear()  # of the envs that are too many to rank
