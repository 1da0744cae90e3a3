"""Trains PPO on CartPole, with videos, metrics and the model in a W&B run.

Without an account, set WANDB_MODE=offline. The optional argument is the number of steps.
"""

import sys

import gymnasium as gym
import wandb
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize, VecVideoRecorder

from wandb_gym_bridge.sb3 import WandbCallback

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000

with wandb.init(project="wandb-gym-bridge-example", monitor_gym=True) as run:
    env = VecNormalize(make_vec_env("CartPole-v1"))
    env = VecVideoRecorder(env, f"videos/{run.id}", lambda step: step % 10_000 == 0, 100)
    callback = WandbCallback(
        model_save_path=f"models/{run.id}",
        eval_env=gym.make("CartPole-v1", render_mode="rgb_array"),
        eval_every=max(steps // 2, 1),
    )
    PPO("MlpPolicy", env, n_steps=512).learn(steps, callback=callback)
    env.close()
