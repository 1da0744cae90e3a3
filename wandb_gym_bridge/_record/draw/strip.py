"""The strip under the picture: what the video shows, then the rewards and a cursor."""

import textwrap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..trace import Trace

MIN_WIDTH = 320  # a narrower picture is enlarged, so that the text fits
_MAX_WIDTH = 1024
_LINE, _PLOT = 20, 60
_MARGIN, _TOP, _BOTTOM = 6, 22, _PLOT - 6
_PAPER, _AXIS, _AHEAD = (26, 28, 33), (60, 64, 72), (110, 116, 128)
_PLAYED, _INK, _FAINT = (255, 190, 40), (240, 240, 240), (170, 175, 185)


class Strip:
    def __init__(self, trace: Trace, title: list[str], width: int) -> None:
        self._has_rewards = trace.episode is not None
        self._first_step = trace.first_step
        self._rewards = np.array(trace.rewards or [0.0]) + 0.0  # not -0
        self._returns = np.cumsum([trace.earlier_return, *self._rewards])
        # It is scaled to fit a large or a small picture, so that its text keeps in proportion.
        self._width = min(max(width, MIN_WIDTH), _MAX_WIDTH)
        self._scale = width / self._width
        self._font = ImageFont.load_default(13)
        self._title = self._write(title)
        self._ahead, self._played = self._plot(_AHEAD), self._plot(_PLAYED)

    def at(self, index: int) -> NDArray[np.uint8]:
        """The strip for the trace's state of that index."""
        rows = [self._title, self._cursor_at(index)] if self._has_rewards else [self._title]
        image = Image.fromarray(np.vstack(rows))
        size = round(image.width * self._scale), round(image.height * self._scale)
        return np.asarray(image.resize(size, Image.Resampling.LANCZOS))

    def _write(self, title: list[str]) -> NDArray[np.uint8]:
        lines = [line for text in title for line in textwrap.wrap(text, self._width // 8)]
        rows = max(len(lines), 3 * self._has_rewards)
        image = Image.new("RGB", (self._width, _LINE * rows + 4), _PAPER)
        draw = ImageDraw.Draw(image)
        for number, text in enumerate(lines):
            draw.text((_MARGIN, 3 + number * _LINE), text, _INK, ImageFont.load_default(16))
        return np.asarray(image)

    def _cursor_at(self, index: int) -> NDArray[np.uint8]:
        x = _MARGIN + round(index / len(self._rewards) * (self._width - 2 * _MARGIN - 1))
        image = self._ahead.copy()
        image.paste(self._played.crop((0, 0, x, _PLOT)))
        draw = ImageDraw.Draw(image)
        draw.line((x, _TOP - 2, x, _BOTTOM + 2), _INK, 2)
        texts = [f"step {self._first_step + index}", "", f"so far {self._returns[index]:.5g}"]
        if index:
            texts[1] = f"reward {self._rewards[index - 1]:.3g}"
        for place, text in enumerate(texts):
            draw.text((_MARGIN + place * (MIN_WIDTH // 3), 2), text, _FAINT, self._font)
        return np.asarray(image)

    def _plot(self, colour: tuple[int, int, int]) -> Image.Image:
        # Each column spans the least to the most of its steps, so no lone reward is lost.
        columns = self._width - 2 * _MARGIN
        firsts = np.arange(columns) * len(self._rewards) // columns
        lows = np.minimum.reduceat(self._rewards, firsts)
        highs = np.maximum.reduceat(self._rewards, firsts)
        least, most = min(lows.min(), 0), max(highs.max(), 0)

        def y(value: Any) -> int:
            return _BOTTOM - round(float((value - least) / (most - least or 1)) * (_BOTTOM - _TOP))

        image = Image.new("RGB", (self._width, _PLOT), _PAPER)
        draw = ImageDraw.Draw(image)
        draw.line((_MARGIN, y(0), self._width - _MARGIN, y(0)), _AXIS)
        points = [(_MARGIN + x, y(value)) for x in range(columns) for value in (lows[x], highs[x])]
        draw.line(points, colour, 2)
        return image


def resized(picture: NDArray[np.uint8], height: int | None) -> NDArray[np.uint8]:
    """To that height, or else to hold the strip. Pixels that are enlarged much stay sharp."""
    image = Image.fromarray(picture)
    times = height / image.height if height else -(-MIN_WIDTH // image.width)
    size = max(1, round(image.width * times)), round(image.height * times)
    how = Image.Resampling.NEAREST if times >= 2 else Image.Resampling.LANCZOS
    return np.asarray(image.resize(size, how))
