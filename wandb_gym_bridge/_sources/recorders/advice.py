"""What a recorder's frames and class show to be wrong."""

import inspect
import os
import sys
from typing import Any

from ..._core import settings
from ..._core.guard import warn
from ..._media.one_colour import OneColour
from ..._transport import status
from . import adapters

HINT_BYTES = 500_000_000
_LIBRARIES = ("gym.", "gymnasium.", "stable_baselines3.", "pettingzoo.")


def check_colour(path: str, colour: OneColour) -> None:
    if colour.frames > 1 and not colour.has_picture:
        cure = "Check what render() returns."
        if "mujoco" in sys.modules:
            cure += " With MuJoCo, close no other env in this process while one records."
        if "highway_env" in sys.modules and os.environ.get("SDL_VIDEODRIVER") == "dummy":
            cure += " highway-env draws nothing under SDL_VIDEODRIVER=dummy: use offscreen."
        warn(
            f"{path} is one colour throughout, and is uploaded as it is. {cure}", topic="one colour"
        )


def may_stream(cls: type) -> bool:
    own = [each for each in cls.__mro__ if not each.__module__.startswith(_LIBRARIES)]
    if "recorded_frames" not in adapters.names_used(own):
        return True
    settings.hint(
        f"{cls.__name__} uses recorded_frames, so its clips are not streamed. "
        "To stream them, change the frames in the env's render() instead.",
        topic="not streamed",
    )
    return False


def check_memory(path: str, frames: list[Any]) -> None:
    is_large = len(frames) * getattr(frames[-1], "nbytes", 0) > HINT_BYTES
    if is_large and not settings.is_on("stream"):
        settings.hint(
            f"The recording of {path} holds over {HINT_BYTES // 10**6} MB of frames. "
            "wandb_gym_bridge.configure(stream=True) encodes them as they come.",
            topic="memory",
        )


def check_frames(path: str, frames: list[Any]) -> None:
    """For frames that moviepy is about to write, and would take for bytes in RGB."""
    import numpy as np

    from ..._media.frames import is_channel_first

    ends = [frame for frame in (frames[0], frames[-1]) if isinstance(frame, np.ndarray)]
    if ends and is_channel_first(ends[0].shape):
        fault, cure = "their channels first, so the video is a strip", "frame.transpose(1, 2, 0)"
    elif ends and ends[0].dtype.kind == "f" and 0 < max(frame.max() for frame in ends) <= 1:
        fault, cure = "floats from 0 to 1, so the video is black", '(frame * 255).astype("uint8")'
    else:
        return
    message = f"The frames of {path} have {fault}. Have render() return {cure}."
    warn(message, topic="frame format")


def note_no_image(adapter: adapters.Adapter, writer: Any) -> None:
    """A recorder stops, with no frames, when `render` gives it no array. Find what it gave."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == adapter.capture and "frame" in frame.f_locals):
        frame = frame.f_back
    if frame or vars(writer).get("broken"):
        image = frame.f_locals["frame"] if frame else None
        status.note(status.Fact.NO_IMAGE, "None" if image is None else type(image).__name__)
