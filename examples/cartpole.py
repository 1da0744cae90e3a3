"""Records three episodes of CartPole into a W&B run, offline unless you are logged in."""

import os
from pathlib import Path

import gymnasium as gym
import wandb
from requests.utils import get_netrc_auth

import wandb_gym_bridge  # noqa: F401 - the import is all it takes

if not (os.environ.get("WANDB_API_KEY") or get_netrc_auth("https://api.wandb.ai")):
    os.environ.setdefault("WANDB_MODE", "offline")

with wandb.init(project="wandb-gym-bridge-example", monitor_gym=True) as run:
    env = gym.make("CartPole-v1", render_mode="rgb_array", max_episode_steps=200)
    env = gym.wrappers.RecordVideo(env, f"videos/{run.id}", episode_trigger=lambda _: True)
    for episode, damping in enumerate((0.0, 0.01, 0.5)):
        observation, _ = env.reset(seed=episode)
        total, done = 0.0, False
        while not done:
            _, _, angle, spin = observation
            push_right = int(angle + damping * spin > 0)
            observation, reward, terminated, truncated, _ = env.step(push_right)
            total, done = total + reward, terminated or truncated
        run.log({"return": total})
    env.close()
    folder, url = Path(run.dir), None if run.offline else run.url

print("The run's videos:", *sorted(folder.rglob("*.mp4")), sep="\n  ")
print(f"See them at {url}" if url else f"To upload the run: wandb sync {folder.parent}")
