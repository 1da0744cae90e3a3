"""A simulator whose pictures say which step they show, and ways to tape any env."""

import os
import pickle
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np

from tests.support.video import frame
from wandb_gym_bridge._sources.episodes import rendering, tracker
from wandb_gym_bridge._sources.episodes.capture import actions


class Walk(gym.Env):
    """Pays each action as its reward. `options` give an episode's length, or a fault at a step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-100, 100, (1,), np.float32)

    def __init__(self, render_mode=None, fps=10, on_render=None):
        self.render_mode, self.on_render = render_mode, on_render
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
        if fault == "observation":
            observation[1] = np.nan
        if fault == "reward":
            reward = -np.inf
        return observation, reward, self.steps == self.options.get("length", 3), False, {}

    def render(self):
        if self.on_render == "crash":
            os._exit(7)
        if self.on_render:  # a file, in which to say who hangs
            with open(self.on_render, "a") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
        return frame(self.steps)

    def _observe(self):
        return np.array([self.steps, self.np_random.normal()])


gym.register("Walk-v0", f"{__name__}:Walk", disable_env_checker=True)


def traced(env_id="Walk-v0", **kwargs):
    """An env, and the list that gets its tapes."""
    env, traces = gym.make(env_id, **kwargs), []
    tracker.attach(env, actions.recipe_for(env, "Walk-*"), traces.append)
    return env, traces


def walk(env, pay=1.0, steps=None, **options):
    """One episode, or only its first `steps`."""
    env.reset(options=options)
    for _ in range(steps or options.get("length", 3)):
        env.step(np.array([pay], np.float32))


def trace_of(pay=1.0, make=None, **options):
    env, traces = traced(**(make or {}))
    walk(env, pay, **options)
    env.close()
    return traces[0]


def play(env, seed=None, most=10_000):
    """A random episode. Returns all that the env gave."""
    seen = [env.reset(seed=seed)[0]]
    for _ in range(most):
        seen.append(env.step(env.action_space.sample())[:4])
        if any(seen[-1][2:]):
            break
    return seen


def replayed(trace):
    """How many of its steps a second simulator repeats, without rendering."""
    env = actions.FAMILIES[trace.recipe.family].make(pickle.loads(trace.recipe.maker))
    return max(rendering.replay(pickle.loads(pickle.dumps(trace)), env))


def returns(uploads):
    """Each key's returns, as the captions give them."""
    found = {}
    for upload in uploads:
        found.setdefault(upload.key, []).append(float(upload.caption.rpartition("return ")[2]))
    return found
