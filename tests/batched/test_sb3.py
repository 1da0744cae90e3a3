"""A `VecEnv` that holds no envs, under a real training."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge

from ..record.truth import Kept
from .envs import Simulator, facts_of, finish

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


@pytest.mark.needs("stable-baselines3")
def test_sb3_trains_on_a_vec_env_of_its_own_as_without_the_bridge(runs):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor

    class Own(VecEnv):
        env_method = set_attr = close = lambda *_: None

        def __init__(self):
            self.simulator = Simulator(4)
            super().__init__(4, gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2))

        def get_attr(self, name, indices=None):
            return [None] * 4

        def env_is_wrapped(self, *_):
            return [False] * 4

        def reset(self):
            self.simulator.restart(np.ones(4, bool))
            return np.zeros((4, 2), np.float32)

        def step_async(self, actions):
            pass

        def step_wait(self):
            reward, crashed, is_late, info = self.simulator.advance(np.ones(4, bool))
            infos = [{key: each[env] for key, each in info.items()} for env in range(4)]
            for env in np.flatnonzero(is_late):
                infos[env]["TimeLimit.truncated"] = True
            return np.zeros((4, 2), np.float32), reward, crashed | is_late, infos

    def train():
        env = Own()
        model = PPO("MlpPolicy", VecMonitor(env), n_steps=32, seed=0).learn(256)
        return env.simulator, model.policy.parameters_to_vector()

    run = runs.init()
    simulator, weights = train()
    found = Kept(finish(runs, run))
    assert facts_of(found.episodes) == simulator.truth()
    assert found.tally.endings.keys() == {"crashed", "time limit"}
    assert found.winners["best"].terms.keys() == {"speed", "effort", "constant"}
    first = next(each for each in found.episodes if each.ending == "whole")
    assert first.step == 4 * first.steps
    wandb_gym_bridge.uninstall()
    assert (train()[1] == weights).all()
