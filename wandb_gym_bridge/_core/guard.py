"""Keeps our errors out of the training script, and says each problem once."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import logging
import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from . import process_state

PREFIX = "wandb_gym_bridge: "
_TRACE_IT = 'For the traceback, begin the script with logging.basicConfig(level="DEBUG").'
_MOVE = "or use another: WANDB_DIR says where wandb and the bridge write."
_DISK_CURES = {  # by the system's words, as ffmpeg and other processes give only text
    "No space left": f"The disk is full. Free some space, {_MOVE}",
    "quota exceeded": f"The disk is full. Free some space, {_MOVE}",
    "Read-only file system": f"The disk is read-only. Make it writable, {_MOVE}",
}

logger = logging.getLogger("wandb_gym_bridge")


class _Message(NamedTuple):
    text: str
    is_warning: bool


class Output:
    def __init__(self) -> None:
        self.waiting: deque[_Message] = deque()
        self.printers: set[object] = set()  # the delivery threads that will print them
        # In a worker: has the run's process speak instead, so that 16 workers give one warning.
        self.forward: Callable[[str, str], bool] = lambda _message, _topic: False


output = process_state.part(Output)
_warned = process_state.part(set[str], per_run=True)  # the topics that have had their warning


def say(message: str, *, warning: bool = False) -> None:
    """Never calls wandb, which prints under a lock that a finalizer's thread may be holding."""
    output().waiting.append(_Message(PREFIX + message, warning))
    if not output().printers:
        print_waiting(_print_plainly)


def print_waiting(write: Callable[[str, bool], None]) -> None:
    # A closed or broken stderr, or one that a signal interrupted, must not stop training.
    while output().waiting:
        with contextlib.suppress(IndexError, OSError, ValueError, RuntimeError, AttributeError):
            write(*output().waiting.popleft())


def remove_printer(printer: object) -> None:
    output().printers.discard(printer)
    print_waiting(_print_plainly)


def _print_plainly(message: str, warning: bool) -> None:
    if os.environ.get("WANDB_SILENT", "").lower() not in ("1", "true"):
        print(f"WARNING {message}" if warning else message, file=sys.stderr)


def warn(message: str, *, topic: str | None = None) -> None:
    """Warn once per run about `topic`, which by default is the message itself."""
    topic = topic or message
    if not output().forward(message, topic) and topic not in _warned():
        _warned().add(topic)
        say(message, warning=True)


def warn_of_fault(fault: str, cure: str, topic: str) -> None:
    """A disk that is full or read-only gets its own cure, and one warning for all it breaks."""
    for words, disk_cure in _DISK_CURES.items():
        if words in fault:
            warn(f"{fault} {disk_cure}", topic="disk")
            return
    warn(f"{fault} {cure}", topic=topic)


def is_ours(error: BaseException | None) -> bool:
    """False for what was sent into our code: Ctrl-C, a sweep's stop, a signal handler's error."""
    if not isinstance(error, Exception):
        return False
    if not error.args and (type(error) is Exception or type(error).__module__ == "__main__"):
        return False  # another thread can only send a class, as `wandb.agent` does
    return not _is_from_handler(error)


def is_raised_here(error: BaseException) -> bool:
    """For the user's code that we call. That may also exit, or raise a bare class of its own."""
    is_a_sweeps_stop = type(error) is Exception and not error.args
    return not (is_a_sweeps_stop or _is_from_handler(error))


def _is_from_handler(error: BaseException) -> bool:
    return _any_handler([frame for frame, _ in traceback.walk_tb(error.__traceback__)])


def _any_handler(frames: Sequence[FrameType]) -> bool:
    """Whether one of `frames`, outermost first, is running or ran as a signal's handler."""
    codes = _handlers_code()
    if any(frame.f_code in codes for frame in frames):
        return True
    # One that has replaced itself is still known by its argument: the frame that it interrupted.
    return any(
        argument is outer
        for outer, inner in itertools.pairwise(frames)
        for argument in _arguments(inner)
    )


def _handlers_code() -> list[CodeType | None]:
    codes = []
    for handler in map(signal.getsignal, signal.valid_signals()):
        if callable(handler):
            function = getattr(handler, "func", handler)  # of a partial
            of_its_class = getattr(type(function).__call__, "__code__", None)
            codes.append(getattr(function, "__code__", of_its_class))
    return codes


def is_in_handler() -> bool:
    innermost_first = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    return _any_handler(innermost_first[::-1])


def _arguments(frame: FrameType) -> list[object]:
    """The values of its named parameters, and of `*args`."""
    parameters = inspect.getargs(frame.f_code)
    if not (parameters.args or parameters.varargs):
        return []
    values = frame.f_locals
    arguments: list[object] = [values.get(name) for name in parameters.args]
    rest = values.get(parameters.varargs) if parameters.varargs else None
    if isinstance(rest, tuple):
        arguments += rest
    return arguments


class retried_later:
    """For work that is repeated until it succeeds, so that a failure needs no warning."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return is_ours(error)


class guarded:
    """A block of our own code: its errors become one warning, and set `failed`.

    The script's code, and the function that a patch wraps, never run inside one.
    """

    def __init__(self, action: str, subject: str = "", cure: str = "") -> None:
        self._action = action
        self._subject = subject
        self._cure = cure
        self.failed = False

    def __enter__(self) -> guarded:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if error is None or not is_ours(error):
            return False
        self.failed = True
        logger.debug("Could not %s", self._action, exc_info=error)
        what = f"{self._action} {self._subject}".strip()
        name = type(error).__name__
        own_cure = getattr(type(error), "CURE", "")  # of one cause, which breaks many actions
        cure = f"{self._cure} {own_cure}".strip() or _TRACE_IT
        topic = own_cure or f"{self._action} {name}"
        warn_of_fault(f"Could not {what} ({name}: {error}).", cure, topic)
        return True
