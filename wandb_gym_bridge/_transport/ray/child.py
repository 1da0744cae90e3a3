"""A Ray worker's end of the way to the driver's run."""

import dataclasses
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import ray

from ..._core.clip import new_id
from ..._core.guard import retried_later
from ..._core.threads import is_on_our_thread
from .. import routing
from ..child import Child
from ..link import Link
from ..notices import Notice
from ..outbox import Outbox
from ..routing import Target, Times
from . import board, calls, far_clock, relay
from .board import Board
from .calls import Calls
from .far_clock import FarClock
from .relay import Posted
from .spool import Children

T = TypeVar("T")

PATIENCE_SECONDS = 5.0  # of the script's threads with the cluster, once
_STALE_SECONDS = 2.0  # of a notice


def call_name(actor: str | None, function: str) -> str:
    """The same in the driver and the worker, which know a function by different paths."""
    return f"{actor or 'task'}/{function.rpartition('.')[2]}"


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.task: str | None = None  # in which it last read the notice


@dataclasses.dataclass(frozen=True)
class _FarOutbox(Outbox):
    send: Callable[[str, dict[str, Any], bytes], None]
    videos: dict[str, bytes] = dataclasses.field(default_factory=dict)

    def make(self) -> str:
        return tempfile.gettempdir()

    def stage(self, path: str) -> str:
        name = new_id()
        self.videos[name] = Path(path).read_bytes()
        return name

    def put(self, content: dict[str, Any]) -> None:
        self.send(self.folder, content, self.videos.pop(content.get("file", ""), b""))


class RayChild(Child):
    """Most workers never record, so it starts its thread and finds the relay only when used."""

    poll_seconds = 1.0
    is_remote = True

    def __init__(self, link: Link, name: str) -> None:
        super().__init__(link)
        self.name = name
        self.board = Board(name)
        self.children = Children()
        self._calls = Calls(name, self.board)
        self._far_clock = FarClock()
        self._posted: Posted | None = None
        self._read_at = 0.0
        self._thread = _ThisThread()
        self._is_cut_off = False  # then only our own threads try, until one gets through
        self._actor_key = ""  # on the board
        self._handing_over = threading.RLock()

    @property
    def is_in_trial(self) -> bool:
        return bool(self._posted and self._posted.is_tuning)

    def ask(self, function: Callable[..., T], *args: Any) -> T | None:
        """What the relay's call of that returns. None while this worker may be exiting."""
        answer: T | None = self._calls.ask(relay.CALL_SECONDS, function, *args)
        return answer

    def tell(self, function: Callable[..., object], *args: Any) -> None:
        self._calls.tell(function, *args)

    def swap(self, key: str, value: object) -> Any:
        """Set a value that all the workers share. Returns the one that it replaces."""
        earlier = self.board.get(key)
        self.board.put(key, value)
        return earlier

    def clocks_ahead(self) -> Times:
        """By how much the driver's are."""
        self._far_clock.measure(lambda: self._calls.ask(PATIENCE_SECONDS, far_clock.times))
        if self._far_clock.ahead is None:
            raise ConnectionError("this worker has never reached the driver")
        return self._far_clock.ahead

    def current_call(self) -> str | None:
        if not self._current_task():
            return None
        context = ray.get_runtime_context()
        return call_name(context.get_actor_id(), context.get_task_function_name() or "")

    def expect_child(self) -> None:
        self.children.are_expected = True
        self.report()

    def send_on(self) -> None:
        """What this worker's children have left for the run."""
        self.children.send_on()

    def hand_over(self) -> None:
        if routing.routes().parent is not self:  # this is a forked child's exit
            return
        with self._handing_over:
            super().hand_over()
            with retried_later():
                self.children.leave_no_files()
                if self._actor_key:
                    self.board.remove(self._actor_key)

    def _begin_listening(self) -> None:
        if relay.can_call() and not self._is_listening:
            calls.watch_for_exit(self.hand_over)
            super()._begin_listening()
            actor = ray.get_runtime_context().get_actor_id()
            if actor:
                self._actor_key = board.ACTORS + actor
                self._risk = calls.risk_to_actors()
                with retried_later():
                    self.board.put(self._actor_key, False)

    def _attend(self) -> None:
        super()._attend()
        with retried_later():
            self.send_on()
        with retried_later():
            is_dismissed = self._actor_key and self.board.get(self._actor_key)
            if is_dismissed:
                self.hand_over()

    def _read(self) -> Notice | None:
        """The script's threads read it once for each task, as the driver posts before it calls."""
        task = self._current_task()
        is_fresh = time.monotonic() - self._read_at < _STALE_SECONDS and task == self._thread.task
        if is_on_our_thread() or not (is_fresh or self._is_cut_off):
            try:
                self._posted = self.board.get(board.NOTICE)
                self._read_at = time.monotonic()
                self._thread.task = task
            except ray.exceptions.RayError:
                self._cut_off()
        return self._posted.notice if self._posted else None

    def _current_task(self) -> str | None:
        if is_on_our_thread() or not relay.can_call():
            return None
        task: str | None = ray.get_runtime_context().get_task_id()
        return task

    def _target(self, notice: Notice | None) -> Target | None:
        target = super()._target(notice)
        if notice:
            self.children.pass_on(notice, target)
        return target

    def _forward(self, message: str, topic: str) -> bool:
        """Where no run can speak for the workers, the first of them does."""
        if super()._forward(message, topic):
            return True
        with retried_later():
            return routing.parent() is self and not self.board.put(f"warned/{topic}", None)
        return False

    def _outbox(self, folder: str, run: str) -> Outbox:
        return _FarOutbox(folder, run, self._send)

    def _send(self, folder: str, content: dict[str, Any], video: bytes) -> None:
        if "report" in content:
            self._send_report(relay.pack(folder, content))
            return
        ahead = self.clocks_ahead().clock
        clip = content["clip"]
        moments = {name: clip[name] + ahead for name in ("began", "ended") if clip[name]}
        self._send_clip(relay.pack(folder, {**content, "clip": {**clip, **moments}}, video))

    def _send_report(self, message: bytes) -> None:
        """An env's thread makes most of them, so a relay that is stuck holds it up only once."""
        if self._is_cut_off and not is_on_our_thread():
            raise ConnectionError("the driver does not answer")
        try:
            self.clocks_ahead()  # now, as that cannot be found out once the task has ended
            if not self._put(message, PATIENCE_SECONDS):
                raise ConnectionError("the driver's buffer is full")
        except Exception:
            self._cut_off()
            raise
        self._is_cut_off = False

    def _send_clip(self, message: bytes) -> None:
        if len(message) > relay.CAPACITY_BYTES:
            raise ValueError(f"the limit for a video is {relay.CAPACITY_BYTES // 10**6} MB")
        seconds = relay.CALL_SECONDS
        deadline = time.monotonic() + seconds
        while not self._put(message, seconds):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the driver's buffer stayed full for {seconds:g} s")
            time.sleep(0.2)

    def _put(self, message: bytes, seconds: float) -> bool:
        """Returns whether there was room."""
        had_room = self._calls.ask(seconds, relay.put_message, message)
        if had_room is None:
            self._calls.leave(relay.put_message, message)
        return had_room is not False

    def _cut_off(self) -> None:
        self._is_cut_off = True
        self._sent = None  # so that our thread tries with a report
        self._begin_listening()
