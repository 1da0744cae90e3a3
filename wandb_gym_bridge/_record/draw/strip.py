"""The strip under the picture: what the video shows, then the reward, its terms and a cursor."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..._core import phrases
from ..._media.sizes import MIN_WIDTH
from ..episodes import labels
from ..episodes.step_arrays import Column, StepArrays
from ..traces.trace import Trace

Colour = tuple[int, int, int]

_MAX_WIDTH = 1024
# In pixels.
_TITLE_LINE = 20
_TEXT_LINE = 16
_PLOT = 44
_TERMS_PLOT = 64
_MARGIN = 6
_LEGEND_WIDTH = 230

_PAPER = (26, 28, 33)
_AXIS = (60, 64, 72)
_AHEAD = (110, 116, 128)
_PLAYED = (255, 190, 40)
_INK = (240, 240, 240)
_FAINT = (170, 175, 185)
_TERM_COLOURS = ((90, 180, 255), (255, 120, 110), (110, 215, 130), (205, 150, 255), (90, 220, 215))


class _Curve(NamedTuple):
    name: str
    values: Column  # for each step of the trace
    colour: Colour


class Strip:
    def __init__(self, trace: Trace, title: list[str], width: int) -> None:
        self._has_rewards = trace.episode is not None
        self._first_step = trace.first_step
        self._rewards = np.array(trace.rewards or [0.0])
        self._returns = np.cumsum([trace.earlier_return, *self._rewards])
        self._terms = _term_curves(trace)
        # It is scaled to fit a large or a small picture, so that its text keeps in proportion.
        self._width = min(max(width, MIN_WIDTH), _MAX_WIDTH)
        self._scale = width / self._width
        self._font = ImageFont.load_default(13)
        self._title = self._write(title)
        self._ahead = self._plot([_Curve("reward", self._rewards, _AHEAD)], _PLOT)
        self._played = self._plot([_Curve("reward", self._rewards, _PLAYED)], _PLOT)
        self._terms_plot = self._plot(self._terms, _TERMS_PLOT) if self._terms else None

    def at(self, index: int) -> NDArray[np.uint8]:
        """The strip for the trace's state of that index."""
        parts = [self._title]
        if self._has_rewards:
            parts += [self._reward_text(index), self._reward_plot(index)]
        if self._terms_plot:
            parts += [self._legend(index), self._with_cursor(self._terms_plot.copy(), index)]
        image = Image.fromarray(np.vstack([np.asarray(part) for part in parts]))
        size = round(image.width * self._scale), round(image.height * self._scale)
        return np.asarray(image.resize(size, Image.Resampling.LANCZOS))

    def _paper(self, height: int) -> Image.Image:
        return Image.new("RGB", (self._width, height), _PAPER)

    def _write(self, title: list[str]) -> Image.Image:
        lines = [line for text in title for line in textwrap.wrap(text, self._width // 8)]
        rows = max(len(lines), 3) if self._has_rewards else len(lines)
        image = self._paper(_TITLE_LINE * rows + 4)
        draw = ImageDraw.Draw(image)
        for number, text in enumerate(lines):
            draw.text((_MARGIN, 3 + number * _TITLE_LINE), text, _INK, ImageFont.load_default(16))
        return image

    def _reward_text(self, index: int) -> Image.Image:
        texts = [
            f"step {self._first_step + index}",
            f"reward {phrases.number(self._rewards[index - 1], 3)}" if index else "",
            f"so far {phrases.number(self._returns[index], 5)}",
        ]
        image = self._paper(_TEXT_LINE)
        draw = ImageDraw.Draw(image)
        for place, text in enumerate(texts):
            draw.text((_MARGIN + place * (MIN_WIDTH // 3), 0), text, _FAINT, self._font)
        return image

    def _reward_plot(self, index: int) -> Image.Image:
        image = self._ahead.copy()
        image.paste(self._played.crop((0, 0, self._x(index), image.height)))
        return self._with_cursor(image, index)

    def _legend(self, index: int) -> Image.Image:
        columns = self._width // _LEGEND_WIDTH
        image = self._paper(_TEXT_LINE * math.ceil(len(self._terms) / columns))
        draw = ImageDraw.Draw(image)
        for number, term in enumerate(self._terms):
            row, column = divmod(number, columns)
            value = term.values[index - 1] if index else math.nan
            text = term.name if math.isnan(value) else f"{term.name} {phrases.number(value, 3)}"
            place = _MARGIN + column * (self._width // columns), row * _TEXT_LINE
            draw.text(place, text, term.colour, self._font)
        return image

    def _x(self, index: int) -> int:
        return _MARGIN + round(index / len(self._rewards) * (self._width - 2 * _MARGIN - 1))

    def _with_cursor(self, plot: Image.Image, index: int) -> Image.Image:
        x = self._x(index)
        ImageDraw.Draw(plot).line((x, _MARGIN - 2, x, plot.height - _MARGIN + 2), _INK, 2)
        return plot

    def _plot(self, curves: list[_Curve], height: int) -> Image.Image:
        """On one scale, which holds 0."""
        values = np.nan_to_num([curve.values for curve in curves])
        least = min(values.min(), 0)
        span = (max(values.max(), 0) - least) or 1

        def y(value: float) -> int:
            return height - _MARGIN - round(float((value - least) / span) * (height - 2 * _MARGIN))

        image = self._paper(height)
        draw = ImageDraw.Draw(image)
        draw.line((_MARGIN, y(0), self._width - _MARGIN, y(0)), _AXIS)
        # Each column spans the least to the most of its steps, so no lone reward is lost.
        columns = self._width - 2 * _MARGIN
        firsts = np.arange(columns) * len(self._rewards) // columns
        for curve in sorted(curves, key=lambda each: np.nan_to_num(np.abs(each.values)).sum()):
            lows = np.fmin.reduceat(curve.values, firsts)
            highs = np.fmax.reduceat(curve.values, firsts)
            known = np.flatnonzero(~np.isnan(lows)).tolist()
            points = [(_MARGIN + x, y(value)) for x in known for value in (lows[x], highs[x])]
            draw.line(points, curve.colour, 2)
        return image


def _term_curves(trace: Trace) -> list[_Curve]:
    """The largest, and the sum of the rest. They are NaN at a step that is no longer kept."""
    if not (trace.terms and trace.step_data and trace.rewards):
        return []
    arrays = StepArrays.unpacked(trace.step_data)
    rows = np.arange(len(trace.rewards)) + trace.first_step - arrays.first_step
    is_kept = (rows >= 0) & (rows < len(arrays.rewards))
    shown = labels.by_size(trace.terms)
    if len(shown) > len(_TERM_COLOURS):
        del shown[len(_TERM_COLOURS) - 1 :]
    # In the env's own order, so that a term has one colour from video to video.
    columns = [(labels.shortened(n), values) for n, values in arrays.terms.items() if n in shown]
    rest = [values for name, values in arrays.terms.items() if name not in shown]
    if rest:
        columns.append((f"{len(rest)} more", np.sum(rest, axis=0)))
    return [
        _Curve(name, np.where(is_kept, values.take(rows, mode="clip"), np.nan), colour)
        for (name, values), colour in zip(columns, _TERM_COLOURS, strict=False)
    ]
