"""Ways to follow any env, and to look at its traces."""

import gc
import random
import sys
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np

import wandb_gym_bridge
from tests.support.video import SHADE, frame, shades
from wandb_gym_bridge._record import render_program
from wandb_gym_bridge._record.draw import players
from wandb_gym_bridge._record.draw.request import Look, RenderRequest
from wandb_gym_bridge._record.follow import patches
from wandb_gym_bridge._record.follow.sinks import KeptTraces
from wandb_gym_bridge._record.storage import picture_file

from .walk import Walk as Walk

STRIP_HEIGHT = 124  # with a title of up to three lines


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
    """An env, and the list that gets its traces. `capture` "actions" makes Walk a known one."""
    if capture == "actions":
        from .known import known

        env = known(**kwargs)
    env, traces = env if isinstance(env, gym.Env) else gym.make(env, **kwargs), KeptTraces()
    wandb_gym_bridge.configure(record_envs="Walk-*, Grid, Walker2DBullet*, BipedalWalker*")
    patches.attach(env, traces)
    return env, traces


def made(cls, **kwargs):
    """As `traced`, for a subclass of `Walk`."""
    return traced(gym.envs.registration.EnvSpec("Walk-v1", cls, disable_env_checker=True), **kwargs)


def own(cls, *args, **members):
    """As `traced`, for a subclass that is built directly."""
    return traced(type("Grid", (cls,), members)(*args))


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
    return RenderRequest(picture_file.packed(trace), trace.pieces)


def drawings(trace, **look):
    """A function for each state, as in a render process."""
    unpacked = picture_file.unpacked(picture_file.packed(trace), trace.pieces)
    return players.play(unpacked, Look(**look), [])


def filmed(trace):
    """Its frames by step, as the env gave them."""
    assert trace.capture == "frames"
    states = enumerate(trace.states, trace.first_step)
    return {step: state.frame.read() for step, state in states if state}


def cells(trace):
    """The number that each of its frames shows."""
    return [int(each[0, 0, 0]) // SHADE for each in filmed(trace).values()]


def attempt(trace, **look):
    """As a render process does, to video.mp4."""
    return render_program.attempt(request_for(trace), Path("video.mp4").absolute(), Look(**look))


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
