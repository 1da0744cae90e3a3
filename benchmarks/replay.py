"""What `record` costs PPO.

    python benchmarks/replay.py [--rounds N] [--seconds S] [--no-videos] [ENV ...]

Each round starts two new trainings, with `record` and without the bridge, which take turns at
each rollout. With --no-videos, episodes are followed and kept, but none is rendered.
Needs Linux, the `dev` extra, gymnasium[mujoco] and OSMesa.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from unittest import mock

from common import print_table, scratch_folder

ROLLOUT = 512
SCRIPT = os.path.abspath(__file__)


def train(env_id, is_recorded, has_videos):
    """Does one iteration for each line of input."""
    import gymnasium as gym
    import torch
    import wandb
    from grid import Grid
    from stable_baselines3 import PPO

    if is_recorded:
        import wandb_gym_bridge
        from wandb_gym_bridge._record.capture import snapshots
        from wandb_gym_bridge._record.follow import slicing
        from wandb_gym_bridge._record.run_process.render_queue import RenderQueue

        # This process is stopped for half of the wall time.
        snapshots.SHARE /= 2
        slicing.SLICE_SECONDS *= 2
        if not has_videos:
            mock.patch.object(RenderQueue, "add").start()
        wandb_gym_bridge.configure(record=True, record_envs="Grid")
    torch.set_num_threads(1)
    run = wandb.init()
    env = Grid() if env_id == "Grid" else gym.make(env_id)
    model = PPO("MlpPolicy", env, n_steps=ROLLOUT, seed=0, device="cpu")
    print("{}", flush=True)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        model.learn(ROLLOUT, reset_num_timesteps=False)
        run.log({"timesteps": model.num_timesteps})
        times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        weights = model.policy.parameters_to_vector().tobytes().hex()
        print(json.dumps({**times, "weights": weights}), flush=True)
    run.finish()


def one_round(env_id, seconds, has_videos):
    """The one that waits is stopped, and so is its render process."""
    jobs = [
        subprocess.Popen(
            [sys.executable, SCRIPT, "--train", json.dumps([env_id, is_recorded, has_videos])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=os.setpgrp,
        )
        for is_recorded in (False, True)
    ]

    def iterate(job):
        os.killpg(job.pid, signal.SIGCONT)
        print(file=job.stdin, flush=True)
        result = json.loads(job.stdout.readline())
        os.killpg(job.pid, signal.SIGSTOP)
        return result

    pairs = []
    try:
        for job in jobs:
            job.stdout.readline()
        while sum(bare["wall"] for bare, _ in pairs) < seconds:
            pairs.append([iterate(job) for job in jobs])
    finally:
        for job in jobs:
            os.killpg(job.pid, signal.SIGCONT)
            job.communicate()
    assert pairs[-1][0]["weights"] == pairs[-1][1]["weights"]
    totals = {k: [sum(pair[n][k] for pair in pairs) for n in (0, 1)] for k in ("wall", "cpu")}
    return len(pairs) * ROLLOUT, *(ours / bare for bare, ours in totals.values())


def spread(ratios):
    return f"{statistics.median(ratios):.3f}x ({min(ratios):.3f} to {max(ratios):.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "env_ids", nargs="*", default=["Hopper-v5", "Ant-v5", "CartPole-v1", "Grid"]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=25)
    parser.add_argument("--no-videos", dest="has_videos", action="store_false")
    parser.add_argument("--train", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.train:
        train(*given.train)
    else:
        rows = []
        with scratch_folder():
            for env_id in given.env_ids:
                rounds = [
                    one_round(env_id, given.seconds, given.has_videos) for _ in range(given.rounds)
                ]
                steps, wall, cpu = zip(*rounds, strict=True)
                rows.append([env_id, f"{statistics.median(steps):,.0f}", spread(wall), spread(cpu)])
        print_table(["PPO on", "Steps a round", "Wall time", "CPU time"], rows)
