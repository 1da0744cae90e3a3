"""Refuses a picture that lacks what the real `step` drew in a figure or in pygame's window."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..traces.trace import Trace, Undrawable
from .artists import Figures
from .references import References

_UNKNOWN = (1, 254, 3)  # the colour of the pixels that changed in the real window


class Scenery:
    """It also gives `references` the objects that the episode kept once."""

    def __init__(self, trace: Trace, references: References) -> None:
        self._name = trace.name
        self._figures = Figures()
        self._real_marks: set[Any] = set()
        self._window: Any = None
        self._changed: Any = None
        if "code" in trace.setup and trace.setup["held"]:
            held = references.load(trace.setup["held"])
            references.held = held["objects"]
            self._figures.add(*held["artists"])
            self._real_marks = held["marks"]
            if held["window"]:
                self._open_window(**held["window"])
                references.window = self._window

    def checked(self, draw: Callable[[], Any]) -> Any:
        """The picture, if `render` has painted over all that changed in the real window."""
        if self._changed is not None:
            pixels = importlib.import_module("pygame").surfarray.pixels3d(self._window)
            pixels[self._changed] = _UNKNOWN
            del pixels  # which locks the window
        picture = draw()
        self._figures.look()
        if self._changed is not None and np.ndim(picture) == 3:
            colours = np.asarray(picture)[..., :3]
            if colours.shape[-1] == 3 and (colours == _UNKNOWN).all(axis=-1).any():
                raise self._refusal("draws in pygame's window")
        return picture

    def check_figures(self) -> None:
        """Once all is drawn: `render` must have changed all that changed in the real figures."""
        for number, _attribute in sorted(self._real_marks - self._figures.marks):
            kind = type(self._figures.artists[number]).__name__
            raise self._refusal(f"changes a matplotlib {kind}")

    def _open_window(self, first: Any, changed: bytes) -> None:
        width, height = first.get_size()
        self._window = importlib.import_module("pygame").display.set_mode((width, height))
        self._window.blit(first, (0, 0))
        if changed:
            bits = np.unpackbits(np.frombuffer(changed, np.uint8), count=width * height)
            self._changed = bits.reshape(height, width).T.astype(bool)

    def _refusal(self, deed: str) -> Undrawable:
        return Undrawable(
            f"{self._name} has no video, as its step() or the script {deed}, and only render() "
            "runs again."
        )
