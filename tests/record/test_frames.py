"""A named env is filmed by its own `render`."""

import copy
import functools
import importlib
import itertools
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import wandb_gym_bridge
from tests.support.scripts import wait_until
from tests.support.video import decode, frame
from wandb_gym_bridge._media import ffmpeg
from wandb_gym_bridge._record.capture import captures, frames
from wandb_gym_bridge._record.filming import frame_store
from wandb_gym_bridge._record.storage import picture_file

from .envs import (
    Grid,
    Walk,
    attempt,
    cells,
    filmed,
    made,
    own,
    play,
    request_for,
    shown,
    traced,
    walk,
)
from .kept import everything_in, kept_in

ONE = np.ones(1)


@pytest.mark.parametrize("generator", ["np.random", "random", "np_random"])
def test_any_generator_gives_the_true_pictures(generator):
    env, traces = traced(Grid(generator))
    play(env, 5)
    play(env)
    assert cells(traces[1]) == env.path


def test_a_script_may_change_the_env_in_mid_episode():
    env, traces = traced()
    walk(env, steps=1, length=9)
    env.unwrapped.steps = 7
    env.step(ONE)
    env.step(ONE)
    assert cells(traces[0]) == [0, 1, 8, 9]


def test_an_env_that_paints_one_array_and_holds_a_lock_moves():
    class Painter(Walk):
        canvas, lock = frame(0), threading.Lock()

        def render(self):
            with self.lock:
                self.canvas[:] = super().render()
                return self.canvas

    env, traces = made(Painter)
    walk(env)
    assert attempt(traces[0]).warning == ""
    assert shown(Path("video.mp4").read_bytes()) == [0, 1, 2, 3]


def test_nothing_but_render_is_called():
    calls = []

    class Spy:
        def __getattr__(self, name):
            calls.append(name)
            raise AttributeError(name)

    class Spied(Walk):
        def __init__(self):
            calls.append("__init__")
            super().__init__()
            self.spy = Spy()

        def render(self):
            calls.append("render")
            return super().render()

    env, traces = made(Spied)
    walk(env)
    assert attempt(traces[0]).seconds
    assert calls == ["__init__", *["render"] * 4]


def test_an_env_keeps_its_own_mode_and_one_with_none_has_rgb_array_for_the_call():
    def render(self):
        modes.add(self.render_mode)
        return frame(self.steps)

    for given, used in ((None, "rgb_array"), ("human", "human")):
        modes = set()
        env, _ = own(Walk, given, render=render)
        walk(env)
        assert (modes, env.render_mode) == ({used}, given)


