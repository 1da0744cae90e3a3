"""What `record` costs an env whose script or state is large.

    python benchmarks/large_state.py [--scales 1 10] [CASE ...]

Each case runs in a new process, with the bridge and without. The worst step is the most CPU time
that one call of `step` took on the script's thread, so other programs do not add to it. Memory is
the peak of that process, beyond the one without the bridge. Needs Linux.
"""

import argparse
import gc
import json
import os
import time
from pathlib import Path

import numpy as np
from common import in_new_process, peak_megabytes, print_table, scratch_folder
from grid import Grid

EPISODES = 100
STEP_SECONDS = 0.0003  # as if a policy chose each action

agent = None
TABLE = None


class UnrelatedGlobal(Grid):
    """`render` reads `self.agent`, and the script's `agent` has 200,000 transitions."""

    def __init__(self, scale):
        global agent
        agent = [(np.zeros(4), 1, 0.0, np.zeros(4), False) for _ in range(200_000 * scale)]


class MappedFile(Grid):
    """`render` reads a mapped file of 400 MB."""

    def __init__(self, scale):
        np.lib.format.open_memmap("prices.npy", "w+", np.float64, (50_000_000 * scale,)).flush()
        self.prices = np.load("prices.npy", mmap_mode="r")

    def render(self):
        return super().render() + int(self.prices[self.steps])


class GrowingLog(Grid):
    """`step` adds to a log that `render` never reads, and that starts at 100,000 entries."""

    def __init__(self, scale):
        self.history = [{"step": n, "reward": 0.0} for n in range(100_000 * scale)]

    def step(self, action):
        self.history.append({"step": self.steps, "action": action})
        return super().step(action)


class DrawnArray(Grid):
    """`render` reads a global array of 40 MB."""

    def __init__(self, scale):
        global TABLE
        TABLE = np.arange(5_000_000.0 * scale)

    def render(self):
        return super().render() + int(TABLE[self.steps]) % 2


class DrawnList(DrawnArray):
    """`render` reads a global list of 200,000 numbers."""

    def __init__(self, scale):
        global TABLE
        TABLE = [float(n) for n in range(200_000 * scale)]


CASES = {
    cls.__name__: cls for cls in (UnrelatedGlobal, MappedFile, GrowingLog, DrawnArray, DrawnList)
}


def measure(case, scale, is_recorded):
    import wandb

    if is_recorded:
        import wandb_gym_bridge

        wandb_gym_bridge.configure(record=True, record_envs=case)
    run = wandb.init()
    env = CASES[case](scale)
    gc.collect()
    gc.freeze()  # or the worst step is a collection of the script's own objects, in both processes
    actions = np.random.default_rng(0)
    worst = 0.0
    for episode in range(EPISODES):
        env.reset(seed=episode)
        is_over = False
        while not is_over:
            time.sleep(STEP_SECONDS)
            action = int(actions.integers(4))
            began = time.thread_time()
            _, _, terminated, truncated, _ = env.step(action)
            worst = max(worst, time.thread_time() - began)
            is_over = terminated or truncated
    folder = Path(run.dir).parent
    run.finish()
    kept = sum(path.stat().st_size for path in folder.glob("episodes/**/*") if path.is_file())
    return {
        "worst": worst,
        "memory": peak_megabytes(os.getpid()),
        "kept": kept / 1e6,
        "videos": len(list(folder.glob("files/media/videos/**/*.mp4"))),
    }


def row(case, scale):
    with scratch_folder():
        bare, ours = (in_new_process(SCRIPT, json.dumps([case, scale, on])) for on in (False, True))
    assert ours["videos"], f"{case} has no videos"
    return [
        f"{case} x{scale}",
        f"{ours['worst'] * 1e3:.0f} ms",
        f"{ours['memory'] - bare['memory']:+.0f} MB",
        f"{ours['kept']:.1f} MB",
        ours["videos"],
    ]


SCRIPT = os.path.abspath(__file__)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(*given.measure)))
    else:
        rows = [row(case, scale) for case in given.cases for scale in given.scales]
        print_table(["Case", "Worst step", "Memory", "Kept files", "Videos"], rows)
