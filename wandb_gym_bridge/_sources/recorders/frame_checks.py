"""What a recorder's frames show to be wrong with its video."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from ..._core.guard import warn
from ..._media.arrays import is_array
from ..._media.darkness import Darkness
from ..._media.one_colour import OneColour


class PictureCheck:
    """Is given each frame of a clip, whoever encodes it, and warns if nothing can be seen."""

    def __init__(self) -> None:
        self._colour = OneColour()
        self._darkness = Darkness()

    @property
    def has_picture(self) -> bool:
        return self._colour.has_picture

    def add(self, frame: Any) -> None:
        self._colour.add(frame)
        self._darkness.add(frame)

    def warn_if_blank(self, path: str) -> None:
        if self._colour.frames > 1 and not self._colour.has_picture:
            _warn_of_one_colour(path)
        elif self._darkness.hides_picture:
            _warn_of_format(path, self._darkness.fault, self._darkness.cure)


def moviepy_refuses(frames: Sequence[Any]) -> bool:
    return is_array(frames[0]) and frames[0].ndim == 2


def are_one_array(frames: Sequence[Any]) -> bool:
    """As they are when they were collected from a `render` that paints one array in place."""
    if len(frames) < 2 or not all(map(is_array, frames)):
        return False
    return len({(frame.ctypes.data, frame.strides) for frame in frames}) == 1


def check_for_moviepy(path: str, frames: Sequence[Any]) -> None:
    """For frames that moviepy is about to write, and would take for bytes in RGB."""
    from ..._media.frames import is_channel_first

    if not all(map(is_array, frames)):
        return
    first = frames[0]
    if moviepy_refuses(frames):
        fault = "two dimensions, which the recorder cannot write"
        _warn_of_format(path, fault, "frame[:, :, None].repeat(3, axis=2)")
    elif is_channel_first(first.shape):
        fault = "their channels first, so the video is a strip"
        _warn_of_format(path, fault, "frame.transpose(1, 2, 0)")
    elif first.shape[2:] == (1,):
        fault = "one channel, so the video is scrambled"
        _warn_of_format(path, fault, "frame.repeat(3, axis=2)")
    elif first.dtype.kind in "fb" and _run_to_one(frames):
        values = "floats from 0 to 1" if first.dtype.kind == "f" else "only True and False"
        _warn_of_format(path, f"{values}, so the video is black", '(frame * 255).astype("uint8")')


def _run_to_one(frames: Sequence[Any]) -> bool:
    return all(frame.max() <= 1 for frame in frames) and any(frame.max() > 0 for frame in frames)


def _warn_of_format(path: str, fault: str, cure: str) -> None:
    warn(f"The frames of {path} have {fault}. Have render() return {cure}.", topic="frame format")


def _warn_of_one_colour(path: str) -> None:
    cure = "Check what render() returns."
    if "mujoco" in sys.modules:
        cure += " With MuJoCo, close no other env in this process while one records."
    if "highway_env" in sys.modules and os.environ.get("SDL_VIDEODRIVER") == "dummy":
        cure += " highway-env draws nothing under SDL_VIDEODRIVER=dummy: use offscreen."
    warn(f"{path} is one colour throughout, and is uploaded as it is. {cure}", topic="one colour")
