"""By how much `record` grows the training process, with many envs that are filmed or share a model.

    python benchmarks/many_envs.py

Needs Linux and gymnasium[mujoco].
"""

import json
import os
import sys

from common import in_new_process, peak_megabytes, print_table, scratch_folder

# isort: split
import gymnasium as gym
import numpy as np
import wandb
from grid import Grid

STEPS = 110  # a little more than an episode
XML = """<mujoco>
  <asset>
    <texture name="t" type="2d" builtin="flat" mark="random" width="3100" height="3100"/>
    <material name="m" texture="t"/>
  </asset>
  <worldbody><light/><body><freejoint/><geom size=".1" material="m"/></body></worldbody>
</mujoco>"""


class Wide(Grid):
    def render(self):
        return super().render().repeat(90, axis=0).repeat(160, axis=1)


class Ball(gym.Env):
    def __init__(self, mujoco, model):
        self.mujoco, self.model, self.data = mujoco, model, mujoco.MjData(model)

    def reset(self, *, seed=None, options=None):
        self.mujoco.mj_resetData(self.model, self.data)
        return self.data.qpos.copy(), {}

    def step(self, action):
        self.mujoco.mj_step(self.model, self.data)
        return self.data.qpos.copy(), np.random.random(), self.data.time > 0.2, False, {}


def make(kind, count):
    if kind == "model":
        import mujoco

        model = mujoco.MjModel.from_xml_string(XML)
        return [Ball(mujoco, model) for _ in range(count)]
    return [Wide() for _ in range(count)]


def measure(kind, count, is_recorded):
    if is_recorded:
        budget = 100 if kind == "all frames" else None
        import wandb_gym_bridge

        wandb_gym_bridge.configure(record=True, record_envs="Wide", record_budget=budget)
    with wandb.init() as run:
        envs = make(kind, count)
        for env in envs:
            env.reset()
        for step in range(STEPS):
            for env in envs:
                if any(env.step(step % 4)[2:4]):
                    env.reset()
        folder = run.dir
    assert not is_recorded or os.listdir(f"{folder}/media/videos")
    return peak_megabytes(os.getpid())


if __name__ == "__main__":
    if "--measure" in sys.argv:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]), sys.argv[4] == "True")))
    else:
        names = {
            "frames": "Frames of 1280x720",
            "all frames": "The same, at a budget of 100",
            "model": "Poses of one 29 MB MuJoCo model",
        }
        script, rows = os.path.abspath(__file__), []
        with scratch_folder():
            for kind, name in names.items():
                peaks = [
                    [in_new_process(script, kind, n, on) for on in (False, True)] for n in (32, 320)
                ]
                rows.append([name, *(f"+{ours - bare:.0f} MB" for bare, ours in peaks)])
        print_table(["Kept as", "32 envs", "320 envs"], rows)
