"""The strip under the picture: what the video shows, then the rewards and a cursor."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..trace import Trace

MIN_WIDTH = 320  # a narrower picture is enlarged, so that the text fits
_LINE, _TITLE = 20, 64
HEIGHT = _TITLE + 60
_MARGIN, _TOP, _BOTTOM = 6, _TITLE + 22, HEIGHT - 6
_PAPER, _AXIS, _AHEAD = (26, 28, 33), (60, 64, 72), (110, 116, 128)
_PLAYED, _INK, _FAINT = (255, 190, 40), (240, 240, 240), (170, 175, 185)


class Strip:
    def __init__(self, trace: Trace, title: list[str], width: int) -> None:
        self._has_rewards = trace.episode is not None
        self._first_step = trace.first_step
        self._rewards = np.array(trace.rewards or [0.0]) + 0.0  # not -0
        self._returns = np.cumsum([trace.earlier_return, *self._rewards])
        self._title, self._width = title, width
        self._font = ImageFont.load_default(13)
        self._ahead, self._played = self._plot(_AHEAD), self._plot(_PLAYED)

    def at(self, index: int) -> NDArray[np.uint8]:
        """The strip for the trace's state of that index."""
        if not self._has_rewards:
            return np.asarray(self._ahead)[: _LINE * len(self._title) + 4]
        x = _MARGIN + round(index / len(self._rewards) * (self._width - 2 * _MARGIN - 1))
        image = self._ahead.copy()
        image.paste(self._played.crop((0, 0, x, HEIGHT)))
        draw = ImageDraw.Draw(image)
        draw.line((x, _TOP - 2, x, _BOTTOM + 2), _INK, 2)
        texts = [f"step {self._first_step + index}", "", f"so far {self._returns[index]:.5g}"]
        if index:
            texts[1] = f"reward {self._rewards[index - 1]:.3g}"
        for place, text in enumerate(texts):
            draw.text((_MARGIN + place * (MIN_WIDTH // 3), _TITLE + 2), text, _FAINT, self._font)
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

        image = Image.new("RGB", (self._width, HEIGHT), _PAPER)
        draw = ImageDraw.Draw(image)
        for number, text in enumerate(self._title):
            draw.text((_MARGIN, 3 + number * _LINE), text, _INK, ImageFont.load_default(16))
        draw.line((_MARGIN, y(0), self._width - _MARGIN, y(0)), _AXIS)
        points = [(_MARGIN + x, y(value)) for x in range(columns) for value in (lows[x], highs[x])]
        draw.line(points, colour, 2)
        return image


def enlarged(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    image = Image.fromarray(picture)
    times = -(-MIN_WIDTH // image.width)
    size = (image.width * times, image.height * times)
    return np.asarray(image.resize(size, Image.Resampling.NEAREST))
