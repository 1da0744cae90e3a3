"""Keeps our errors out of the training script, and says each problem once."""

from __future__ import annotations

import contextlib
import logging
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from . import process_state
from .handlers import any_handler

PREFIX = "wandb_gym_bridge: "
_REPORT_IT = "Run `wandb-gym-bridge doctor` to check the installation."
_MAKE_ROOM = "The disk is full. Free some space, or point WANDB_DIR at another disk."

logger = logging.getLogger("wandb_gym_bridge")


class Warnings:
    def __init__(self) -> None:
        self.said: set[str] = set()
        # In a worker: has the run's process speak instead, so that 16 workers give one warning.
        self.forward: Callable[[str, str], bool] = lambda _message, _topic: False


def say(message: str, *, warning: bool = False) -> None:
    """Print through wandb, which honours its own `silent` setting, if it is loaded."""
    # A closed or broken stderr, or one that a signal interrupted, must not stop training.
    with contextlib.suppress(OSError, ValueError, RuntimeError, AttributeError):
        term = getattr(sys.modules.get("wandb"), "termwarn" if warning else "termlog", None)
        if term:
            term(PREFIX + message)
        else:
            print("WARNING " * warning + PREFIX + message, file=sys.stderr)


def warn(message: str, *, topic: str | None = None) -> None:
    """Warn once per run about `topic`, which by default is the message itself."""
    topic, warnings = topic or message, process_state.of(Warnings)
    if not warnings.forward(message, topic) and topic not in warnings.said:
        warnings.said.add(topic)
        say(message, warning=True)


def is_ours(error: BaseException | None) -> bool:
    """False for what was sent into our code: Ctrl-C, a sweep's stop, a signal handler's error."""
    if not isinstance(error, Exception):
        return False
    if not error.args and (type(error) is Exception or type(error).__module__ == "__main__"):
        return False  # another thread can only send a class, as `wandb.agent` does
    return not any_handler([frame for frame, _ in traceback.walk_tb(error.__traceback__)])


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

    def __init__(self, action: str, subject: str = "", cure: str = _REPORT_IT) -> None:
        self._action, self._subject, self._cure = action, subject, cure
        self.failed = False

    def __enter__(self) -> guarded:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        _traceback: TracebackType | None,
    ) -> bool:
        if error is None or not is_ours(error):
            return False
        self.failed = True
        logger.debug("Could not %s", self._action, exc_info=error)
        what = f"{self._action} {self._subject}".strip()
        name = type(error).__name__
        topic = getattr(type(error), "TOPIC", f"{self._action} {name}")  # one cause, many actions
        is_full = any(words in str(error) for words in ("No space left", "quota exceeded"))
        cure = _MAKE_ROOM if is_full else self._cure
        warn(f"Could not {what} ({name}: {error}). {cure}", topic=topic)
        return True
