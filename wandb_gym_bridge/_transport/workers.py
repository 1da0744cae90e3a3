"""Links each new process to its parent's run: by fork, in a pickle, or in a variable."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import platform
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._core import files, job_end, patching, process_state, settings
from .._core.clip import Origin, clock, new_id
from .._core.guard import guarded, output, retried_later
from .._core.patching import Function
from . import routing, status
from .notices import Notice, address, notices
from .outbox import Outbox
from .routing import Target

_GRACE_SECONDS = 1.0  # for a notice that was removed by accident to be put back
_VARIABLE = "_WANDB_GYM_BRIDGE_PARENT"
_ACTION = "connect to a child process"


@dataclasses.dataclass(frozen=True)
class Link:
    """All that a child is given."""

    addresses: tuple[str, ...]  # of the notices that it may follow, nearest first
    origin: Origin
    settings: dict[str, Any]
    worker: int | None = None
    rank: int | None = None


def join(link: Link) -> None:
    with guarded("connect to the parent process"):
        Child(link).install()


class Child:
    """The side of a process that publishes to another's run."""

    poll_seconds = 0.1
    is_remote = False

    def __init__(self, link: Link) -> None:
        self.link, self.worker, self.rank = link, link.worker, link.rank
        self._sender, self._numbers = new_id(), itertools.count()
        self._settings: dict[str, Any] = {}
        self._last_read: tuple[str, float] = "", 0.0
        self._warnings: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by outbox
        self._finishing: list[str] = []
        self._sent: tuple[str, status.WorkerReport] | None = None
        self._is_listening = False
        self._last_outbox = ""

    def install(self) -> None:
        routing.routes().parent = self
        output().forward = self._forward
        self._adopt(self.link.settings)

    def target(self) -> Target | None:
        return self._target(self._refresh())

    def now(self) -> int:
        self.target()
        return clock()

    def report(self) -> None:
        """Send this process's status to the run's."""
        if not self._is_listening:
            self._is_listening = True
            self._begin_listening()
        self._report(self.target())

    def _read(self) -> Notice | None:
        last, seen = self._last_read
        while time.monotonic() < seen + _GRACE_SECONDS and last and not os.path.exists(last):
            time.sleep(0.02)
        for path in self.link.addresses:
            with contextlib.suppress(OSError):
                notice: Notice = json.loads(files.patiently(Path(path).read_bytes))
                self._last_read = path, time.monotonic()
                return notice
        return None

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
        changed = {k: v for k, v in given.items() if self._settings.get(k, ...) != v}
        self._settings = given
        settings.configured().update(changed)

    def _target(self, notice: Notice | None) -> Target | None:
        targets = [
            Target(
                self._outbox(run["folder"], run["run"]),
                Origin(*run["origin"]),
                run["episodes"],
                monitored=True,
            )
            for run in (notice["runs"] if notice else ())
        ]
        target = routing.choose(targets, self.link.origin)
        if target and target.outbox.folder != self._last_outbox:
            if self._last_outbox:  # a worker may outlive its run
                process_state.forget(*process_state.PER_RUN)
            self._last_outbox = target.outbox.folder
        return target

    def _report(self, target: Target | None) -> None:
        """It holds totals, so one that cannot be written is made good by the next."""
        if target is None:
            return
        number, folder = next(self._numbers), target.outbox.folder
        report = status.WorkerReport(
            sender=self._sender,
            number=0,
            pid=os.getpid(),
            remote=self.is_remote,
            recordings={key: each.path for key, each in status.pending().copy().items()},
            finishing=self._finishing,
            counts=dict(status.counts()[folder]),
            facts={fact.value: detail for fact, detail in status.facts().copy().items()},
            warnings=dict(self._warnings[folder]),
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
        job_end.call_first_at_exit(self._leave)
        # multiprocessing's children skip atexit, and on Ctrl-C SB3's leave their env open.
        sys.modules["multiprocessing.util"].Finalize(None, self._leave, exitpriority=0)
        # A thread, because a worker's own loop is blocked on its next command.
        threading.Thread(target=self._listen, name="wandb-gym-bridge-worker", daemon=True).start()

    def _listen(self) -> None:
        while routing.parent() is self:
            time.sleep(self.poll_seconds)
            notice = self._refresh()
            due = notice["finish"] if notice else []
            self._finishing = [key for key in due if key in status.pending()]
            self._report(self._target(notice))
            status.finish_pending(lambda key, _: key in self._finishing)

    def _leave(self) -> None:
        with guarded("hand over a worker's last videos"):
            if routing.parent() is self and self.target():
                self._finishing = list(status.pending())
                self.report()
                status.finish_pending(lambda _key, _recording: True)
                self.report()


class _Starting(threading.local):
    workers: Iterator[int] | None = None  # numbers those of the vector env that is being made
    starting: Link | None = None  # for the process that is being started
    forking: Link | None = None


_thread = _Starting()


def hook() -> None:
    patching.wrap_when_imported(
        "multiprocessing.process", "BaseProcess.start", patching.around(_start)
    )


def numbering_workers(init: Function, /, *args: Any, **kwargs: Any) -> None:
    outer, _thread.workers = _thread.workers, itertools.count()
    try:
        init(*args, **kwargs)
    finally:
        _thread.workers = outer


def before_fork() -> None:
    _thread.forking = _thread.starting
    if patching.active and not _thread.forking:
        with guarded(_ACTION):
            _thread.forking = _link()


def after_fork() -> None:
    link, _thread.workers, _thread.starting = _thread.forking, None, None
    if link:
        join(link)


def follow_launcher() -> None:
    """In each Python under `wandb-gym-bridge run`, which may start others in ways unseen."""
    # A variable also reaches other machines and batch jobs, which are not ours.
    job = [platform.node(), os.environ.get("SLURM_JOB_ID")]
    given = json.loads(os.environ.get(_VARIABLE, "{}"))
    if given.get("job") == job:
        inherited = Link(tuple(given["addresses"]), Origin(clock(), 0), {}, rank=given["rank"])
        own = _own_link()
        if own and own.rank != inherited.rank:  # this is a rank, and those are torchrun's
            inherited = dataclasses.replace(own, addresses=own.addresses + inherited.addresses)
        join(inherited)
    link = _link()
    os.environ[_VARIABLE] = json.dumps({"job": job, "addresses": link.addresses, "rank": link.rank})


def follow_ranks() -> None:
    """torchrun's ranks on one machine find each other's notices, by a name that they share."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if error_file is None or int(os.environ.get("WORLD_SIZE", 1)) < 2 or _own_link():
        return
    attempt = os.path.dirname(os.path.dirname(error_file))
    if error_file in ("", os.devnull):  # under --log-dir /dev/null, they share only their parent
        attempt = os.environ.setdefault(f"{_VARIABLE}_TORCHRUN", str(os.getppid()))
    job = hashlib.sha256(os.fsencode(platform.node() + attempt)).hexdigest()[:24]
    # A child of the rank has these variables too, and must leave the rank's notice alone.
    if os.environ.setdefault(f"{_VARIABLE}_RANK_{job}", str(os.getpid())) == str(os.getpid()):
        notices().open(f"{job}-{os.environ['LOCAL_RANK']}")
    addresses = tuple(address(f"{job}-{rank}") for rank in range(size))
    join(Link(addresses, Origin(clock(), 0), {}, rank=int(os.environ["RANK"])))


def _own_link() -> Link | None:
    return way.link if (way := routing.routes().parent) else None


def _link(worker: int | None = None) -> Link:
    """For a child of this process."""
    own = _own_link()
    addresses = (
        notices().open(),
        *(own.addresses if own and routing.parent() else ()),
    )
    if own and worker is None:
        worker = own.worker
    return Link(addresses, Origin.here(), settings.chosen(), worker, own.rank if own else None)


@dataclasses.dataclass
class _JoinWhenUnpickled:
    """Travels in a pickled `Process`. Unpickling it imports the bridge, and joins."""

    link: Link

    def __reduce__(self) -> tuple[Function, tuple[Link]]:
        return join, (self.link,)


def _start(original: Function, process: Any) -> Any:
    with guarded(_ACTION):
        number = next(_thread.workers) if _thread.workers else process._identity[-1] - 1
        _thread.starting = _link(number)
        routing.routes().has_children = True
        vars(process)[_VARIABLE] = _JoinWhenUnpickled(_thread.starting)
    try:
        return original(process)
    finally:
        _thread.starting = None
        vars(process).pop(_VARIABLE, None)
