"""Draws the text that an env's `render` prints or returns."""

import contextlib
import functools
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_TEXT_SIZE = 640, 400
_INK = "#eee"
_ESCAPE = re.compile(r"\x1b\[([\d;?]*)([A-Za-z])")
_COLOURS = ("#444", "#d44", "#3a3", "#ca2", "#47d", "#b4b", "#3aa", "#ddd")  # as ANSI numbers them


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


def image_of(text: str) -> Any:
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
