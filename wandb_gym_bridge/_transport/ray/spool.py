"""Where the children of a Ray worker, such as a vector env's, put what it then sends on.

They cannot use Ray themselves. To them the worker is the run's process.
"""

import contextlib
import functools
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._core import files
from ..._core.clip import new_id
from .. import status
from ..notices import MonitoredRun, Notice, notices
from ..outbox import Outbox, read_entry
from ..routing import Target

ANSWER_SECONDS = 5.0  # for the children to finish what they have open
_POLL_SECONDS = 0.1
# Each sends on what a folder of episodes holds. `record` adds its own, once it is loaded.
episode_senders: list[Callable[[Path, Target], None]] = []


class Spool:
    """For one run. Nothing is on disk until a child puts it there."""

    def __init__(self, target: Target) -> None:
        folder = os.path.join(tempfile.gettempdir(), f"{files.PREFIX}-spool-{new_id()}")
        self.id = new_id()
        self.target = target
        self._outbox = Outbox(folder, target.outbox.run)
        self._episodes = Path(folder, "episodes")
        self._reports: dict[str, status.WorkerReport] = {}  # each child's latest

    @property
    def run(self) -> MonitoredRun:
        """For the children's notice."""
        return MonitoredRun(
            folder=self._outbox.folder,
            run=self._outbox.run,
            origin=self.target.origin,
            episodes=str(self._episodes),
        )

    def open_recordings(self) -> list[str]:
        return [clip_id for each in self._reports.values() for clip_id in each["recordings"]]

    def send_on(self) -> None:
        """A child's report goes after the episodes that it wrote before."""
        entries = self._outbox.paths("ready")
        for send in episode_senders:
            send(self._episodes, self.target)
        for path in entries:
            self._send(read_entry(path))
            path.unlink()

    def remove(self) -> None:
        shutil.rmtree(self._outbox.folder, ignore_errors=True)

    def _send(self, content: dict[str, Any]) -> None:
        outbox = self.target.outbox
        if "report" in content:
            report = content["report"]
            outbox.put({"report": {**report, "remote": True}})
            if report["number"] >= self._reports.get(report["sender"], report)["number"]:
                self._reports[report["sender"]] = report
            return
        video = Path(self._outbox.folder, content["file"])
        outbox.put({**content, "file": outbox.stage(str(video))})
        with contextlib.suppress(OSError):
            video.unlink()


class Children:
    """Keeps a spool for the run that is live, and a notice that leads the children to it."""

    def __init__(self) -> None:
        self.are_expected = False
        self._spool: Spool | None = None
        self._lock = threading.RLock()

    def pass_on(self, notice: Notice, target: Target | None) -> None:
        """The driver's notice, each time that it is read."""
        if not self.are_expected:
            return
        with self._lock:
            old = self._spool
            is_same = old and target and old.target.outbox.folder == target.outbox.folder
            if not is_same:
                self._spool = Spool(target) if target else None
            spool = self._spool
            passed: Notice = {**notice, "runs": [spool.run] if spool else []}
            if notices().passed_on != passed:
                notices().passed_on = passed
                notices().post()
        if old and not is_same:
            old.remove()
            status.closed(old.id)
        if spool and not is_same:
            name = "what a worker's own processes recorded last"
            finish = functools.partial(self._collect, spool)
            status.opened(spool.id, status.PendingClip(name, spool.target.origin_inside, finish))

    def send_on(self) -> None:
        with self._lock:
            if self._spool:
                self._spool.send_on()

    def leave_no_files(self) -> None:
        with self._lock:
            self.are_expected = False
            if self._spool:
                notices().passed_on = None
                notices().post()
                time.sleep(_POLL_SECONDS)  # for a child that has just read the notice
                self._spool.remove()
                self._spool = None

    def _collect(self, spool: Spool) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        self.send_on()
        while spool.open_recordings() and time.monotonic() < deadline:
            notices().due = spool.open_recordings()
            notices().post()
            time.sleep(_POLL_SECONDS)
            self.send_on()
        status.closed(spool.id)
