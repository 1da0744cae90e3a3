"""A worker's calls to the relay.

Ray aborts a worker that calls an actor while it exits, and gives no notice of that. An actor may
exit only after its `__ray_shutdown__`, and another worker whenever it has no task. At those times
a call is left on the board, for the relay to find.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import ray
import ray._private.worker
from packaging.version import Version

from ..._core import patching, process_state
from ..._core.clip import new_id
from . import relay
from .board import LEFT_CALLS, NAMESPACE, Board

_ACTION = "follow Ray's tasks"
_SHUTDOWN = "__ray_shutdown__"
_SHUTDOWN_SINCE = "2.52"
_CLOSE_SECONDS = 5.0


class _Gate:
    """Lets calls through while the worker cannot exit."""

    def __init__(self) -> None:
        self.is_open = True
        self.last_work: Callable[[], None] = lambda: None
        self._under_way = 0
        self._is_stuck = False
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def passing(self) -> Iterator[bool]:
        """Around a call. Gives whether it may be made."""
        with self._changed:
            self._under_way += 1
            may_call = self.is_open and relay.can_call()
        try:
            yield may_call
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """It waits for the calls that are under way, but for a stuck relay only once."""
        with self._changed:
            self.is_open = False
            seconds = 0 if self._is_stuck else _CLOSE_SECONDS
            self._is_stuck = not self._changed.wait_for(lambda: not self._under_way, seconds)


_gate = process_state.part(_Gate)


def watch_for_exit(last_work: Callable[[], None]) -> None:
    """From a task. An actor does that work at its end, while it can still call."""
    _gate().last_work = last_work
    worker: Any = ray._private.worker.global_worker
    actor = worker.actors.get(worker.actor_id)
    if actor is None:
        patching.wrap(type(worker), "record_task_log_start", patching.after(_task_begins, _ACTION))
        patching.wrap(type(worker), "record_task_log_end", patching.before(_task_ends, _ACTION))
        return
    if not hasattr(type(actor), _SHUTDOWN):
        setattr(type(actor), _SHUTDOWN, lambda _actor: None)
    patching.wrap(type(actor), _SHUTDOWN, patching.after(_actor_ends, _ACTION))


def risk_to_actors() -> str:
    """Empty for a Ray that calls `__ray_shutdown__` of an actor that is dropped."""
    if Version(ray.__version__) >= Version(_SHUTDOWN_SINCE):
        return ""
    return (
        f"Ray {ray.__version__} kills an actor as soon as its last handle is dropped, with all "
        f"that it has not yet sent. If that is the cause, install Ray {_SHUTDOWN_SINCE} or later, "
        "or keep the handle until the run ends."
    )


class Calls:
    def __init__(self, name: str, board: Board) -> None:
        self._name = name
        self._board = board
        self._relay: Any = None
        self._id = new_id()
        self._numbers = itertools.count()

    def ask(self, seconds: float, function: Callable[..., Any], *args: Any) -> Any:
        """What the relay's call of that returns. None if no call can be made just now."""
        with _gate().passing() as may_call:
            return ray.get(self._submit(function, *args), timeout=seconds) if may_call else None

    def tell(self, function: Callable[..., object], *args: Any) -> None:
        """Unless this raises, the relay calls that once, however late."""
        with _gate().passing() as may_call:
            if may_call:
                ray.wait([self._submit(function, *args)], timeout=relay.CALL_SECONDS)
            else:
                self.leave(function, *args)

    def leave(self, function: Callable[..., object], *args: Any) -> None:
        key = f"{LEFT_CALLS}{self._id}/{next(self._numbers):09}"
        self._board.put(key, (function, args))

    def _submit(self, function: Callable[..., object], *args: Any) -> Any:
        self._relay = self._relay or ray.get_actor(self._name, namespace=NAMESPACE)
        return self._relay.call.remote(function, *args)


def _task_begins(*_args: Any) -> None:
    _gate().is_open = True


def _task_ends(*_args: Any) -> None:
    _gate().close()


def _actor_ends(_actor: object) -> None:
    try:
        _gate().last_work()
    finally:
        _gate().close()
