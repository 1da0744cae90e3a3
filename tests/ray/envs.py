"""Envs for RLlib that keep their own record of returns and renders."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from ray.rllib.env.multi_agent_env import make_multi_agent

from ..support.envs import Tiny
from ..support.video import frame


class Scored(Tiny):
    """Each episode pays nearly all of its random return at its first step.

    A ranking by an episode's last chunk would get that wrong. Frames are numbered by step.
    """

    def __init__(self, config):
        super().__init__(config.get("render_mode", "rgb_array"), config.get("length", 7))
        self.size = config.get("size", (16, 16))
        self.ledger = Path(config["ledger"])
        self.runner = getattr(config, "worker_index", 0)
        self.mortal = config.get("mortal", 2)
        self.render_seconds = config.get("render_seconds", 0)
        self.fails_at = config.get("fails_at")
        self.generator = np.random.default_rng()

    def step(self, action):
        if self.runner == self.mortal and (self.ledger / "die").exists():
            (self.ledger / "die").unlink()
            os._exit(1)
        observation, _, done, *rest = super().step(action)
        if self.steps == 1:
            self.prize = int(self.generator.integers(0, 90_000))
        if done:
            add_line(self.ledger / "returns", self.prize + self.length - 1)
        return observation, float(self.prize if self.steps == 1 else 1), done, *rest

    def render(self):
        add_line(self.ledger / "renders", self.runner)
        time.sleep(self.render_seconds)
        if self.clock == self.fails_at:
            raise RuntimeError("no display")
        return frame(self.steps, self.size) if self.render_mode else None


class Blind(Scored):
    render = gym.Env.render  # which raises


TwoAgents = make_multi_agent(lambda config: Scored(config))


def stall(_runner):
    time.sleep(8)


def add_line(path, line):
    with path.open("a") as file:
        print(line, file=file)


def take_lines(path):
    """The file's lines since the last call."""
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return lines


class CountedCartPole(gym.Wrapper):
    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))
        self.ledger = Path(config["ledger"])

    def reset(self, **options):
        self.steps = 0
        return super().reset(**options)

    def step(self, action):
        result, self.steps = super().step(action), self.steps + 1
        if any(result[2:4]):
            add_line(self.ledger / "returns", self.steps)
        return result

    def render(self):
        add_line(self.ledger / "renders", 0)
