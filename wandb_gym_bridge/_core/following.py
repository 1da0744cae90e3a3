"""What `record` is told about envs. It is kept here, as `_record` may not be loaded yet."""

import contextlib
import threading
import weakref
from collections.abc import Iterator

from . import process_state

# Set on such a class once `record` is on, so that cloudpickle takes it to workers with the class.
MARK = "__is_followed__"

named_classes = process_state.part(weakref.WeakSet[type])  # of the envs given to `follow`


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.is_paused = False
        # The followed env whose `reset`, `step` or `render` is running. Whatever that calls is a
        # part of it: its parent class's method, or an env that it holds.
        self.inside: object = None
        # Of an ordinary env's `reset`, or a batched env's methods. Whoever makes one holds it.
        self.calls = 0


thread = _ThisThread()


@contextlib.contextmanager
def inside(env: object) -> Iterator[None]:
    outer = thread.inside
    try:
        thread.inside = env
        yield
    finally:
        thread.inside = outer


def is_named(cls: type) -> bool:
    return hasattr(cls, MARK) or any(base in named_classes() for base in cls.__mro__)


def pause(is_paused: bool) -> None:
    """Episodes that this thread begins during a pause get their video from elsewhere."""
    thread.is_paused = is_paused


def is_paused() -> bool:
    return thread.is_paused
