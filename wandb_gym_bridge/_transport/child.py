"""The side of a process that publishes to another's run."""

import contextlib
import functools
import itertools
import json
import os
import sys
import time
from collections import defaultdict
from typing import Any

from .._core import files, job_end, process_state, settings
from .._core.clip import Origin, new_id
from .._core.guard import guarded, output, retried_later
from .._core.threads import OurThread
from . import routing, status
from .link import Link
from .notices import MonitoredRun, Notice
from .outbox import Outbox
from .routing import Target

_GRACE_SECONDS = 1.0  # for a notice that was removed by accident to be put back


def join(link: Link) -> None:
    with guarded("connect to the parent process"):
        Child(link).install()


def _content_of(path: str) -> bytes:
    """In half the time of `Path.read_bytes`, as each episode reads the notice for its phase."""
    with open(path, "rb", buffering=0) as file:
        return file.readall()


@functools.lru_cache(maxsize=1)
def _parsed(content: bytes) -> Notice:
    notice: Notice = json.loads(content)
    return notice


class Child:
    """Follows the parent's notice, and reports to its run. It is this process's `Parent`."""

    poll_seconds = 0.1
    is_remote = False

    def __init__(self, link: Link) -> None:
        self.link = link
        self.worker = link.worker
        self.rank = link.rank
        self._sender = new_id()
        self._report_numbers = itertools.count()
        self._settings: dict[str, Any] = {}  # as the parent last gave them
        self._last_address = ""  # of the notice that was last read
        self._last_read_at = 0.0
        self._warnings: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by outbox
        self._finishing: list[str] = []
        self._sent: tuple[str, status.WorkerReport] | None = None
        self._is_listening = False
        self._last_outbox = ""
        self._risk = ""

    def install(self) -> None:
        routing.routes().parent = self
        output().forward = self._forward
        self._adopt(self.link.settings)

    def target(self) -> Target | None:
        return self._target(self._refresh())

    def evaluating(self) -> list[str]:
        """Each episode asks, so it leaves the settings to others."""
        with retried_later():
            notice = self._read()
            return notice["evaluating"] if notice else []
        return []

    def current_call(self) -> str | None:
        return None

    def report(self) -> None:
        """Send this process's status to the run's."""
        self._begin_listening()
        self._report(self.target())

    def expect_child(self) -> None:
        """It will follow the same notices as this process does."""

    def hand_over(self) -> None:
        """Everything, as this process is about to end."""
        with guarded("hand over a worker's last videos"):
            if routing.parent() is self and self.target():
                self._finishing = list(status.pending())
                self.report()
                status.finish_pending(lambda _key, _recording: True)
                self.report()

    def _read(self) -> Notice | None:
        self._wait_for_last_notice()
        for path in self.link.addresses:
            with contextlib.suppress(OSError):
                notice = _parsed(files.patiently(functools.partial(_content_of, path)))
                self._last_address = path
                self._last_read_at = time.monotonic()
                return notice
        return None

    def _wait_for_last_notice(self) -> None:
        address = self._last_address
        deadline = self._last_read_at + _GRACE_SECONDS
        while address and time.monotonic() < deadline and not os.path.exists(address):
            time.sleep(0.02)

    def _outbox(self, folder: str, run: str) -> Outbox:
        return Outbox(folder, run)

    def _refresh(self) -> Notice | None:
        with retried_later():
            notice = self._read()
            if notice:
                self._adopt(notice["settings"])
            return notice
        return None

    def _adopt(self, given: dict[str, Any]) -> None:
        """Take only what the parent has changed, so that this process's own choices stay."""
        changed = {
            name: value
            for name, value in given.items()
            if name not in self._settings or self._settings[name] != value
        }
        withdrawn = dict.fromkeys(self._settings.keys() - given.keys())
        self._settings = given
        settings.adopt({**withdrawn, **changed})

    def _target(self, notice: Notice | None) -> Target | None:
        if notice is None:
            return None
        targets = [self._target_of(run) for run in notice["runs"]]
        target = routing.choose(targets, self.link.origin)
        if target and target.outbox.folder != self._last_outbox:
            if self._last_outbox:  # a worker may outlive its run
                process_state.forget(*process_state.PER_RUN)
            self._last_outbox = target.outbox.folder
        return target

    def _target_of(self, run: MonitoredRun) -> Target:
        return Target(
            outbox=self._outbox(run["folder"], run["run"]),
            origin=Origin(*run["origin"]),
            episodes=run["episodes"],
            monitored=True,
        )

    def _report(self, target: Target | None) -> None:
        """It holds totals, so one that cannot be written is made good by the next."""
        if target is None:
            return
        number = next(self._report_numbers)
        folder = target.outbox.folder
        report = status.WorkerReport(
            sender=self._sender,
            number=0,  # set below, so that a report with no news equals the last
            pid=os.getpid(),
            remote=self.is_remote,
            recordings={key: each.path for key, each in status.pending().copy().items()},
            finishing=self._finishing,
            counts=dict(status.counts()[folder]),
            facts={fact.value: detail for fact, detail in status.facts().copy().items()},
            warnings=dict(self._warnings[folder]),
            risk=self._risk,
        )
        if self._sent != (folder, report):
            with retried_later():
                target.outbox.put({"report": {**report, "number": number}})
                self._sent = folder, report

    def _forward(self, message: str, topic: str) -> bool:
        target = self.target() if routing.parent() is self else None
        if target:
            self._warnings[target.outbox.folder].setdefault(topic, message)
            self.report()
        return target is not None

    def _begin_listening(self) -> None:
        """Only now, so that a child which records nothing pays for none of it."""
        if self._is_listening:
            return
        self._is_listening = True
        job_end.call_first_at_exit(self.hand_over)
        # multiprocessing's children skip atexit, and on Ctrl-C SB3's leave their env open.
        sys.modules["multiprocessing.util"].Finalize(None, self.hand_over, exitpriority=0)
        # A thread, because a worker's own loop is blocked on its next command.
        OurThread("worker", self._listen).start()

    def _listen(self) -> None:
        while routing.parent() is self:
            time.sleep(self.poll_seconds)
            self._attend()

    def _attend(self) -> None:
        notice = self._refresh()
        due = notice["finish"] if notice else []
        self._finishing = [key for key in due if key in status.pending()]
        self._report(self._target(notice))
        status.finish_pending(lambda key, _: key in self._finishing)
