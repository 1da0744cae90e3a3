"""Gives each new process a link to this one's run: by fork, or in its pickled `Process`."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

from .._core import patching, process_state, settings
from .._core.clip import Origin, new_id
from .._core.guard import guarded
from .._core.patching import Function
from . import phase, routing
from .child import join
from .link import Link
from .notices import notices

_ATTRIBUTE = "_WANDB_GYM_BRIDGE_PARENT"  # of a `Process`, while it is being started
_ACTION = "connect to a child process"


@dataclasses.dataclass
class VectorWorkers:
    """The processes that one vector env starts. They are numbered from 0."""

    expected: int
    vector_env: str = dataclasses.field(default_factory=new_id)
    count: int = 0


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workers: VectorWorkers | None = None  # of the vector env that is being made
        self.starting: Link | None = None  # for the `Process` that is being started
        self.forking: Link | None = None  # for the child of the fork that is under way


_thread = _ThreadState()
# By its id, the method of `Process` with which a child was stopped.
stopped = process_state.part(dict[int, str], per_run=True)


@dataclasses.dataclass
class _JoinWhenUnpickled:
    """Travels in a pickled `Process`. Unpickling it imports the bridge, and joins."""

    link: Link

    def __reduce__(self) -> tuple[Function, tuple[Link]]:
        return join, (self.link,)


def hook() -> None:
    patching.wrap_when_imported(
        "multiprocessing.process", "BaseProcess.start", patching.around(_start)
    )
    for method in ("terminate", "kill"):
        noting = patching.before(functools.partial(_stopping, method), "follow a child process")
        patching.wrap_when_imported("multiprocessing.process", f"BaseProcess.{method}", noting)


def link_for_child(worker: int | None = None) -> Link:
    """A child follows this process's notice, and those that this process follows."""
    parent = routing.parent()
    if parent:
        parent.expect_child()
    addresses: tuple[str, ...] = (notices().open(),)
    rank = None
    own = routing.own_link()
    if own:
        rank = own.rank
        if worker is None:
            worker = own.worker
        if parent:
            addresses += own.addresses
    return Link(addresses, Origin.here(), settings.chosen(), worker=worker, rank=rank)


@contextlib.contextmanager
def workers_of_a_vector_env(expected: int) -> Iterator[VectorWorkers]:
    """Around its constructor."""
    outer = _thread.workers
    _thread.workers = VectorWorkers(expected)
    try:
        yield _thread.workers
    finally:
        _thread.workers = outer


def before_fork() -> None:
    _thread.forking = _thread.starting
    if patching.active and not _thread.forking:
        with guarded(_ACTION):
            _thread.forking = link_for_child()


def after_fork() -> None:
    _thread.workers = None
    _thread.starting = None
    if _thread.forking:
        join(_thread.forking)


def _start(original: Function, process: Any) -> Any:
    with guarded(_ACTION):
        _thread.starting = _link_for(process)
        routing.routes().has_children = True
        vars(process)[_ATTRIBUTE] = _JoinWhenUnpickled(_thread.starting)
    try:
        return original(process)
    finally:
        _thread.starting = None
        vars(process).pop(_ATTRIBUTE, None)


def _stopping(method: str, process: Any) -> None:
    with contextlib.suppress(ValueError):  # it is closed, which the call itself will say
        if process.pid and process.exitcode is None:  # else something else has ended it
            stopped().setdefault(process.pid, method)


def _link_for(process: Any) -> Link:
    workers = _thread.workers
    if workers:
        workers.count += 1
        link = link_for_child(workers.count - 1)
        return dataclasses.replace(link, vector_env=workers.vector_env, workers=workers.expected)
    link = link_for_child(process._identity[-1] - 1)  # multiprocessing counts children from 1
    return dataclasses.replace(link, is_evaluation=phase.is_evaluation())
