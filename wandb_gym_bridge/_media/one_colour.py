"""Finds a video whose pixels are all the same. It does not import numpy."""

import sys
from typing import Any


class OneColour:
    """In any other video, it reads one or two frames."""

    def __init__(self) -> None:
        self.frames = 0  # that were read
        self.has_picture = False
        self._pixel: Any = None

    def add(self, frame: Any) -> None:
        numpy = sys.modules.get("numpy")
        if not self.has_picture and numpy and isinstance(frame, numpy.ndarray) and frame.ndim > 1:
            self._pixel = self._pixel if self.frames else frame[:1, :1].copy()
            is_alike = frame.shape[2:] == self._pixel.shape[2:]
            self.has_picture = not is_alike or bool((frame != self._pixel).any())
            self.frames += 1
