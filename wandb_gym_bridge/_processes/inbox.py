"""The parent's side of the hand-over."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import _outlet, _settings
from .._clip import Clip, Origin
from .._guard import guarded, warn
from .._outlet import Fact
from . import messages
from .messages import Downlink

ANSWER_SECONDS = 5.0  # for a worker to show that it is alive
FINISH_SECONDS = 120.0  # for all workers to encode their last clips

inboxes: list[Inbox] = []


class _Recording(NamedTuple):
    sender: str
    path: str


class Inbox:
    """For the workers of one vector env, or of one Ray job."""

    def __init__(self, downlink: Downlink, *, remote: bool = False) -> None:
        self._overrides = {"source": "elsewhere"} if remote else {}
        self.origin = Origin.here()
        self.recordings: dict[str, _Recording] = {}
        self._downlink = downlink
        self._finishing: set[str] = set()
        self._finish_before = 0
        self._lock = threading.RLock()
        self._closed = False
        self.update_workers()
        inboxes.append(self)

    @property
    def wanted(self) -> bool:
        return _outlet.current().wants(self.origin)

    def update_workers(self) -> None:
        with guarded("reach the worker processes"):
            self._downlink.write_control(
                {
                    "settings": dataclasses.asdict(_settings.current()),
                    "monitored": self.wanted,
                    "now": _outlet.current().now(),
                    "finish_before": self._finish_before,
                }
            )

    def drain(self) -> None:
        with self._lock, guarded("receive the workers' videos"):
            for message in () if self._closed else self._downlink.receive():
                with guarded("receive a worker's video"):
                    self._handle(*messages.decode(message))

    def close(self) -> None:
        """For when the workers are gone."""
        with self._lock:
            if self._closed:
                return
            self.drain()
            self._closed = True
            for token in list(self.recordings):
                self.give_up(token, "its worker died")
            inboxes.remove(self)
            self._downlink.close()

    def request_finish(self) -> None:
        self._finishing.clear()
        self._finish_before = _outlet.current().now()
        self.update_workers()

    def is_finishing(self, token: str) -> bool:
        recording = self.recordings.get(token)
        return recording is not None and recording.sender in self._finishing

    def give_up(self, token: str, cause: str) -> None:
        recording = self.recordings.pop(token, None)
        if recording and self.wanted:
            _outlet.current().lose(self.origin)
            warn(
                f"{recording.path} is lost: {cause}. Look for an error from that worker, "
                "and close the env before the run ends.",
                topic="worker lost",
            )

    def _handle(self, header: dict[str, Any], payload: bytes) -> None:
        outlet = _outlet.current()
        match header["kind"]:
            case "clip":
                fields = {**header["clip"], **self._overrides}
                outlet.deliver(Clip(payload, **fields, origin=self.origin))
            case "opened":
                self.recordings[header["token"]] = _Recording(header["sender"], header["path"])
                outlet.note(Fact.RECORDER_MADE)
            case "closed":
                self.recordings.pop(header["token"], None)
            case "finishing":
                self._finishing.add(header["sender"])
            case "lost":
                outlet.lose(self.origin)
            case "note":
                outlet.note(Fact(header["fact"]), header["detail"])
            case "warning":
                warn(header["message"], topic=header["topic"])


def collect(due: Iterable[Inbox]) -> None:
    """Have workers finish what they are recording, and wait for it, within bounds."""
    awaited = []
    for inbox in due:
        inbox.drain()
        if inbox.recordings:
            awaited += [(inbox, token) for token in inbox.recordings]
            inbox.request_finish()
    start = time.monotonic()
    while awaited:
        time.sleep(0.02)
        waited = time.monotonic() - start
        for inbox in {inbox for inbox, _ in awaited}:
            inbox.drain()
        for inbox, token in awaited:
            if waited > (FINISH_SECONDS if inbox.is_finishing(token) else ANSWER_SECONDS):
                inbox.give_up(token, f"its worker is dead or stuck (waited {waited:.0f} s)")
        awaited = [(inbox, token) for inbox, token in awaited if token in inbox.recordings]
