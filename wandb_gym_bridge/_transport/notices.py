"""What a process with a run tells its children.

A child may start before the run does. So it is given the address of a notice, a small file
that is there only while a run is monitored.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypedDict, TypeVar

from .._core import files, process_state, settings
from .._core.clip import new_id
from .._core.guard import guarded
from . import routing

T = TypeVar("T")

_CURE = "Their videos are not uploaded until it can be written. WANDB_DIR says where it goes."


class MonitoredRun(TypedDict):
    folder: str  # of its outbox
    run: str
    origin: tuple[int, int]
    episodes: str


class Notice(TypedDict):
    runs: list[MonitoredRun]
    settings: dict[str, Any]
    finish: list[str]  # the ids of recordings that are due
    evaluating: list[str]  # the workers that are, as `phase.py` names them


class Relay(Protocol):
    """The way to and from workers that share no disk with us."""

    def post(self, notice: Notice) -> None: ...

    def ask(self, function: Callable[..., T], *args: Any) -> T:
        """Have the relay call that."""

    def drain(self) -> None:
        """Move what the workers have sent into the outboxes."""


def address(name: str) -> str:
    root = os.environ.get("WANDB_DIR") or os.getcwd()
    if os.path.exists(root) and not os.access(root, os.W_OK):
        root = tempfile.gettempdir()  # as wandb does
    return os.path.abspath(os.path.join(root, f"{files.PREFIX}-notice-{name}.json"))


class NoticeWriter:
    def __init__(self) -> None:
        self.due: list[str] = []
        self.evaluating: frozenset[str] = frozenset()
        self.relay: Relay | None = None
        self.passed_on: Notice | None = None  # in a Ray worker: the driver's, for its children
        self._name = new_id()
        self._is_posted: dict[str, bool] = {}  # by address

    def open(self, name: str | None = None) -> str:
        """The address to give a child."""
        path = address(name or self._name)
        if path not in self._is_posted:
            self._write(path, self._notice())
        return path

    def post(self) -> None:
        """After any change to the runs, the settings or the phase."""
        notice = self._notice()
        for path in list(self._is_posted):
            self._write(path, notice)
        relay = self.relay  # another thread may clear it
        if relay:
            with guarded("reach the worker processes"):
                relay.post(notice)

    def tend(self) -> None:
        """Put back what was removed or could not be written, and fetch what the relay holds."""
        for path, is_posted in list(self._is_posted.items()):
            if not (is_posted and os.path.exists(path)):
                self._write(path, self._notice())
        relay = self.relay
        if relay:
            with guarded("receive the workers' videos"):
                relay.drain()

    def _write(self, path: str, notice: Notice) -> None:
        was_posted = self._is_posted.get(path)
        self._is_posted[path] = False
        if not notice["runs"]:
            if was_posted:  # else it is another's: a rank and its helpers have one address
                with contextlib.suppress(OSError):
                    files.patiently(Path(path).unlink)
            return
        with guarded("tell the worker processes of the run, in", path, _CURE):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(Path(path), json.dumps(notice).encode())
            self._is_posted[path] = True

    def _notice(self) -> Notice:
        runs = [
            MonitoredRun(
                folder=target.outbox.folder,
                run=target.outbox.run,
                origin=target.origin,
                episodes=target.episodes,
            )
            for target in routing.live_targets()
            if target.monitored
        ]
        finish = self.due
        evaluating = self.evaluating
        if self.passed_on and routing.parent():
            runs = self.passed_on["runs"]
            finish = finish + self.passed_on["finish"]
            evaluating = evaluating.union(self.passed_on["evaluating"])
        return Notice(
            runs=runs,
            settings=settings.chosen(),
            finish=finish,
            evaluating=sorted(evaluating),
        )


notices = process_state.part(NoticeWriter)
