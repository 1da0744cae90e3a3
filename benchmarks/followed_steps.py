"""The CPU time of a step that `record` follows, against a bare one.

    python benchmarks/followed_steps.py [WORD ...]

It measures the envs whose libraries are installed, or those whose names have one of the words.
"""

import importlib
import importlib.util
import inspect
import statistics
import sys
import time

from common import print_table, scratch_folder

# isort: split
import gymnasium
import numpy as np
import wandb
from grid import Grid

import wandb_gym_bridge

ROUNDS, ROUND_SECONDS = 100, 0.03
library = importlib.import_module


class Counter:
    def reset(self):
        self.count = 0
        return 0

    def step(self, action):
        self.count += 1
        return self.count, 1.0, self.count == 100

    def render(self):
        return str(self.count)


class Bandit(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


def breakout():
    library("ale_py")
    env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Breakout-v5", frameskip=1))
    return gymnasium.wrappers.FrameStackObservation(env, 4)


def constant(action):
    """A policy for any env whose `step` gives flags for its end."""
    return lambda env: any(flag is True or flag is np.True_ for flag in env.step(action)[2:5])


def spread_step(env):
    env.step(dict.fromkeys(env.agents, 1))
    return not env.agents


def lift():
    options = {"has_offscreen_renderer": False, "use_camera_obs": False, "hard_reset": False}
    return library("robosuite").make("Lift", robots="Panda", horizon=200, **options)


# For each: its module, how to make it, and a step that says whether the episode is over.
CASES = {
    "CartPole": ("gymnasium", lambda: gymnasium.make("CartPole-v1"), constant(0)),
    "A custom grid": ("gymnasium", Grid, constant(0)),
    "A class after `follow`": (
        "gymnasium",
        lambda: wandb_gym_bridge.follow(Counter()),
        constant(0),
    ),
    "An episode of one step": ("gymnasium", Bandit, constant(0)),
    "Breakout, wrapped": ("ale_py", breakout, constant(1)),
    "Hopper": ("mujoco", lambda: gymnasium.make("Hopper-v5"), constant(np.zeros(3))),
    "dm_control's cheetah-run": (
        "dm_control",
        lambda: library("dm_control.suite").load("cheetah", "run"),
        lambda env: env.step(np.ones(6)).last(),
    ),
    "robosuite's Lift": ("robosuite", lift, constant(np.zeros(7))),
    "SafetyPointGoal1": (
        "safety_gymnasium",
        lambda: library("safety_gymnasium").make("SafetyPointGoal1-v0"),
        constant(np.ones(2)),
    ),
    "MPE2's simple_spread": (
        "mpe2",
        lambda: library("mpe2.simple_spread_v4").parallel_env(),
        spread_step,
    ),
    "gym's CartPole": ("gym", lambda: library("gym").make("CartPole-v1"), constant(0)),
}


def unpatch(env):
    """Have each of its layers call its methods as they are without the bridge."""
    while env is not None:
        for name in ("step", "reset"):
            if hasattr(method := getattr(type(env), name), "__wrapped__"):
                setattr(env, name, inspect.unwrap(method).__get__(env))
        env = vars(env).get("env", vars(env).get("aec_env"))


def play(env, step, count):
    began = time.thread_time()
    for _ in range(count):
        if step(env):
            env.reset()
    return (time.thread_time() - began) / count


def measure(make, step):
    with wandb.init():
        followed, bare = make(), make()
        followed.reset()
        unpatch(bare)
        bare.reset()
        count = max(1, round(ROUND_SECONDS / play(bare, step, 20)))
        # The first rounds outlast the start of a run, when every episode is written out.
        rounds = [[play(e, step, count) for e in (bare, followed)] for _ in range(2 * ROUNDS)]
    low, median, high = statistics.quantiles(ours / bare for bare, ours in rounds[ROUNDS:])
    times = (
        f"{statistics.median(each) * 1e6:,.1f} µs" for each in zip(*rounds[ROUNDS:], strict=True)
    )
    return [*times, f"{median:.2f}x", f"{low:.2f} to {high:.2f}"]


if __name__ == "__main__":
    wandb_gym_bridge.configure(record=True, record_envs="Grid")
    with scratch_folder():
        rows = [
            [name, *measure(make, step)]
            for name, (module, make, step) in CASES.items()
            if importlib.util.find_spec(module) and any(w in name for w in sys.argv[1:] or [""])
        ]
    print_table(["Step", "Bare", "With `--record`", "Ratio", "Middle half"], rows)
