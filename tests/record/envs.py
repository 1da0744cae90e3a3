"""A simulator whose pictures say which step they show, and ways to follow any env."""

import gc
import os
import random
import sys
import threading
from collections import deque
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np

import wandb_gym_bridge
from tests.support.video import frame, shades
from wandb_gym_bridge._record.draw import main, players
from wandb_gym_bridge._record.draw.request import Look, RenderRequest
from wandb_gym_bridge._record.follow import patches
from wandb_gym_bridge._record.follow.slicing import KeptTraces
from wandb_gym_bridge._record.traces.trace import Trace

STRIP_HEIGHT = 124  # with a title of up to three lines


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
        if callable(fault):
            fault()
        if fault == "observation":
            observation[1] = np.nan
        if fault == "reward":
            reward = -np.inf
        is_over = self.steps == self.options.get("length", 3)
        return observation, reward, is_over, False, self.options.get("info", {})

    def render(self):
        if self.on_render == "crash":
            os._exit(7)
        if self.on_render in ("black", "still"):
            return np.eye(16) * (self.on_render == "still")
        if self.on_render:  # a file, in which to say who hangs
            with open(self.on_render, "a") as file:
                print(os.getpid(), file=file)
            threading.Event().wait(600)
        return frame(self.steps)

    def _observe(self):
        return np.array([self.steps, self.np_random.normal()])


class Grid(gym.Env):
    """As people write one: never registered, with no `render_mode`, and a global generator."""

    observation_space = gym.spaces.Box(0, 1, (25,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, generator="np.random"):
        self.generator = generator

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.path, self.cells = [], np.zeros(25, np.float32)
        return self._jump(), {}

    def step(self, action):
        return self._jump(), 1.0, len(self.path) == 6, False, {}

    def render(self):
        return frame(self.cells.argmax() * (self.cells.argmax() == self.path[-1]))

    def _jump(self):
        source = {"np.random": np.random, "random": random}.get(self.generator) or self.np_random
        self.path.append((sum(self.path[-1:]) + 1 + int(source.random() * 24)) % 25)
        self.cells[:] = np.arange(25) == self.path[-1]
        return self.cells.copy()


gym.register("Walk-v0", f"{__name__}:Walk", disable_env_checker=True)


def traced(env="Walk-v0", capture=None, **kwargs):
    """An env, and the list that gets its traces. `capture` rules out the others."""
    env, traces = env if isinstance(env, gym.Env) else gym.make(env, **kwargs), KeptTraces()
    wandb_gym_bridge.configure(record_envs="Walk-*, Grid, highway-*, Walker2DBullet*")
    captures = patches.attach(env, traces).captures.choices
    captures[:] = [each for each in captures if capture in (None, each.name)]
    return env, traces


def walk(env, pay=1.0, steps=None, **options):
    """One episode, or only its first `steps`."""
    env.reset(options=options)
    for _ in range(steps or options.get("length", 3)):
        env.step(np.array([pay], np.float32))


def trace_of(pay=1.0, make=None, capture=None, **options):
    env, traces = traced(capture=capture, **(make or {}))
    walk(env, pay, **options)
    env.close()
    return traces[0]


def play(env, seed=None, most=10_000):
    """A random episode. Returns all that the env gave."""
    space = env.action_space  # highway-env makes a new one at each reset
    seen = [env.reset(seed=seed)[0]]
    for _ in range(most):
        seen.append(env.step(space.sample())[:4])
        if any(seen[-1][2:]):
            break
    return seen


def request_for(trace):
    return RenderRequest(trace.packed(), trace.pieces, is_trusted=True)


def drawings(trace, **look):
    """A function for each state, as in a render process."""
    unpacked = Trace.unpacked(trace.packed(), trace.pieces, may_run_code=True)
    return players.play(unpacked, Look(**look), [])


def attempt(trace, **look):
    """As a render process does, to video.mp4."""
    return main.attempt(request_for(trace), Path("video.mp4").absolute(), Look(**look))


def replayed(trace):
    """How many of its steps a second simulator repeats, without rendering."""
    assert trace.capture == "actions"
    return len(list(drawings(trace))) - 1


def shown(mp4):
    """The steps that a video shows, without the last one's hold."""
    steps = shades(mp4)
    while steps[-2:-1] == steps[-1:]:
        steps.pop()
    return steps


def by_key(uploads, read):
    found = {}
    for upload in uploads:
        key = upload.key.removesuffix("_2")  # the second of a row
        found.setdefault(key, []).append(read(upload))
    return found


def returns(uploads):
    """Each key's returns, as the captions give them."""
    return by_key(uploads, lambda upload: float(upload.caption.rpartition("return ")[2]))


def assert_training_is_unchanged(make, most=120):
    """Returns the env that was followed, and its traces."""

    def history(env):
        random.seed(1)
        np.random.seed(1)
        episodes = []
        for number, seed in enumerate((0, None, None)):
            env.action_space.seed(number)
            episodes.append(play(env, seed, most))
        env.reset()
        return episodes, random.random(), np.random.random(), env.np_random.random()

    env, traces = traced(make())
    followed = history(env)
    np.testing.assert_equal(followed, history(make()))
    assert [trace.steps for trace in traces] == [len(episode) - 1 for episode in followed[0]]
    return env, traces


def assert_drawn_as_by_the_env(env, traces, physics=None):
    """A new episode's last picture. `physics` holds the env's MuJoCo model and data."""
    env.reset()
    if physics:
        model = physics.model
        model.light_castshadow[:] = model.mat_reflectance[:] = model.vis.quality.offsamples = 0
        env.render()  # which places its free camera
    for _ in range(8):
        if any(env.step(env.action_space.sample())[2:4]):
            break
    if physics and type(env.unwrapped).__module__.startswith("gymnasium."):
        sys.modules["mujoco"].mj_forward(model, physics.data)  # or it draws an earlier instant
    own = env.render()
    env.close()
    gc.collect()  # an OpenGL context that is freed later would take ours with it
    ours = last_picture(traces[-1])
    gc.collect()
    assert_alike(ours, own)


def last_picture(trace, **look):
    gc.collect()
    return deque(drawings(trace, **look), maxlen=1).pop()().astype(int)


def assert_alike(ours, own):
    assert own.std() > 5
    # Edges may differ by a pixel. A goal in the wrong place makes a patch.
    wrong = np.abs(ours - own).max(axis=2) > 60
    assert not np.lib.stride_tricks.sliding_window_view(wrong, (3, 3)).all(axis=(2, 3)).any()
