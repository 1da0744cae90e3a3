"""Gets a picture out of an env's `render`: its image, window, figure or text."""

import contextlib
import functools
import io
import os
import re
import sys
import time
from types import ModuleType
from typing import Any

import numpy as np
import wrapt
from PIL import Image, ImageDraw, ImageFont

from ..apis.generic import Api

_TEXT_SIZE = 640, 400
_ESCAPE = re.compile(r"\x1b\[([\d;?]*)([A-Za-z])")
_COLOURS = ("#444", "#d44", "#3a3", "#ca2", "#47d", "#b4b", "#3aa", "#ddd")  # as ANSI numbers them


def prepare() -> None:
    """For a render process, where nobody watches: no `render` needs to wait."""
    time.sleep = _nothing
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ["PYGLET_HEADLESS"] = "True"  # with which gym 0.21 draws
    wrapt.register_post_import_hook(_prepare_pygame, "pygame")
    wrapt.register_post_import_hook(_prepare_pyplot, "matplotlib.pyplot")


def _nothing(*_args: Any, **_kwargs: Any) -> Any:
    return 0


def _prepare_pygame(pygame: Any) -> None:
    names = "tick", "tick_busy_loop", "get_time", "get_rawtime", "get_fps"
    pygame.time.Clock = type("Clock", (), dict.fromkeys(names, _nothing))
    pygame.time.wait = pygame.time.delay = _nothing
    pygame.init()  # which the env's `__init__` may have done


def _prepare_pyplot(pyplot: ModuleType) -> None:
    def show(*_args: Any, block: bool | None = None) -> None:
        Pictures.shown = _pixels(pyplot.gcf())  # now, as the env may close it next
        Pictures.would_block = not pyplot.isinteractive() if block is None else block

    vars(pyplot).update(show=show, pause=lambda _seconds: show(block=False))


class Pictures:
    """Call it for the env's picture as it is now, or None. It keeps the first mode that works."""

    shown: Any = None  # by pyplot, during this `render`
    would_block = False

    def __init__(self, api: Api, env: Any) -> None:
        self._api, self._env = api, env
        self._modes: list[str] = []

    def __call__(self) -> Any:
        errors = []
        for mode in self._modes or self._api.render_modes(self._env):
            try:
                picture = self._picture(mode)
            except Exception as error:
                errors.append(error)
                continue
            if picture is not None:
                self._modes = [mode]
                return picture
        if errors:
            raise errors[0]
        return None

    def _picture(self, mode: str) -> Any:
        Pictures.shown, Pictures.would_block = None, False
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            given = self._api.render(self._env, mode)
        if isinstance(given, io.StringIO):
            given = given.getvalue()
        if hasattr(given, "savefig"):
            return _pixels(given)
        if isinstance(given, str):
            return _text(given)
        if np.ndim(given) >= 2 or isinstance(given, Image.Image):
            return given
        drawn = [each for each in (self._window(), self._figure()) if each is not None]
        return drawn[0] if drawn else _text(printed.getvalue())

    def _window(self) -> Any:
        pygame = sys.modules.get("pygame")
        if pygame is None or (surface := pygame.display.get_surface()) is None:
            return None
        pixels = pygame.surfarray.array3d(surface).swapaxes(0, 1)
        return pixels if self._modes or pixels.any() else None  # another mode may draw in it

    def _figure(self) -> Any:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or not pyplot.get_fignums():
            return Pictures.shown
        current = pyplot.gcf()
        pixels = _pixels(current) if Pictures.shown is None else Pictures.shown
        # A person would have closed its window, and an env may make a new one for each frame.
        artists = (each for each in vars(self._env).values() if hasattr(type(each), "draw"))
        kept = [getattr(each, "figure", None) for each in artists]
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            if figure not in kept and (figure is not current or Pictures.would_block):
                pyplot.close(figure)
        if pyplot.fignum_exists(current.number):
            pyplot.figure(current)
        return pixels


def _pixels(figure: Any) -> Any:
    figure.savefig(file := io.BytesIO(), format="png", dpi=figure.dpi)
    return np.asarray(Image.open(file).convert("RGB"))


def _text(text: str) -> Any:
    """In a grid, as a terminal would show it, and as large as fits."""
    cells: list[Any] = []
    row, column, ink, paper = 0, 0, "#eee", ""
    parts = [*_ESCAPE.split(text.expandtabs().strip("\n")), "", ""]
    for plain, codes, command in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        for character in plain:
            row, column = (row + 1, 0) if character == "\n" else (row, column + 1)
            if character.isprintable():
                cells.append((row, column - 1, character, ink, paper))
        for code in (int(each or 0) for each in re.split(r"\D", codes) if command == "m"):
            ink, paper = ("#eee", "") if code == 0 else (ink, paper)
            ink = _COLOURS[code % 10] if code in (*range(30, 38), *range(90, 98)) else ink
            paper = _COLOURS[code % 10] if code in (*range(40, 48), *range(100, 108)) else paper
    if not text.strip() or not cells:
        return None
    rows, columns = (max(cell[axis] for cell in cells) + 3 for axis in (0, 1))
    height = max(4, min(40, _TEXT_SIZE[1] // rows, _TEXT_SIZE[0] * 2 // columns)) // 2 * 2
    draw = ImageDraw.Draw(image := Image.new("RGB", _TEXT_SIZE, "#111"))
    for row, column, character, ink, paper in cells:
        x, y = (column + 1) * height // 2, (row + 1) * height
        if paper:
            draw.rectangle((x, y, x + height // 2, y + height), paper)
        draw.text((x + height / 4, y + height / 2), character, ink, _font(height * 0.82), "mm")
    return np.asarray(image)


@functools.cache
def _font(size: float) -> Any:
    for name in ("DejaVuSansMono.ttf", "Menlo.ttc", "consola.ttf"):
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
