"""Hints on a recorder's memory and its moviepy, and on why it has no frames."""

import inspect
from types import FrameType, ModuleType
from typing import Any

from ..._core import settings
from ..._core.guard import warn
from ..._transport import status
from .adapters import Adapter
from .names import names_used

HINT_BYTES = 500_000_000
_LIBRARIES = ("gym.", "gymnasium.", "stable_baselines3.", "pettingzoo.")


def may_stream(cls: type) -> bool:
    own = [each for each in cls.__mro__ if not each.__module__.startswith(_LIBRARIES)]
    if "recorded_frames" not in names_used(own):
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


def check_moviepy(moviepy: ModuleType) -> None:
    """On Python 3.15, an install that allows only wheels gets one from before 1.0."""
    version = getattr(moviepy, "__version__", "")
    if version.startswith("0."):
        warn(
            f"moviepy {version} is too old for the recorders, which will raise when they save. "
            "Run `pip install moviepy==1.0.3`, which needs no compiler. Or, for all but "
            "save_video, call wandb_gym_bridge.configure(stream=True)."
        )


def note_no_image(adapter: Adapter, writer: Any) -> None:
    """A recorder stops, with no frames, when `render` gives it no array. Find what it gave."""
    capture = _running_capture(adapter)
    if capture or vars(writer).get("broken"):
        image = capture.f_locals["frame"] if capture else None
        status.note(status.Fact.NO_IMAGE, "None" if image is None else type(image).__name__)


def _running_capture(adapter: Adapter) -> FrameType | None:
    """The call of the recorder's capture method that is stopping it, if there is one."""
    caller = inspect.currentframe()
    while caller:
        if caller.f_code.co_name == adapter.capture and "frame" in caller.f_locals:
            return caller
        caller = caller.f_back
    return None
