"""Gets a picture out of an env's `render`: its image, window, figure or text."""

import contextlib
import functools
import inspect
import io
import os
import re
import sys
import time
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import wrapt
from PIL import Image, ImageDraw, ImageFont

from ..apis.generic import Api
from ..capture.state import scenery

_TEXT_SIZE = 640, 400
_INK = "#eee"
_ESCAPE = re.compile(r"\x1b\[([\d;?]*)([A-Za-z])")
_COLOURS = ("#444", "#d44", "#3a3", "#ca2", "#47d", "#b4b", "#3aa", "#ddd")  # as ANSI numbers them
_OPENCV_WINDOWS = (
    *("namedWindow", "moveWindow", "resizeWindow", "destroyWindow", "destroyAllWindows"),
    *("setWindowTitle", "setWindowProperty", "setMouseCallback", "startWindowThread"),
)


def prepare() -> None:
    """For a render process, where nobody watches: no `render` needs to wait."""
    time.sleep = _nothing
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ["PYGLET_HEADLESS"] = "True"  # with which gym 0.21 draws
    wrapt.register_post_import_hook(_prepare_pygame, "pygame")
    wrapt.register_post_import_hook(_prepare_pyplot, "matplotlib.pyplot")
    wrapt.register_post_import_hook(_prepare_opencv, "cv2")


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


def _prepare_opencv(cv2: Any) -> None:
    def show(_window: str, image: Any) -> None:
        pixels = np.array(image)
        if pixels.dtype == np.uint16:
            pixels = (pixels >> 8).astype(np.uint8)
        elif pixels.dtype.kind == "f":
            pixels = (pixels.clip(0, 1) * 255).astype(np.uint8)
        if pixels.ndim == 2:
            pixels = pixels[..., np.newaxis]
        Pictures.shown = pixels[..., [0, 0, 0] if pixels.shape[2] == 1 else [2, 1, 0]]

    cv2.imshow = show
    cv2.waitKey = cv2.waitKeyEx = cv2.pollKey = lambda *_args, **_kwargs: -1  # no key is pressed
    cv2.getWindowProperty = lambda *_args: 1.0  # it is open
    for name in _OPENCV_WINDOWS:
        setattr(cv2, name, _nothing)


class Pictures:
    """Call it for the env's picture as it is now, or None. It keeps the first mode that works."""

    shown: Any = None  # by pyplot or OpenCV, during this `render`
    would_block = False

    def __init__(self, api: Api, env: Any) -> None:
        self._api = api
        self._env = env
        self._modes: list[str] = []

    def __call__(self) -> Any:
        errors = []
        for mode in self._modes or self._all_modes():
            try:
                picture = self._picture(mode)
            except Exception as error:
                errors.append(error)
                continue
            if picture is not None:
                self._modes = [mode]
                return picture
        window = _window()
        if window is not None and window.any() and not errors:
            return window  # a mode may have drawn just what it held before
        if errors:
            raise errors[0]
        return None

    def _all_modes(self) -> list[str]:
        """The usual ones, and those that the env has made up."""
        best, *others = self._api.render_modes(self._env)
        metadata = getattr(self._env, "metadata", None) or {}
        declared = metadata.get("render_modes") or metadata.get("render.modes") or ()
        parameter = inspect.signature(self._env.render).parameters.get("mode")
        default = parameter.default if parameter else None
        own = [mode for mode in (default, *declared) if isinstance(mode, str)]
        made_up = [mode for mode in own if mode not in others and not mode.endswith("_list")]
        # A mode that the env does not know may print a complaint, which would pass for its picture.
        modes = [best, *made_up] if best in own or not made_up else [*made_up, best]
        return list(dict.fromkeys([*modes, *others]))

    def _picture(self, mode: str) -> Any:
        Pictures.shown = None
        Pictures.would_block = False
        before: Any = None if self._modes else _window()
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
        window = _window()
        figure = self._figure()
        has_window = window is not None and bool(self._modes or window.any())
        if has_window and not np.array_equal(window, before):  # else another mode may draw in it
            return window
        if figure is not None or has_window:
            return figure
        return _text(printed.getvalue())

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


def _window() -> Any:
    surface = scenery.window()
    if surface is None:
        return None
    return sys.modules["pygame"].surfarray.array3d(surface).swapaxes(0, 1)


def _pixels(figure: Any) -> Any:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=figure.dpi)
    return np.asarray(Image.open(file).convert("RGB"))


class _Cell(NamedTuple):
    row: int
    column: int
    character: str
    ink: str
    paper: str  # empty for the terminal's own


def _cells_of(text: str) -> list[_Cell]:
    cells = []
    row = 0
    column = 0
    ink = _INK
    paper = ""
    parts = [*_ESCAPE.split(text.expandtabs().strip("\n")), "", ""]
    for plain, codes, command in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        for character in plain:
            if character.isprintable():
                cells.append(_Cell(row, column, character, ink, paper))
            column += 1
            if character == "\n":
                row += 1
                column = 0
        if command != "m":  # which sets the colours
            continue
        for code in (int(each or 0) for each in re.split(r"\D", codes)):
            if code == 0:
                ink = _INK
                paper = ""
            elif 30 <= code < 38 or 90 <= code < 98:
                ink = _COLOURS[code % 10]
            elif 40 <= code < 48 or 100 <= code < 108:
                paper = _COLOURS[code % 10]
    return cells


def _text(text: str) -> Any:
    """In a grid, as a terminal would show it, and as large as fits."""
    cells = _cells_of(text)
    if not text.strip() or not cells:
        return None
    rows = max(cell.row for cell in cells) + 3
    columns = max(cell.column for cell in cells) + 3
    image = Image.new("RGB", _TEXT_SIZE, "#111")
    height = max(4, min(40, image.height // rows, image.width * 2 // columns)) // 2 * 2
    draw = ImageDraw.Draw(image)
    for cell in cells:
        x = (cell.column + 1) * height // 2
        y = (cell.row + 1) * height
        if cell.paper:
            draw.rectangle((x, y, x + height // 2, y + height), cell.paper)
        centre = x + height / 4, y + height / 2
        draw.text(centre, cell.character, cell.ink, _font(height * 0.82), "mm")
    return np.asarray(image)


@functools.cache
def _font(size: float) -> Any:
    for name in ("DejaVuSansMono.ttf", "Menlo.ttc", "consola.ttf"):
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
