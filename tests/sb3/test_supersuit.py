"""A PettingZoo env as SB3's users train on it: through SuperSuit, with one row for each agent."""

import re

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecMonitor

import wandb_gym_bridge

from ..record.envs import by_key, returns
from ..record.libraries import spread

pytestmark = [pytest.mark.needs("mpe2", "supersuit"), pytest.mark.filterwarnings("ignore")]


def train():
    """Four episodes of 8 steps and 3 agents. Gives the weights, and each episode's return."""
    import supersuit

    env = supersuit.pettingzoo_env_to_vec_env_v1(spread("parallel_env"))
    env = supersuit.concat_vec_envs_v1(env, 1, base_class="stable_baselines3")
    env.venv.reset(seed=0)  # its copy of the env is unseeded, and PPO's own `seed` fails on it
    set_random_seed(0)
    env = VecMonitor(env)
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=16, n_epochs=1, device="cpu").learn(96)
    by_agent = np.array([episode["r"] for episode in model.ep_info_buffer])
    return model.policy.parameters_to_vector(), by_agent.reshape(4, 3).sum(1)


def test_ppo_is_unchanged_and_the_captions_have_its_step_and_the_sum_of_its_returns(runs):
    weights, _ = train()
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    followed, logged = train()
    uploads = runs.finish(run).videos
    assert np.array_equal(followed, weights)
    expected = {
        "videos": logged[[0, -1]],
        "videos/best": [max(logged)],
        "videos/worst": [min(logged)],
    }
    assert returns(uploads) == {key: pytest.approx(each, 1e-4) for key, each in expected.items()}
    steps = by_key(uploads, lambda each: re.search(r"training step (\d+)", each.caption)[1])
    assert steps["videos"] == ["24", "96"]
