"""What `record` costs: a taped step against a bare one, and PPO on Hopper while videos arrive.

    python benchmarks/replay.py [steps] [ppo]

Needs the `dev` extra, gymnasium[mujoco] and Linux.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import print_table, scratch_folder

ITERATIONS, ROLLOUT, RECORD_EVERY = 48, 512, 20
SCRIPT = os.path.abspath(__file__)


def steps():
    import gymnasium as gym
    import wandb

    import wandb_gym_bridge

    def bare(env_id):
        """Of a class that has the methods as they are before any env is taped."""
        cls = gym.envs.registration.load_env_creator(gym.spec(env_id).entry_point)
        copy = type("Bare", (cls,), {"step": cls.step, "reset": cls.reset})
        limit = gym.spec(env_id).max_episode_steps
        return gym.make(gym.envs.registration.EnvSpec("Bare-v0", copy, max_episode_steps=limit))

    def play(env, actions, policy):
        observation, _ = env.reset(seed=0)
        began = time.thread_time()
        for action in actions:
            observation, _, ended, cut, _ = env.step(policy(observation) if policy else action)
            if ended or cut:
                observation, _ = env.reset()
        return (time.thread_time() - began) / len(actions)

    cases = [
        ("CartPole, balanced (500-step episodes)", "CartPole-v1", lambda o: int(o[2] + o[3] > 0)),
        ("CartPole, random (22-step episodes)", "CartPole-v1", None),
        ("Hopper, random", "Hopper-v5", None),
    ]
    plain = {env_id: bare(env_id) for _, env_id, _ in cases}
    wandb_gym_bridge.configure(record=True)
    rows = []
    for name, env_id, policy in cases:
        with wandb.init():
            envs = plain[env_id], gym.make(env_id)
            envs[0].action_space.seed(0)
            count = 1000 if "CartPole" in env_id else 100
            actions = [envs[0].action_space.sample() for _ in range(count)]
            rounds = [[play(env, actions, policy) for env in envs] for _ in range(100)]
        low, median, high = statistics.quantiles(traced / bare for bare, traced in rounds)
        times = (f"{statistics.median(each) * 1e6:.1f} µs" for each in zip(*rounds, strict=True))
        rows.append([name, *times, f"{median:.3f}x", f"{low:.3f} to {high:.3f}"])
    print_table(["Step", "Bare", "Taped", "Ratio", "Middle half"], rows)


def train(mode, frames):
    """Does one iteration for each line of input. Every mode does the very same training."""
    import gymnasium as gym
    import torch
    import wandb
    from stable_baselines3 import PPO

    if mode != "none":
        import wandb_gym_bridge
        from wandb_gym_bridge._media.probe import probe

        wandb_gym_bridge.configure(record=mode == "replay", record_every=RECORD_EVERY)
    torch.set_num_threads(1)
    run = wandb.init(monitor_gym=mode != "none")
    env = gym.make("Hopper-v5", render_mode="rgb_array" if mode == "recorder" else None)
    if mode == "recorder":
        every = ITERATIONS * ROLLOUT // 3
        env = gym.wrappers.RecordVideo(
            env, "videos", step_trigger=lambda step: step % every == 1, video_length=frames // 3
        )
    model = PPO("MlpPolicy", env, n_steps=ROLLOUT, seed=0, device="cpu")
    print("{}", flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        model.learn(ROLLOUT, reset_num_timesteps=False)
        run.log({"timesteps": model.num_timesteps})
        seconds = time.perf_counter() - began
        videos = [probe(str(path)).frames for path in Path(run.dir).rglob("*.mp4")]
        print(json.dumps({"seconds": seconds, "videos": videos}), flush=True)
    env.close()
    run.finish()


def compare(mode, frames=0):
    """Two trainings take turns. The one that waits is stopped, and so is its helper."""
    jobs = [
        subprocess.Popen(
            [sys.executable, SCRIPT, "--train", each, str(frames)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"MUJOCO_GL": "osmesa", **os.environ},
            preexec_fn=os.setpgrp,
        )
        for each in ("none", mode)
    ]

    def iterate(job):
        os.killpg(job.pid, signal.SIGCONT)
        print(file=job.stdin, flush=True)
        result = json.loads(job.stdout.readline())
        os.killpg(job.pid, signal.SIGSTOP)
        return result

    try:
        for job in jobs:
            job.stdout.readline()
        rounds = [[iterate(job) for job in jobs] for _ in range(ITERATIONS)]
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGCONT)
            job.communicate()
    without, with_video = (
        sum(each["seconds"] for each in job) for job in zip(*rounds, strict=True)
    )
    videos = rounds[-1][1]["videos"]
    return [len(videos), sum(videos), f"{without:.1f} s", f"{with_video / without:.3f}x"]


def ppo():
    replay = compare("replay")
    recorder = compare("recorder", frames=replay[1])
    header = ["PPO on Hopper", "Videos", "Frames", "With no video", "Ratio"]
    print_table(header, [["`record`", *replay], ["`RecordVideo`", *recorder]])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(sys.argv[2], int(sys.argv[3]))
    else:
        for part in sys.argv[1:] or ["steps", "ppo"]:
            with scratch_folder():
                {"steps": steps, "ppo": ppo}[part]()
