"""Gives every new process its `Link`: by fork, in a pickle, or in a variable."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import platform
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .._core import patching, process_state, settings
from .._core.clip import Origin, clock
from .._core.guard import guarded
from .._core.patching import Function
from . import routing
from .child import Child, Link, join
from .notices import NoticeWriter, address

_VARIABLE = "_WANDB_GYM_BRIDGE_PARENT"
_ACTION = "connect to a child process"


class _ThisThread(threading.local):
    workers: Iterator[int] | None = None  # numbers those of the vector env that is being made
    starting: Link | None = None  # for the process that is being started
    forking: Link | None = None


_thread = _ThisThread()


def hook() -> None:
    patching.when_imported("multiprocessing.process", _hook_process)


@contextlib.contextmanager
def numbered_workers() -> Iterator[None]:
    outer, _thread.workers = _thread.workers, itertools.count()
    try:
        yield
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
        process_state.of(NoticeWriter).open(f"{job}-{os.environ['LOCAL_RANK']}")
    addresses = tuple(address(f"{job}-{rank}") for rank in range(size))
    join(Link(addresses, Origin(clock(), 0), {}, rank=int(os.environ["RANK"])))


def _own_link() -> Link | None:
    way = routing.routes().parent
    return way.link if isinstance(way, Child) else None


def _link(worker: int | None = None) -> Link:
    """For a child of this process."""
    own = _own_link()
    addresses = (
        process_state.of(NoticeWriter).open(),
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


def _hook_process(module: ModuleType) -> None:
    def wrap_start(original: Function) -> Function:
        def start(process: Any) -> Any:
            if patching.active:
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

        return start

    patching.wrap(module.BaseProcess, "start", wrap_start)