def test_a_render_that_needs_a_step_first_is_filmed_from_step_1():
    env, traces = own(Walk, render=lambda self: frame(self.steps + 0 // self.steps))
    for _ in range(2):
        walk(env, 2)
    assert [list(filmed(trace)) for trace in traces] == [[1, 2, 3]] * 2
    assert (traces[0].earlier_return, attempt(traces[0]).note) == (2, "showing steps 1-3")


def raise_after_a_figure(self, mode="rgb_array"):
    if mode != "console":
        importlib.import_module("matplotlib.pyplot").figure()
        raise ImportError(f"step {self.steps} needs the package exporter")


def raise_own_class(self):
    raise type("Broken", (Exception,), {"__module__": "__main__"})


def plotly_figure(self):
    return importlib.import_module("plotly.graph_objects").Figure()


@pytest.mark.parametrize(
    ("render", "deed"),
    [
        (lambda self: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda self: sys.exit(3), "raised SystemExit: 3"),
        (raise_own_class, "raised Broken"),
        (lambda self: None, "gave no image, window, figure or text"),
        (lambda self: np.zeros((9, 9, 9)), "gave no image (a frame must be"),
        (plotly_figure, "returned a plotly Figure, which is no image"),
        pytest.param(
            raise_after_a_figure,
            "raised ImportError: step 1 needs the package exporter",
            marks=pytest.mark.needs("matplotlib"),
        ),
    ],
)
def test_a_render_that_fails_gets_one_warning_and_is_not_called_again(said, render, deed):
    steps = []

    def counted(self, **arguments):
        steps.append(self.steps)
        return render(self, **arguments)

    metadata = {"render_modes": ["console", "rgb_array"]}
    for _ in range(2):
        env, traces = own(Walk, render=functools.wraps(render)(counted), metadata=metadata)
        walk(env)
        walk(env)
    assert f"Grid has no more videos, as its render() {deed}" in said.one_warning()
    assert (set(steps), traces) == ({0, 1}, [])
    assert len(steps) <= 2 * 4  # it may be tried in each mode


def test_a_mujoco_render_that_raises_is_the_last_as_the_next_would_abort(said):
    def render(self):
        calls.append(self.steps)
        raise type("FatalError", (Exception,), {"__module__": "mujoco"})("gladLoadGL error")

    calls = []
    walk(own(Walk, render=render)[0])
    assert (calls, "gladLoadGL" in said.one_warning()) == ([0], True)


def test_ctrl_c_and_a_handlers_exit_pass_through_our_call():
    env, _ = own(Walk, render=lambda self: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        walk(env)
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(5))
    try:
        env, _ = own(Walk, render=lambda self: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(SystemExit):
            walk(env)
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("is_made", [False, True], ids=["direct", "make"])
def test_a_lookahead_gets_a_warning_and_no_video(said, is_made, depth):
    env, traces = made(Walk) if is_made else traced(type("Grid", (Walk,), {})())
    env.reset(options={"length": 9})
    for step in range(9):
        for _ in range(depth if step < 5 else 0):
            env.step(ONE)
        env.unwrapped.steps = step
        env.step(ONE)
    assert not traces
    assert "put back to earlier states in mid-episode, as by a planner" in said.one_warning()


def test_a_lookahead_on_a_copy_is_the_cure():
    env, traces = traced(type("Grid", (Walk,), {})())
    env.reset()
    for _ in range(3):
        copy.deepcopy(env).step(ONE)
        env.step(ONE)
    assert cells(traces[0]) == [0, 1, 2, 3]


def test_a_respawn_or_a_cleared_flag_is_no_lookahead():
    class Flashing(Walk):
        def step(self, action):
            self.flash = True
            return super().step(action)

        def render(self):
            return frame(self.steps + 0 * self.flash)

    env, traces = traced(type("Grid", (Flashing,), {})())
    env.reset()
    for step in range(5):
        env.flash = False
        if step == 2:
            env.steps = 0
        env.step(ONE)
    assert cells(traces[0]) == [0, 1, 2, 1, 2, 3]


def test_a_long_episode_keeps_its_end(monkeypatch):
    monkeypatch.setattr(captures, "MAX_BYTES", 50_000)
    env, traces = traced()
    walk(env, length=200)
    assert traces[0].first_step > 100
    assert cells(traces[0]) == [step % 25 for step in range(traces[0].first_step, 201)]


class Large(Walk):
    """1280x720, with a band of noise that no compression shrinks."""

    screen = np.zeros((720, 1280, 3), np.uint8)
    screen[-40:] = np.random.default_rng(0).integers(256, size=(40, 1280, 3))

    def render(self):
        self.screen[:64, :64] = frame(self.steps)[0, 0]
        return self.screen


@pytest.mark.once
def test_320_large_envs_are_filmed_at_once_in_little_memory_and_few_files():
    wandb_gym_bridge.configure(record_budget=100)
    followed = [made(Large) for _ in range(320)]
    files = psutil.Process().num_fds()
    tracemalloc.start()
    for env, _ in followed:
        env.reset()
    for _, (env, _) in itertools.product(range(3), followed):
        env.step(ONE)
    video = picture_file.unpacked(request_for(followed[0][1][0]).episode, {}).setup.video
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert psutil.Process().num_fds() - files < 12
    assert (decode(video)[0]["size"], shown(video)) == ((1280, 720), [0, 1, 2, 3])
    assert [cells(traces[0]) for _, traces in followed[1::40]] == [[0, 1, 2, 3]] * 8


@pytest.mark.once
def test_a_video_of_noise_stays_within_its_size(monkeypatch):
    monkeypatch.setattr(frames, "MAX_VIDEO_BYTES", 200_000)
    generator = np.random.default_rng(0)
    env, traces = own(Walk, render=lambda self: generator.integers(256, size=(320, 320, 3)))
    walk(env, length=60)
    assert 50_000 < len(request_for(traces[0]).episode.data) < 220_000


@pytest.mark.once
def test_steps_go_on_while_ffmpeg_is_stuck(runs, monkeypatch, tmp_path):
    stuck = tmp_path / "ffmpeg"
    stuck.write_text(
        f"#!/bin/sh\ntouch {tmp_path}/waiting\nuntil [ -e {tmp_path}/go ]; do sleep 0.1; done\n"
        f'exec {ffmpeg.path()} "$@"'
    )
    stuck.chmod(0o700)
    monkeypatch.setenv("FFMPEG_BINARY", str(stuck))
    wandb_gym_bridge.configure(record=True, record_envs="Large")
    run, env = runs.init(), Large()
    walk(env)
    wait_until(Path("waiting").exists)
    walk(env, length=60)
    Path("go").touch()
    assert len(runs.finish(run).videos) == 4


def test_a_full_temporary_folder_is_named(said, mocker):
    mocker.patch.object(frame_store, "_Segment", side_effect=OSError(28, "No space left"))
    walk(traced()[0])
    assert "Point TMPDIR at a folder that has room" in said.one_warning()


@pytest.mark.once
def test_a_kept_run_holds_nothing_of_the_env_but_its_pictures(runs, chosen, mocker):
    wandb_gym_bridge.configure(record=True, record_envs="Walk-*", quiet=True)
    mocker.patch.multiple(pickle, dumps=None, Pickler=None)
    run, env = runs.init(mode="offline"), gym.make("Walk-v0")
    env.unwrapped.token = "s3cr3t"
    walk(env)
    run.finish()
    episodes, folder = kept_in(Path())
    kept = everything_in(folder, episodes)
    assert [each.capture for each in episodes] == ["frames"]
    assert not [word for word in (b"s3cr3t", b"tests", os.getcwd().encode()) if word in kept]


def counting():
    calls = []
    return type(
        "Mine", (Walk,), {"render": lambda self: calls.append(0) or frame(self.steps)}
    )(), calls


@pytest.mark.once
def test_render_is_called_only_while_there_is_a_run_and_the_env_is_named(runs, chosen):
    wandb_gym_bridge.configure(record=True, record_envs="Mine", quiet=True)
    env, calls = counting()
    walk(env)
    run = runs.init(mode="offline")
    walk(env)
    assert len(calls) == 4
    wandb_gym_bridge.configure(record_envs="Other")
    walk(env)
    run.finish()
    wandb_gym_bridge.configure(record_envs="Mine")
    walk(env)
    assert len(calls) == 4


def test_a_handler_that_interrupts_our_call_prints_as_ever(capsys):
    def render(self):
        signal.raise_signal(signal.SIGUSR1)
        return frame(self.steps)

    before = signal.signal(signal.SIGUSR1, lambda *_: print("saving"))
    try:
        walk(own(Walk, render=render)[0], length=1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert capsys.readouterr().out == "saving\n" * 2


def test_an_env_that_loads_its_sprites_only_under_a_render_mode_is_told_the_cure(said):
    class Sprites(Walk):
        def __init__(self, render_mode=None):
            super().__init__(render_mode)
            if render_mode:
                self.sprites = [frame(number) for number in range(9)]

        def render(self):
            return self.sprites[self.steps]

    env, traces = made(Sprites, render_mode="rgb_array")
    walk(env)
    assert cells(traces[0]) == [0, 1, 2, 3]
    walk(made(Sprites)[0])
    assert 'may need render_mode="rgb_array"' in said.one_warning()


@pytest.mark.once
def test_an_ffmpeg_that_is_killed_once_costs_no_video(monkeypatch, tmp_path):
    mortal = tmp_path / "ffmpeg"
    mortal.write_text(f'#!/bin/sh\nmkdir {tmp_path}/died && kill -9 $$\nexec {ffmpeg.path()} "$@"')
    mortal.chmod(0o700)
    monkeypatch.setenv("FFMPEG_BINARY", str(mortal))
    env, traces = traced()
    walk(env)
    assert request_for(traces[0]).episode.has_picture
    assert Path("died").exists()
