"""Tiny models, and what they logged."""

import os
import tempfile

import gymnasium as gym
import numpy as np
import wandb
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from ..support.envs import Tiny


class Continuous(Tiny):
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)


def make(algorithm, env=None, n_envs=1, length=3, **options):
    if env is None:
        base = Continuous if algorithm is SAC else Tiny
        env = DummyVecEnv([lambda: Monitor(base(length=length))] * n_envs)
    if algorithm in (DQN, SAC):
        options.update(buffer_size=100, learning_starts=4, batch_size=4, train_freq=2)
    else:
        options.update(n_steps=8, batch_size=8, n_epochs=1)
    policy = options.pop("policy", "MlpPolicy")
    return algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [4]}, **options)


def steps_of(stored, prefix):
    """The steps at which such values arrived. Old wandb gives each value a row of its own."""
    rows = [row for row in stored.rows if any(key.startswith(prefix) for key in row)]
    pairs = [(row["global_step"], key) for row in rows for key in row if key.startswith(prefix)]
    assert len(pairs) == len(set(pairs)), "a value arrived twice"
    return sorted({step for step, _ in pairs})


def make_synced(runs, algorithm, **options):
    """A run, and a model whose TensorBoard folder it syncs."""
    root = tempfile.mkdtemp(dir=os.getcwd())
    # Unless it is told this folder, wandb spends 10 seconds guessing it.
    wandb.tensorboard.patch(root_logdir=os.path.join(root, f"{algorithm.__name__}_1"))
    run = runs.init(monitor_gym=False, sync_tensorboard=True)
    return run, make(algorithm, tensorboard_log=root, **options)


class AtStep(BaseCallback):
    """Calls `action(model)` at one timestep."""

    def __init__(self, step, action):
        super().__init__()
        self.step, self.action = step, action

    def _on_step(self):
        if self.num_timesteps == self.step:
            self.action(self.model)
        return True
