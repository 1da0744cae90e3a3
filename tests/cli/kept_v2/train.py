"""Wrote the folder beside it, at commit da1f13e, with MuJoCo 3.3.7 and Python 3.11."""

import enum
from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np
import own
import wandb

import wandb_gym_bridge

XML = """
<mujoco model="ball">
  <option timestep="0.25" gravity="0 0 0"/>
  <worldbody>
    <light pos="0 -2 2" dir="0 1 -1" directional="true"/>
    <camera name="front" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body pos="-1 0 0"><joint type="slide" axis="1 0 0"/><geom size=".2" rgba="1 0 0 1"/></body>
  </worldbody>
</mujoco>
"""


class Ball(gym.Env):
    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(XML)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[0] = 2
        mujoco.mj_forward(self.model, self.data)
        return self.data.qpos.copy(), {}

    def step(self, action):
        mujoco.mj_step(self.model, self.data)
        return self.data.qpos.copy(), 1.0, self.data.time > 0.9, False, {}


class Ladder(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def reset(self, *, seed=None, options=None):
        self.rung = 2
        return self.rung, {}

    def step(self, action):
        self.rung += 2
        return self.rung, 1.0, self.rung == 8, False, {}

    def render(self):
        return np.full((16, 16, 3), 10 * self.rung, np.uint8)


class Move(enum.IntEnum):
    DOWN = 1
    RIGHT = 2


gym.register("Replayed-v0", "own:Replayed", disable_env_checker=True)
wandb_gym_bridge.configure(record=True, record_envs="Stairs,Ladder,Replayed-v0")
with wandb.init(id="format2", name="old-run", mode="offline", config={"seed": 7}):
    stairs = own.Stairs()
    for env, actions in (
        (Ball(), [0] * 4),
        (stairs, [2, 3, 4, 5]),
        (stairs, [1, 2, 0]),
        (Ladder(), [0] * 3),
        (gym.make("Replayed-v0"), [5, 4, 3]),
        (gym.make("FrozenLake-v1", is_slippery=False), map(Move, [1, 1, 2, 2, 1, 2])),
        (gym.make("Pendulum-v1", max_episode_steps=30), np.ones((30, 1), np.float32)),
    ):
        env.reset(seed=0)
        env.reset()
        for action in actions:
            env.step(action)
