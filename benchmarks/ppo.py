"""What `record` costs PPO.

    python benchmarks/ppo.py [--rounds N] [--seconds S] [--no-videos] [--steady] [ENV ...]

Each round starts new trainings, with `record` and without the bridge, which take turns at each
rollout. For an env of grid.py, a third has `RecordVideo` film as many frames as `record` has.
With --no-videos, episodes are followed and kept, but none is rendered.
With --steady, filming and the keeping of every picture have no free seconds, as later in a run.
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
FILMED = ("PygameGrid", "MatplotlibGrid")


def switch_record_on(trainings, options):
    import wandb_gym_bridge
    from wandb_gym_bridge._core.settings import Settings
    from wandb_gym_bridge._record.follow import slicing
    from wandb_gym_bridge._record.run_process.render_queue import RenderQueue

    # This process is stopped while the others have their turns.
    slicing.SLICE_SECONDS *= trainings
    percent = Settings.record_budget / trainings
    wandb_gym_bridge.configure(record=True, record_envs="*Grid", record_budget=percent)
    if options["no_videos"]:
        mock.patch.object(RenderQueue, "add").start()


def use_up_the_free_seconds():
    from wandb_gym_bridge._record.episodes import contenders
    from wandb_gym_bridge._record.filming import budget

    contenders.FREE_SECONDS = 0.01
    budget.budget()._all.spend(budget.FREE_SECONDS)


def train(env_id, way, trainings, options):
    """Does one iteration for each line of input, which has the frames that `record` has filmed."""
    import grid
    import gymnasium as gym
    import torch
    import wandb
    from stable_baselines3 import PPO

    if way == "record":
        switch_record_on(trainings, options)
    torch.set_num_threads(1)
    run = wandb.init()
    if way == "record" and options["steady"]:
        use_up_the_free_seconds()
    inner = env = getattr(grid, env_id)() if env_id in FILMED else gym.make(env_id)
    frames = 0
    if way == "RecordVideo":
        inner.render_mode = "rgb_array"
        env = gym.wrappers.RecordVideo(inner, "videos", lambda _: inner.frames < frames)
    model = PPO("MlpPolicy", env, n_steps=ROLLOUT, seed=0, device="cpu")
    print("{}", flush=True)
    for line in sys.stdin:
        frames = int(line)
        began = time.perf_counter()
        model.learn(ROLLOUT, reset_num_timesteps=False)
        run.log({"timesteps": model.num_timesteps})
        result = {"seconds": time.perf_counter() - began, "frames": getattr(inner, "frames", 0)}
        weights = model.policy.parameters_to_vector().tobytes().hex()
        print(json.dumps({**result, "weights": weights}), flush=True)
    run.finish()


def one_round(env_id, seconds, options):
    """By way, the result of each turn. Those that wait are stopped, with their render processes."""
    ways = ["bare", "record", *["RecordVideo"] * (env_id in FILMED)]
    jobs = {
        way: subprocess.Popen(
            [sys.executable, SCRIPT, "--train", json.dumps([env_id, way, len(ways), options])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=os.setpgrp,
        )
        for way in ways
    }
    turns = {way: [] for way in ways}
    try:
        for job in jobs.values():
            while job.stdout.readline() != "{}\n":
                pass
        while total(turns["bare"]) < seconds:
            for way, job in jobs.items():
                os.killpg(job.pid, signal.SIGCONT)
                print(turns["record"][-1]["frames"] if turns["record"] else 0, file=job.stdin)
                job.stdin.flush()
                while not (line := job.stdout.readline()).startswith("{"):  # pygame's greeting
                    assert line
                turns[way].append(json.loads(line))
                os.killpg(job.pid, signal.SIGSTOP)
    finally:
        for job in jobs.values():
            os.killpg(job.pid, signal.SIGCONT)
            job.communicate()
    assert turns["bare"][-1]["weights"] == turns["record"][-1]["weights"]
    return turns


def total(turns):
    return sum(each["seconds"] for each in turns)


def spread(rounds, way):
    """Against the bare training."""
    ratios = [total(turns[way]) / total(turns["bare"]) for turns in rounds]
    return f"{statistics.median(ratios):.3f}x ({min(ratios):.3f} to {max(ratios):.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("env_ids", nargs="*", default=["Hopper-v5", "CartPole-v1", *FILMED])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=25)
    parser.add_argument("--no-videos", action="store_true")
    parser.add_argument("--steady", action="store_true")
    parser.add_argument("--train", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.train:
        train(*given.train)
    else:
        rows = []
        with scratch_folder():
            for env_id in given.env_ids:
                rounds = [
                    one_round(env_id, given.seconds, vars(given)) for _ in range(given.rounds)
                ]
                for way in list(rounds[0])[1:]:
                    frames = rounds[0][way][-1]["frames"]
                    rows.append([env_id, way, frames, spread(rounds, way)])
        print_table(["PPO on", "With", "Frames", "Wall time"], rows)
