"""Streams 500 clips into a run, and fails if memory, threads or descriptors grow."""

import threading

import gymnasium as gym
import psutil
import wandb
from common import print_table, scratch_folder

import wandb_gym_bridge

CLIPS = 500
SLACK_MB = 5


def held():
    process = psutil.Process()
    return round(process.memory_info().rss / 1e6, 1), threading.active_count(), process.num_fds()


if __name__ == "__main__":
    wandb_gym_bridge.configure(stream=True)
    samples = {}
    with scratch_folder(), wandb.init(monitor_gym=True) as run:
        env = gym.make("Pendulum-v1", render_mode="rgb_array", max_episode_steps=20)
        env = gym.wrappers.RecordVideo(env, "videos", lambda _: True)
        for clip in range(1, CLIPS + 1):
            env.reset()
            while not env.step(env.action_space.sample())[3]:
                pass
            env.stop_recording()
            run.log({"clip": clip})
            if clip in (50, 250, CLIPS):
                samples[clip] = held()
    print_table(
        ["after clip", "memory (MB)", "threads", "descriptors"],
        [[clip, *sample] for clip, sample in samples.items()],
    )
    early, late = samples[50], samples[CLIPS]
    if late[0] > early[0] + SLACK_MB or late[1] > early[1] or late[2] > early[2]:
        raise SystemExit("Something grew.")
