"""A simulator whose pictures say which step they show."""

from typing import ClassVar

import gymnasium as gym
import numpy as np

from tests.support.video import frame


class Walk(gym.Env):
    """Pays each action as its reward. `options` give an episode's length, or a fault at a step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-100, 100, (1,), np.float32)

    def __init__(self, render_mode=None, fps=10, look=None):
        self.render_mode, self.look = render_mode, look
        self.metadata = {**self.metadata, "render_fps": fps}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.options = 0, options or {}
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        observation, reward = self._observe(), float(np.nan_to_num(np.ravel(action)[0]))
        fault = self.options.get("fault") if self.steps >= self.options.get("at", 0) else None
        if fault == "raise":
            raise ZeroDivisionError("the env's own")
        if callable(fault):
            fault()
        if fault == "observation":
            observation[1] = np.nan
        if fault == "reward":
            reward = -np.inf
        is_over = self.steps == self.options.get("length", 3)
        return observation, reward, is_over, False, self.options.get("info", {})

    def render(self):
        if self.look:  # "black" or "still"
            return np.eye(16) * (self.look == "still")
        return frame(self.steps)

    def _observe(self):
        return np.array([self.steps, self.np_random.normal()])
