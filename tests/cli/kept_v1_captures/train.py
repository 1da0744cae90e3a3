"""Wrote the folder beside it, with release 0.1.0, MuJoCo 3.3.7 and Python 3.11."""

from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np
import wandb

import wandb_gym_bridge

XML = """
<mujoco model="ball">
  <option timestep="0.25" gravity="0 0 0"/>
  <worldbody>
    <light pos="0 -2 2" dir="0 1 -1" directional="true"/>
    <camera name="front" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <site name="goal" pos="0 0 .6" size=".1" rgba="0 1 0 1"/>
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
        return self._observe(), {}

    def step(self, action):
        mujoco.mj_step(self.model, self.data)
        return self._observe(), 1.0, self.data.time > 0.9, False, {}

    def _observe(self):
        self.model.site_pos[0, 0] = 1 - self.data.qpos[0]
        mujoco.mj_forward(self.model, self.data)
        return self.data.qpos.copy()


class Stairs(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def reset(self, *, seed=None, options=None):
        self.stair = 1
        return self.stair, {}

    def step(self, action):
        self.stair += action
        return self.stair, float(action), self.stair > 12, False, {}

    def render(self):
        return np.full((16, 16, 3), 10 * self.stair, np.uint8)


wandb_gym_bridge.configure(record=True, record_envs="Stairs")
with wandb.init(id="format1", mode="offline"):
    for env, actions in (
        (Ball(), [0] * 4),
        (Stairs(), [2, 3, 4, 5]),
        (gym.make("FrozenLake-v1", is_slippery=False), [1, 1, 2, 2, 1, 2]),
        (gym.make("Pendulum-v1", max_episode_steps=30), np.ones((30, 1), np.float32)),
    ):
        env.reset(seed=0)
        env.reset()
        for action in actions:
            env.step(action)
