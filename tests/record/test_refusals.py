"""The true picture of one's own env, or none and the cause."""

import copy
import random
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.support.video import frame
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.follow.tracker import trackers
from wandb_gym_bridge._record.run_process.render_process import render_now

from .envs import Grid, Walk, attempt, play, request_for, shown, traced, walk
from .test_harmless_snapshots import made
from .test_snapshots import cells

ONE = np.ones(1)


def drawn_apart(env, traces):
    play(env)
    (job,) = render_now([request_for(traces[0])], Look(has_strip=False))
    return job.rendered.warning or shown(job.video)


class Plotted(Grid):
    """A figure that is filled by one patch, whose shade is the agent's place."""

    def __init__(self, in_step, is_watched):
        from matplotlib.figure import Figure

        super().__init__()
        self.in_step = in_step
        self.is_watched = is_watched
        self.figure = Figure(figsize=(1, 1))
        axes = self.figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        axes.set_ylim(-1, 1)
        axes.plot([0, 0], [0, 0])
        self.patch = axes.axhspan(-9, 9)

    def step(self, action):
        result = super().step(action)
        if self.in_step:
            self.paint()
        if self.is_watched:
            self.render().savefig("frame.png")
        return result

    def paint(self):
        self.patch.set_facecolor([(self.path[-1] + 1) * 10 / 255] * 3)

    def render(self):
        if not self.in_step:
            self.paint()
        return self.figure


class Windowed(Plotted):
    def __init__(self, in_step, is_watched):
        import pygame

        Grid.__init__(self)
        self.in_step = in_step
        self.is_watched = is_watched
        self.screen = pygame.display.set_mode((32, 32))

    def step(self, action):
        result = Grid.step(self, action)
        if self.in_step or self.is_watched:
            self.paint()
        return result

    def paint(self):
        self.screen.fill([10 * (self.path[-1] + 1)] * 3)

    def render(self):
        if not self.in_step:
            self.paint()


@pytest.mark.needs("pygame-ce", "matplotlib")
@pytest.mark.parametrize(
    ("cls", "deed"),
    [(Plotted, "changes a matplotlib"), (Windowed, "draws in pygame's window")],
    ids=["figure", "window"],
)
def test_what_step_draws_is_a_refusal_and_what_the_real_render_draws_is_none(cls, deed):
    refusal = drawn_apart(*traced(type("Grid", (cls,), {})(in_step=True, is_watched=False)))
    assert f"its step() or the script {deed}" in refusal
    assert "Do all the drawing in render()" in refusal
    env, traces = traced(type("Grid", (cls,), {})(in_step=False, is_watched=True))
    assert drawn_apart(env, traces) == [cell + 1 for cell in env.path]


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


def shade(env):
    return env.steps


class Shaded(Walk):
    def render(self):
        return frame(shade(self))


def test_code_that_is_replaced_is_never_shown_as_it_was_before(monkeypatch):
    env, traces = traced(type("Grid", (Shaded,), {})())
    walk(env)
    for offset in (5, 10):
        env.reset()
        env.step(ONE)
        monkeypatch.setattr(sys.modules[__name__], "shade", lambda env, n=offset: env.steps + n)
        env.step(ONE)
        env.step(ONE)
    monkeypatch.undo()
    assert [(trace.episode, cells(trace)) for trace in traces] == [
        (0, [0, 1, 2, 3]),
        (2, [5, 6, 12, 13]),
    ]


WORLD = {"lock": threading.Lock(), "enemy": 0}


class Guarded(Walk):
    def render(self):
        with WORLD["lock"]:
            return frame(self.steps + WORLD["enemy"])


def test_a_global_that_does_not_pickle_must_be_as_its_import_makes_it(monkeypatch):
    env, traces = traced(type("Grid", (Guarded,), {})())
    walk(env)
    walk(env, fault=lambda: monkeypatch.setitem(WORLD, "enemy", 5), at=2)
    monkeypatch.setitem(WORLD, "enemy", 0)
    assert cells(traces[0]) == [0, 1, 2, 3]
    assert "reads `WORLD`, which does not pickle and is not as" in attempt(traces[1]).warning


def test_an_episode_that_there_was_no_time_for_says_so(clock):
    env, traces = traced(Grid())
    clock.cost = 0.05
    play(env)
    env.reset()
    under_way = trackers()[id(env)].trace
    env.step(0)
    env.reset()
    assert [trace.episode for trace in traces] == [0]
    assert "only some episodes are captured" in under_way.no_picture


ENEMY = [0]


class Haunted(Walk):
    def step(self, action):
        if self.options.get("where") == "global":
            ENEMY[0] = random.random()
        if self.options.get("where") == "attribute":
            self.ghost = random.random()
        return super().step(action)

    def render(self):
        return frame(self.steps + int(ENEMY[0] + getattr(self, "ghost", 0)) + self.offset)


@pytest.mark.parametrize("where", [None, "global", "attribute"])
def test_a_replay_begins_and_must_end_as_the_real_episode(clock, where):
    env, traces = made(Haunted)
    env.unwrapped.offset = 4
    clock.cost = 0.05
    walk(env, where=where)
    walk(env, where=where)
    assert (traces[1].capture, traces[1].is_in_doubt) == ("actions", True)
    result = attempt(traces[1])
    if where:
        assert (result.topic, result.seconds) == ("Differed", 0)
    else:
        assert shown(Path("video.mp4").read_bytes()) == [4, 5, 6, 7]


def test_a_replay_whose_enemy_only_ends_where_it_did_is_refused(clock):
    enemy = [-1]

    class Wandering(Walk):
        def step(self, action):
            enemy[0] = random.random() if self.steps == 1 else 0
            return super().step(action)

        def render(self):
            return frame(self.steps + int(enemy[0]))

    env, traces = made(Wandering)
    clock.cost = 0.05
    walk(env)
    walk(env)
    assert "differed from the real episode in `enemy`, at step 2" in attempt(traces[1]).warning


def test_any_failure_of_a_replay_in_doubt_lets_another_episode_be_chosen(clock):
    class Single(Walk):
        def __init__(self):
            super().__init__()
            Path("made").touch(exist_ok=False)

    env, traces = made(Single)
    clock.cost = 0.05
    walk(env)
    walk(env)
    assert attempt(traces[0]).seconds
    assert attempt(traces[1]).topic == "Differed"


def test_a_long_episode_is_whole_where_its_actions_repeat_it():
    """As Super Mario's, whose screen is its state."""

    class Console(Walk):
        def reset(self, **options):
            self.screen = np.zeros((512, 512, 3), np.uint8)
            return super().reset(**options)

        def step(self, action):
            self.screen[:] = self.steps % 20 + 1
            return super().step(action)

        def render(self):
            return frame(int(self.screen[0, 0, 0]))

    env, traces = made(Console)
    walk(env, length=40)
    assert traces[0].first_step > 0
    assert attempt(traces[0]).first_step == 0
    assert shown(Path("video.mp4").read_bytes()) == [0, *range(1, 21), *range(1, 21)]
