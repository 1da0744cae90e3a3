"""Envs whose `render` gives no image."""

import time

import numpy as np
import pytest

from tests.support.video import decode, frame
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.run_process.render_process import render_now

from .envs import Grid, Walk, cells, made, own, play, request_for, shown, traced, walk


class Window(Grid):
    def __init__(self):
        import pygame

        super().__init__()
        pygame.init()
        self.screen, self.clock = pygame.display.set_mode((32, 32)), pygame.time.Clock()
        self.font, self.tile = pygame.font.Font(None, 12), pygame.Surface((16, 16))
        self.tile.fill((10, 10, 10))

    def render(self):
        import pygame

        if self.render_mode == "human":
            self.screen.fill([10 * self.path[-1]] * 3)
            self.screen.blit(self.tile, (0, 0), special_flags=pygame.BLEND_ADD)
            self.screen.blit(self.font.render("go", True, "red"), (16, 16))
            pygame.display.flip()
            self.clock.tick(0.001)
            time.sleep(1000)


class Figure(Grid):
    fig = None

    def render(self):
        from matplotlib import pyplot

        if self.fig is None:
            self.fig = pyplot.figure(figsize=(1, 1))
        assert self.fig.number == 1
        self.fig.set_facecolor([(self.path[-1] + 1) * 10 / 255] * 3)
        pyplot.pause(1000)


class NewFigures(Grid):
    def render(self):
        from matplotlib import pyplot

        assert not pyplot.get_fignums()
        pyplot.figure(figsize=(1, 1), facecolor=[(self.path[-1] + 1) * 10 / 255] * 3)
        pyplot.show()


def video_of(cls):
    env, traces = traced(type("Grid", (cls,), {})())
    play(env)
    (job,) = render_now([request_for(traces[0])], Look(has_strip=False))
    assert not job.rendered.warning
    return env, job.video


@pytest.mark.needs("pygame-ce", "matplotlib")
@pytest.mark.parametrize("cls", [Window, Figure, NewFigures])
def test_a_window_or_a_figure_is_filmed_without_its_waits(cls):
    env, video = video_of(cls)
    assert shown(video) == [cell + 1 for cell in env.path]


@pytest.mark.once
@pytest.mark.parametrize("way", [print, str])
def test_text_is_drawn_in_a_grid_with_its_colours(way):
    def render(self):
        return way("i" * self.path[-1] + "\x1b[41mW\x1b[0m" + "m" * (24 - self.path[-1]))

    env, video = video_of(type("Text", (Grid,), {"render": render}))
    reds = [each[..., 0].astype(int) - each[..., 1] > 100 for each in decode(video)[1][:6]]
    assert [round(red.nonzero()[1].mean() / 20 - 1.5) for red in reds] == env.path


@pytest.mark.once
def test_a_mode_that_the_env_has_made_up_is_tried():
    def render(self, mode="live"):
        if mode == "live":
            return np.full((16, 16, 3), 10 * (self.path[-1] + 1), np.uint8)
        print("unknown mode")

    env, video = video_of(type("Live", (Grid,), {"render": render}))
    assert shown(video) == [cell + 1 for cell in env.path]


@pytest.mark.needs("opencv-python-headless")
def test_what_opencv_shows_is_filmed_in_its_own_colours():
    def render(self):
        import cv2

        cv2.namedWindow("env")
        cv2.imshow("env", np.full((16, 16, 3), (0, 0, 10 * (self.path[-1] + 1)), np.uint8))
        cv2.waitKey(0)

    env, video = video_of(type("Shown", (Grid,), {"render": render}))
    reds = [round(each[4, 4, 0] / 10) for each in decode(video)[1][:6]]
    assert reds == [cell + 1 for cell in env.path]


@pytest.mark.needs("pygame-ce", "matplotlib")
@pytest.mark.parametrize("cls", ["Plotted", "Windowed"])
@pytest.mark.parametrize("in_step", [False, True], ids=["in render", "in step"])
def test_what_the_env_paints_and_never_shows_is_filmed(cls, in_step):
    env, traces = own(globals()[cls], in_step)
    play(env)
    assert cells(traces[0])[1:] == [cell + 1 for cell in env.path[1:]]


class Plotted(Grid):
    """A figure that is filled by one patch, whose shade is the agent's place."""

    def __init__(self, in_step):
        from matplotlib.figure import Figure

        super().__init__()
        self.in_step = in_step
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
        return result

    def paint(self):
        self.patch.set_facecolor([(self.path[-1] + 1) * 10 / 255] * 3)

    def render(self):
        if not self.in_step:
            self.paint()
        return self.figure


class Windowed(Plotted):
    def __init__(self, in_step):
        import pygame

        Grid.__init__(self)
        self.in_step = in_step
        self.screen = pygame.display.set_mode((32, 32))

    def step(self, action):
        result = Grid.step(self, action)
        if self.in_step:
            self.paint()
        return result

    def paint(self):
        self.screen.fill([10 * (self.path[-1] + 1)] * 3)

    def render(self):
        if not self.in_step:
            self.paint()


@pytest.mark.needs("matplotlib")
def test_a_position_that_is_only_in_an_artist_with_no_figure_moves():
    from matplotlib.patches import Circle

    class Rolling(Walk):
        ball = Circle((0, 0))

        def step(self, action):
            self.ball.center = self.steps + 1, 0
            return super().step(action)

        def render(self):
            return frame(self.ball.center[0])

    env, traces = made(Rolling)
    walk(env)
    assert cells(traces[0]) == [0, 1, 2, 3]


def test_a_wait_before_the_picture_is_made(mocker):
    """As for a simulator in another process, which saves its screen."""
    waited = mocker.patch("time.sleep")

    def render(self):
        time.sleep(0.5)
        print("drawn")
        time.sleep(1000)

    play(own(Grid, render=render)[0])
    assert {call.args for call in waited.call_args_list} == {(0.5,)}


@pytest.mark.needs("pygame-ce")
def test_a_render_that_imports_pygame_and_has_a_lazy_annotation():
    def render(self) -> "NotDefined":  # noqa: F821
        import pygame

        surface = pygame.Surface((16, 16))
        surface.fill([10 * self.steps] * 3)
        return surface

    env, traces = own(Walk, render=render)
    walk(env)
    assert cells(traces[0]) == [0, 1, 2, 3]
