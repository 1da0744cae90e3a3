"""What `record` costs: a followed step against a bare one, and PPO while videos arrive.

    python benchmarks/replay.py [--window SECONDS] [steps] [hopper] [cartpole] [grid] [recorder]

Each PPO row trains twice for a little over one window. `recorder` adds a row to `hopper`, in which
RecordVideo makes as many frames. Needs Linux, the `dev` extra, gymnasium[mujoco] and OSMesa. Fetch
also needs gymnasium-robotics, with a MuJoCo that it runs on, such as 3.3.
"""

import argparse
import importlib.util
import inspect
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import print_table, scratch_folder

# isort: split
import gymnasium as gym
import numpy as np

ROLLOUT = 512
SCRIPT = os.path.abspath(__file__)
TRAININGS = {"hopper": "Hopper-v5", "cartpole": "CartPole-v1", "grid": "Grid"}


class Grid(gym.Env):
    """As people write one: walk to a random goal on 8 by 8 cells."""

    observation_space = gym.spaces.Box(0, 7, (4,), np.float32)
    action_space = gym.spaces.Discrete(4)
    MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent, self.goal = self.np_random.integers(8, size=(2, 2))
        self.steps = 0
        return np.concatenate([self.agent, self.goal], dtype=np.float32), {}

    def step(self, action):
        self.agent = np.clip(self.agent + self.MOVES[action], 0, 7)
        self.steps += 1
        arrived = bool((self.agent == self.goal).all())
        observation = np.concatenate([self.agent, self.goal], dtype=np.float32)
        return observation, 1.0 if arrived else -0.01, arrived, self.steps == 100, {}

    def render(self):
        cells = np.full((8, 8, 3), 230, np.uint8)
        cells[tuple(self.goal)], cells[tuple(self.agent)] = (0, 160, 0), (200, 0, 0)
        return cells


def bare(env_id):
    """An env whose layers call their methods as they are without the bridge."""
    from wandb_gym_bridge._record.follow import patches

    env = layer = gym.make(env_id)
    patches._enter(env.unwrapped, None)
    while layer:
        for name in ("step", "reset"):
            if hasattr(method := getattr(type(layer), name), "__wrapped__"):
                setattr(layer, name, inspect.unwrap(method).__get__(layer))
        layer = vars(layer).get("env")
    return env


def steps():
    import wandb

    import wandb_gym_bridge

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
    if importlib.util.find_spec("gymnasium_robotics"):
        cases.append(("FetchPush, random", "gymnasium_robotics:FetchPush-v4", None))
    wandb_gym_bridge.configure(record=True)
    rows = []
    for name, env_id, policy in cases:
        with wandb.init():
            envs = bare(env_id), gym.make(env_id)
            envs[0].action_space.seed(0)
            count = 1000 if "CartPole" in env_id else 100
            actions = [envs[0].action_space.sample() for _ in range(count)]
            # The first 100 rounds outlast the start of a run, when every episode is written out.
            rounds = [[play(env, actions, policy) for env in envs] for _ in range(300)][100:]
        low, median, high = statistics.quantiles(followed / bare for bare, followed in rounds)
        times = (f"{statistics.median(each) * 1e6:.1f} µs" for each in zip(*rounds, strict=True))
        rows.append([name, *times, f"{median:.3f}x", f"{low:.3f} to {high:.3f}"])
    print_table(["Step", "Bare", "Followed", "Ratio", "Middle half"], rows)


def train(env_id, mode, window, iterations, frames):
    """Does one iteration for each line of input. Every mode does the very same training."""
    import torch
    import wandb
    from stable_baselines3 import PPO

    if mode != "none":
        import wandb_gym_bridge
        from wandb_gym_bridge._media.probe import probe
        from wandb_gym_bridge._record.capture import snapshots

        # This process is stopped for half of the wall time.
        snapshots.SHARE /= 2
        wandb_gym_bridge.configure(record=mode == "record", record_every=2 * window)
        wandb_gym_bridge.configure(record_envs="Grid")
    torch.set_num_threads(1)
    run = wandb.init(monitor_gym=mode != "none")
    if mode == "recorder":
        every = iterations * ROLLOUT // 3
        options = {"step_trigger": lambda step: step % every == 1, "video_length": frames // 3}
        env = gym.make(env_id, render_mode="rgb_array")
        env = gym.wrappers.RecordVideo(env, "videos", **options)
    else:
        env = Grid() if env_id == "Grid" else gym.make(env_id)
    model = PPO("MlpPolicy", env, n_steps=ROLLOUT, seed=0, device="cpu")
    print("{}", flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        model.learn(ROLLOUT, reset_num_timesteps=False)
        run.log({"timesteps": model.num_timesteps})
        seconds = time.perf_counter() - began
        videos = [probe(str(path)).frames for path in Path(run.dir).rglob("*.mp4")]
        weights = float(model.policy.parameters_to_vector().sum())
        print(json.dumps({"seconds": seconds, "videos": videos, "weights": weights}), flush=True)
    env.close()
    run.finish()


def compare(env_id, mode, window, iterations=0, frames=0):
    """Two trainings take turns. The one that waits is stopped, and so is its render process."""
    jobs = [
        subprocess.Popen(
            [
                sys.executable,
                SCRIPT,
                "--train",
                json.dumps([env_id, m, window, iterations, frames]),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"MUJOCO_GL": "osmesa", **os.environ},
            preexec_fn=os.setpgrp,
        )
        for m in ("none", mode)
    ]

    def iterate(job):
        os.killpg(job.pid, signal.SIGCONT)
        print(file=job.stdin, flush=True)
        result = json.loads(job.stdout.readline())
        os.killpg(job.pid, signal.SIGSTOP)
        return result

    rounds = []
    try:
        for job in jobs:
            job.stdout.readline()
        end = time.monotonic() + 2 * (window + 30)  # time to render that window's videos
        while len(rounds) < iterations if iterations else time.monotonic() < end:
            rounds.append([iterate(job) for job in jobs])
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGCONT)
            job.communicate()
    assert rounds[-1][0]["weights"] == rounds[-1][1]["weights"]
    without, with_video = (
        sum(each["seconds"] for each in job) for job in zip(*rounds, strict=True)
    )
    videos, ratio = rounds[-1][1]["videos"], f"{with_video / without:.3f}x"
    return [len(rounds) * ROLLOUT, len(videos), sum(videos), f"{without:.1f} s", ratio]


def ppo(parts, window):
    rows = []
    for env_id in (TRAININGS[part] for part in parts if part in TRAININGS):
        found = compare(env_id, "record", window)
        rows.append([f"{env_id}, `record`", *found])
        if env_id == "Hopper-v5" and "recorder" in parts:
            found = compare(env_id, "recorder", window, found[0] // ROLLOUT, found[2])
            rows.append([f"{env_id}, `RecordVideo`", *found])
    if rows:
        print_table(["PPO on", "Steps", "Videos", "Frames", "With no video", "Ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["steps", *TRAININGS, "recorder"])
    parser.add_argument("--window", type=float, default=300)
    parser.add_argument("--train", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.train:
        train(*given.train)
    else:
        with scratch_folder():
            if "steps" in given.parts:
                steps()
            ppo(given.parts, given.window)
