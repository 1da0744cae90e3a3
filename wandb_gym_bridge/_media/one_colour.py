"""Finds a video whose pixels are all the same. It does not import numpy."""

from typing import Any

from .arrays import is_array


class OneColour:
    """In any other video, it reads one or two frames."""

    def __init__(self) -> None:
        self.frames = 0  # that were read
        self.has_picture = False
        self._pixel: Any = None

    def add(self, frame: Any) -> None:
        if self.has_picture or not is_array(frame) or frame.ndim < 2:
            return
        if not self.frames:
            self._pixel = frame[:1, :1].copy()
        is_alike = frame.shape[2:] == self._pixel.shape[2:]
        self.has_picture = not is_alike or bool((frame != self._pixel).any())
        self.frames += 1
