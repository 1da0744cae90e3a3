"""Finds frames of whole numbers that are too small to be seen. It does not import numpy."""

from typing import Any

from .arrays import is_array

_VISIBLE = 8  # of 255


class Darkness:
    """In any other video, it reads one frame."""

    def __init__(self) -> None:
        self.brightest = 0

    def add(self, frame: Any) -> None:
        if self.brightest < _VISIBLE and is_array(frame) and frame.dtype.kind in "iu":
            is_rgba = frame.ndim == 3 and frame.shape[2] == 4
            colours = frame[:, :, :3] if is_rgba else frame
            self.brightest = max(self.brightest, int(colours.max(initial=0)))

    @property
    def hides_picture(self) -> bool:
        return 0 < self.brightest < _VISIBLE

    @property
    def fault(self) -> str:
        return f"no value over {self.brightest}, where white is 255, so the video is black"

    @property
    def cure(self) -> str:
        """An expression for a frame that can be seen."""
        return f'frame.astype("uint8") * {255 // self.brightest}'
