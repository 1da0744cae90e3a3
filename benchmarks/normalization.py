"""Trains PPO on Pendulum under VecNormalize, then evaluates it with and without the statistics."""

import wandb
from common import print_table, scratch_folder
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from torch import set_num_threads

from wandb_gym_bridge.sb3 import WandbCallback, load_vec_normalize

if __name__ == "__main__":
    set_num_threads(1)
    with scratch_folder(), wandb.init():
        env = VecNormalize(make_vec_env("Pendulum-v1", n_envs=4, seed=0), gamma=0.9)
        model = PPO(
            "MlpPolicy", env, 1e-3, 1024, gamma=0.9, use_sde=True, sde_sample_freq=4, seed=0
        )
        model.learn(100_000, callback=WandbCallback(model_save_path="model"))

        model = PPO.load("model/model.zip")
        envs = {name: make_vec_env("Pendulum-v1", seed=1) for name in ("with", "without")}
        envs["with"] = load_vec_normalize("model/vec_normalize.json", envs["with"])
        returns = {name: evaluate_policy(model, env, 20) for name, env in envs.items()}
    print_table(
        ["statistics", "return over 20 episodes"],
        [[name, f"{mean:.0f} ± {std:.0f}"] for name, (mean, std) in returns.items()],
    )
