"""The worker's side of the hand-over."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from .. import _settings
from .._clip import Clip, Origin
from .._guard import guarded
from .._outlet import Fact
from . import messages
from .messages import Control, Uplink


class ParentOutlet:
    """The `Outlet` of a worker."""

    def __init__(
        self, uplink: Uplink, worker: int | None, finish_before: Callable[[int], None]
    ) -> None:
        self._uplink = uplink
        self._worker = worker
        self._finish_before = finish_before
        self._sender = f"{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self._open: set[str] = set()
        self._noted: set[Fact] = set()
        self._listener: threading.Thread | None = None

    def now(self) -> int:
        return self._refresh()["now"]

    def wants(self, origin: Origin) -> bool:
        with contextlib.suppress(Exception):  # the parent is gone, and wants nothing
            return self._refresh()["monitored"]
        return False

    def note(self, fact: Fact, detail: str = "") -> None:
        if fact not in self._noted:
            self._noted.add(fact)
            self._send("note", fact=fact.value, detail=detail)

    def opened(self, token: str, path: str) -> None:
        self._send("opened", token=token, path=path)
        self._open.add(token)
        if self._listener is None:
            self._listener = threading.Thread(
                target=self._listen, name="wandb-gym-bridge-worker", daemon=True
            )
            self._listener.start()

    def closed(self, token: str) -> None:
        self._open.discard(token)
        self._send("closed", token=token)

    def deliver(self, clip: Clip) -> None:
        if clip.worker is None:
            clip = dataclasses.replace(clip, worker=self._worker)
        cure = "The file is still there; `wandb-gym-bridge upload` can send it later."
        with guarded("hand the parent process", clip.path, cure) as attempt:
            self._send("clip", clip.data, clip=messages.describe(clip))
        if attempt.failed:
            self.lose(clip.origin)

    def lose(self, origin: Origin) -> None:
        self._send("lost")

    def warn(self, message: str, topic: str) -> None:
        self._send("warning", message=message, topic=topic)

    def _send(self, kind: str, payload: bytes = b"", **fields: Any) -> None:
        self._uplink.send(messages.encode(kind, payload, sender=self._sender, **fields))

    def _refresh(self) -> Control:
        control = self._uplink.read_control()
        _settings.update(control["settings"])
        return control

    def _listen(self) -> None:
        """A thread, because the worker's own loop is blocked on its next command."""
        answered = 0
        while True:
            time.sleep(self._uplink.poll_seconds)
            # If the parent cannot be reached, it is gone or will report the clip as lost.
            with contextlib.suppress(Exception):
                due = self._uplink.read_control()["finish_before"] if self._open else 0
                if due > answered:
                    answered = due
                    self._send("finishing")
                    self._finish_before(due)
