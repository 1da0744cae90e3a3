"""Tiny algorithms, and how their videos rank."""

import os
from pathlib import Path

from ray.rllib.algorithms.ppo import PPOConfig

from wandb_gym_bridge.rllib import VideoCallback

from .envs import Scored, take_lines

WHOLE = list(range(8))


def configured(callbacks=VideoCallback, env=Scored, config_class=PPOConfig, **env_config):
    config = (
        config_class()
        .environment(env, env_config={"ledger": os.getcwd(), **env_config})
        .env_runners(num_env_runners=0, rollout_fragment_length=5)  # shorter than an episode
        .training(train_batch_size_per_learner=40)
        .rl_module(model_config={"fcnet_hiddens": [4]})
        .reporting(min_time_s_per_iteration=0)
        .callbacks(callbacks)
    )
    if config_class is PPOConfig:
        config.training(minibatch_size=40, num_epochs=1)
    return config


def train(algorithm, run, iterations):
    """Each iteration's returns, as the envs counted them."""
    counted = []
    for _ in range(iterations):
        result = algorithm.train()
        assert not [key for key in result if "videos" in key]
        run.log({"iteration": algorithm.iteration}, step=algorithm.iteration)
        counted.append([int(line) for line in take_lines(Path("returns"))])
    return counted


def ranked(stored):
    return {(v.row["_step"], v.key): float(v.caption.split("return ")[1]) for v in stored.videos}


def extremes(counted):
    return {
        (step, f"videos/{rank}"): choose(returns)
        for step, returns in enumerate(counted, start=1)
        for rank, choose in (("best", max), ("worst", min))
    }
