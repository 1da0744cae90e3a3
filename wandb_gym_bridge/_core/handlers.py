"""Recognizes the frames of a signal's handler."""

import inspect
import itertools
import signal
from collections.abc import Sequence
from types import FrameType


def any_handler(frames: Sequence[FrameType]) -> bool:
    """Whether one of `frames`, outermost first, is running or ran as a signal's handler."""
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    functions = [getattr(handler, "func", handler) for handler in handlers if callable(handler)]
    codes = [getattr(f, "__code__", getattr(type(f).__call__, "__code__", None)) for f in functions]
    # One that has replaced itself is still known by its argument: the frame that it interrupted.
    return any(frame.f_code in codes for frame in frames) or any(
        argument is outer
        for outer, inner in itertools.pairwise(frames)
        for argument in _arguments(inner)
    )


def is_in_handler() -> bool:
    frames, frame = [], inspect.currentframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return any_handler(frames[::-1])


def _arguments(frame: FrameType) -> list[object]:
    names, rest, _ = inspect.getargs(frame.f_code)
    values = frame.f_locals if names or rest else {}
    extra = values.get(rest or "")
    return [*map(values.get, names), *(extra if isinstance(extra, tuple) else ())]
