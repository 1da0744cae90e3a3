"""Tiny envs whose frames say which step they show."""

from typing import ClassVar

import gymnasium as gym
import numpy as np

from .video import frame

FPS = 8  # a power of two: at other rates moviepy's rounding can drop or repeat the last frame


class Tiny(gym.Env):
    """Frames are numbered by every reset and step so far. Episode `n` pays `rewards[n]` a step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": FPS}
    observation_space = gym.spaces.Box(-100, 100, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, render_mode="rgb_array", length=3, rewards=(2.5,), first=0, size=(16, 16)):
        self.render_mode = render_mode
        self.length, self.rewards, self.size = length, rewards, size
        self.clock, self.episode, self.steps = first - 1, -1, 0
        self.closes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.episode, self.steps = self.clock + 1, self.episode + 1, 0
        return self._observe(), {}

    def step(self, action):
        self.clock, self.steps = self.clock + 1, self.steps + 1
        reward = self.rewards[self.episode % len(self.rewards)]
        return self._observe(), reward, self.steps == self.length, False, {}

    def render(self):
        return frame(self.clock, self.size) if self.render_mode else None

    def close(self):
        self.closes += 1

    def _observe(self):
        return np.array([self.steps % 50, self.np_random.normal()], np.float32)


def always(_):
    return True


def recorded(folder="videos", env=None, **options):
    """`env` under this gymnasium's `RecordVideo`, by default for every episode."""
    if "step_trigger" not in options:
        options.setdefault("episode_trigger", always)
    return gym.wrappers.RecordVideo(env or Tiny(), str(folder), disable_logger=True, **options)


def play(env, episodes=1):
    for _ in range(episodes):
        env.reset()
        while not any(env.step(0)[2:4]):
            pass


def start(env, steps=1):
    """Leave `env` in mid-episode."""
    env.reset()
    for _ in range(steps):
        env.step(0)
    return env


def record(folder="videos", env=None, episodes=1, **options):
    env = recorded(folder, env, **options)
    play(env, episodes)
    env.close()
