"""The strip under the picture: the reward over the episode, and a cursor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

HEIGHT = 64
MIN_WIDTH = 320  # a narrower picture is enlarged, so that the text fits
_MARGIN, _TOP, _BOTTOM, _FONT_SIZE = 6, 24, HEIGHT - 6, 14
_PAPER, _AXIS, _AHEAD = (26, 28, 33), (60, 64, 72), (110, 116, 128)
_PLAYED, _INK = (255, 190, 40), (240, 240, 240)


class Strip:
    def __init__(self, rewards: Sequence[float], width: int) -> None:
        self._rewards = np.array(rewards or [0.0])
        self._returns = np.cumsum([0.0, *self._rewards])
        self._width = width
        self._font = ImageFont.load_default(_FONT_SIZE)
        self._ahead, self._played = self._plot(_AHEAD), self._plot(_PLAYED)

    def at(self, step: int) -> NDArray[np.uint8]:
        """The strip once `step` steps have been taken."""
        x = _MARGIN + round(step / len(self._rewards) * (self._width - 2 * _MARGIN - 1))
        image = self._ahead.copy()
        image.paste(self._played.crop((0, 0, x, HEIGHT)))
        draw = ImageDraw.Draw(image)
        draw.line((x, _TOP - 2, x, _BOTTOM + 2), _INK, 2)
        texts = [f"step {step}", "", f"return {self._returns[step]:.5g}"]
        if step:
            texts[1] = f"reward {self._rewards[step - 1]:.3g}"
        for place, text in enumerate(texts):
            draw.text((_MARGIN + place * (MIN_WIDTH // 3), 3), text, _INK, self._font)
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
        draw.line((_MARGIN, y(0), self._width - _MARGIN, y(0)), _AXIS)
        points = [(_MARGIN + x, y(value)) for x in range(columns) for value in (lows[x], highs[x])]
        draw.line(points, colour, 2)
        return image


def enlarged(picture: Any) -> NDArray[np.uint8]:
    image = Image.fromarray(np.asarray(picture)).convert("RGB")
    times = -(-MIN_WIDTH // image.width)
    size = (image.width * times, image.height * times)
    return np.asarray(image.resize(size, Image.Resampling.NEAREST))
