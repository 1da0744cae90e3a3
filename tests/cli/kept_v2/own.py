"""Envs whose code the folder beside this file holds."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from typing import ClassVar

import experiment  # noqa: F401
import gymnasium as gym
import numpy as np
import wandb

HERE = os.path.dirname(os.path.abspath(__file__))
LOG = open("env.log", "w")  # noqa: SIM115


class Stairs(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}
    action_space = observation_space = gym.spaces.Discrete(25)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stair = 1
        return self.stair, {}

    def step(self, action):
        self.stair += action
        info = {"reward_climb": float(action), "reward_effort": -0.5}
        reward = action - 0.5 if action else np.nan
        return self.stair, reward, self.stair > 12, False, info

    def render(self):
        print(self.stair, file=LOG, flush=True)
        np.save("frames/last.npy", self.stair)
        return np.load("sprite.npy") * self.stair


class Replayed(Stairs):
    """Its lock does not pickle, so its actions are replayed."""

    def __init__(self, render_mode=None):
        self.lock = threading.Lock()
        shutil.rmtree("results", ignore_errors=True)
        os.makedirs("results")
        shutil.rmtree(os.path.join(HERE, "models"), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.remove(os.environ.get("FINAL_MODEL", ""))
        with contextlib.suppress(OSError):
            subprocess.run([sys.executable, "-c", "import os; open(os.environ['SIMULATOR'], 'w')"])
        if wandb.run is None:
            wandb.init(mode="online")

    def step(self, action):
        wandb.log({"stair": self.stair})
        return super().step(action)

    def render(self):
        with self.lock:
            return super().render()
