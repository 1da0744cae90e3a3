"""Keeps our errors out of the training script, and says each problem once."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Callable
from types import TracebackType

PREFIX = "wandb_gym_bridge: "
_REPORT_IT = "Run `wandb-gym-bridge doctor` to check the installation."

logger = logging.getLogger("wandb_gym_bridge")

_said: set[str] = set()
_forward: Callable[[str, str], None] | None = None


def say(message: str, *, warning: bool = False) -> None:
    """Print through wandb, which honours its own `silent` setting, if it is loaded."""
    with contextlib.suppress(Exception):  # a closed stderr must not stop training
        term = getattr(sys.modules.get("wandb"), "termwarn" if warning else "termlog", None)
        if term:
            term(PREFIX + message)
        else:
            print("WARNING " * warning + PREFIX + message, file=sys.stderr)


def warn(message: str, *, topic: str | None = None) -> None:
    """Warn once per run about `topic`, which by default is the message itself."""
    topic = topic or message
    if topic in _said:
        return
    _said.add(topic)
    if _forward:
        with contextlib.suppress(Exception):
            return _forward(message, topic)
    say(message, warning=True)


def forget_warnings() -> None:
    _said.clear()


def forward_warnings(forward: Callable[[str, str], None] | None) -> None:
    """Let the parent speak for this worker, so that 16 workers give one warning."""
    global _forward
    _forward = forward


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
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        self.failed = True
        logger.debug("Could not %s", self._action, exc_info=error)
        what = f"{self._action} {self._subject}".strip()
        name = type(error).__name__
        warn(f"Could not {what} ({name}: {error}). {self._cure}", topic=f"{self._action} {name}")
        return True
