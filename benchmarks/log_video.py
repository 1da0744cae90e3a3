"""`log_video(array)` against `wandb.Video(array)`, each up to the return of the `log` call."""

import statistics

import gymnasium as gym
import numpy as np
import wandb
from common import print_table, ratios, scratch_folder, seconds

import wandb_gym_bridge


def pendulum(frames):
    env = gym.make("Pendulum-v1", render_mode="rgb_array")
    env.reset(seed=0)
    env.action_space.seed(0)
    images = []
    for _ in range(frames):
        env.step(env.action_space.sample())
        images.append(env.render())
    return np.stack(images)


def compare(run, video):
    channels_first = video.transpose(0, 3, 1, 2)  # the only form that wandb takes

    def ours():
        wandb_gym_bridge.log_video(channels_first)
        run.log({"a": 1})

    def stock():
        run.log({"stock": wandb.Video(channels_first, fps=30, format="mp4")})

    found = ratios(lambda bridged: seconds(ours if bridged else stock), 5)
    low, median, high = statistics.quantiles(found, n=4)
    return "x".join(map(str, video.shape)), f"{median:.2f}x", f"{low:.2f} to {high:.2f}"


if __name__ == "__main__":
    video = pendulum(200)
    with scratch_folder(), wandb.init() as run:
        rows = [compare(run, each) for each in (video, video[:, 2::6, 2::6].copy()[:, :82, :82])]
    print_table(["array", "median", "middle half"], rows)
