"""The driver's end of the way across a Ray cluster, and the actor that it leads through."""

import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..._core import process_state
from ..._core.clip import new_id
from ..._core.guard import guarded, warn
from .. import routing, status
from ..notices import Notice
from . import board
from .board import Board

T = TypeVar("T")

CAPACITY_BYTES = 256_000_000
CALL_SECONDS = 30.0
_DRAIN_SECONDS = 1.0  # the delivery thread waits no longer, as `log` may be waiting for it
_LACKING_SECONDS = 5.0  # between two looks for a node without the package
_LEFT_CALLS_SECONDS = 0.5  # between two looks for them


class Posted(NamedTuple):
    notice: Notice
    is_tuning: bool  # then the workers are those of Tune's trials, and the run is none of theirs


class Buffer:
    """The outboxes' entries that wait in the relay."""

    def __init__(self) -> None:
        self.messages: list[bytes] = []
        self.size = 0


_buffer = process_state.part(Buffer)


def put_message(message: bytes) -> bool:
    """In the relay. Returns whether there was room."""
    buffer = _buffer()
    if buffer.size + len(message) > CAPACITY_BYTES:
        return False
    buffer.size += len(message)
    buffer.messages.append(message)
    return True


class RelayActor:
    """It runs the functions that it is sent, one at a time, so their state needs no lock."""

    def __init__(self, name: str) -> None:
        self._board = Board(name)
        self._look_due = 0.0

    def call(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    def call_after_others(self, function: Callable[..., T], *args: Any) -> T:
        self._make_left_calls()
        return function(*args)

    def take_messages(self) -> list[bytes]:
        if time.monotonic() >= self._look_due:
            self._make_left_calls()
            self._look_due = time.monotonic() + _LEFT_CALLS_SECONDS
        messages = _buffer().messages
        process_state.forget(_buffer)
        return messages

    def _make_left_calls(self) -> None:
        for key in self._board.keys(board.LEFT_CALLS):
            with guarded("receive a worker's last videos"):
                function, args = self._board.get(key)
                if function(*args) is False:  # there is no room for it yet
                    return
            self._board.remove(key)


class RelayReader:
    """The driver's end. The actor is on its node, so the two have one clock."""

    def __init__(self, name: str) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor_class: Any = ray.remote(RelayActor)
        self.name = name
        self.board = Board(name)
        self.is_tuning = False
        self._actor = actor_class.options(
            name=name, namespace=board.NAMESPACE, num_cpus=0, scheduling_strategy=here
        ).remote(name)
        self._taking: Any = None
        self._look_due = 0.0
        self._has_warned = False
        self._lock = threading.Lock()  # between the delivery threads of several runs

    def wait_until_started(self) -> None:
        ray.get(self._actor.call.remote(int), timeout=4 * CALL_SECONDS)

    def post(self, notice: Notice) -> None:
        if can_call():
            self.board.put(board.NOTICE, Posted(notice, self.is_tuning))

    def ask(self, function: Callable[..., T], *args: Any) -> T:
        if not can_call():
            raise ConnectionError("Ray has been shut down")
        call = self._actor.call_after_others.remote(function, *args)
        answer: T = ray.get(call, timeout=CALL_SECONDS)
        return answer

    def drain(self) -> None:
        with self._lock:
            if not can_call():
                return
            # A call that timed out still empties the buffer, so its answer must be waited for.
            self._taking = self._taking or self._actor.take_messages.remote()
            is_ready, _ = ray.wait([self._taking], timeout=_DRAIN_SECONDS)
            if is_ready:
                taking = self._taking
                self._taking = None
                for message in ray.get(taking):
                    _unpack(message)
            if time.monotonic() >= self._look_due:
                self._look_due = time.monotonic() + _LACKING_SECONDS
                self.warn_of_lacking_nodes()

    def warn_of_lacking_nodes(self) -> None:
        lacking = None if self._has_warned else self.board.get(board.LACKING)
        if lacking:
            self._has_warned = True
            address, error = lacking
            warn(
                f"The workers on Ray's node {address} give no videos and no episodes, as they "
                f"cannot import the bridge ({error}). Training goes on. On every node, install "
                "the release of wandb-gym-bridge that the driver has, with the pip of Ray's Python."
            )


def can_call() -> bool:
    """Else a call to an actor would start a new cluster, or abort a worker at its exit."""
    is_exiting = "RAY_RAYLET_PID" in os.environ and not threading.main_thread().is_alive()
    return bool(ray.is_initialized()) and not is_exiting


def pack(folder: str, content: dict[str, Any], video: bytes = b"") -> bytes:
    """An entry for the outbox in that folder of the driver's."""
    return json.dumps([folder, content]).encode() + b"\n" + video


def _unpack(message: bytes) -> None:
    header, _, video = message.partition(b"\n")
    folder, content = json.loads(header)
    for target in routing.routes().targets:
        if target.outbox.folder == folder:
            with guarded("receive a worker's video") as attempt:
                if "clip" in content:
                    content.update(file=f"{new_id()}.video", state={})
                    content["clip"]["source"] = "elsewhere"
                    Path(target.outbox.make(), content["file"]).write_bytes(video)
                target.outbox.put(content)
            if attempt.failed and "clip" in content:
                status.count(target)
