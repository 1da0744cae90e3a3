"""Carries entries across a Ray cluster, to the driver's outbox, through an actor."""

import dataclasses
import json
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .._core.clip import new_id
from .._core.guard import guarded
from . import routing, status
from .child import Child
from .link import Link
from .notices import Notice
from .outbox import Outbox

CAPACITY_BYTES = 256_000_000
CALL_SECONDS = 30.0
_NAMESPACE = "wandb_gym_bridge"
_DRAIN_SECONDS = 1.0  # the delivery thread waits no longer, as `log` may be waiting for it


class Buffer:
    """The actor. It holds at most `capacity` bytes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._messages: list[bytes] = []
        self._notice: Notice | None = None

    def put(self, message: bytes) -> bool:
        if len(message) > self._room:
            return False
        self._room -= len(message)
        self._messages.append(message)
        return True

    def take(self) -> list[bytes]:
        messages, self._messages, self._room = self._messages, [], self._capacity
        return messages

    def post(self, notice: Notice) -> None:
        self._notice = notice

    def notice(self) -> Notice | None:
        return self._notice


class RelayReader:
    """The driver's end."""

    def __init__(self, name: str) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        actor_class: Any = ray.remote(Buffer)
        self._buffer = actor_class.options(
            name=name, namespace=_NAMESPACE, num_cpus=0, scheduling_strategy=here
        ).remote(CAPACITY_BYTES)
        self._taking: Any = None
        self._lock = threading.Lock()  # between the delivery threads of several runs

    def post(self, notice: Notice) -> None:
        if ray.is_initialized():  # else a call would start a new cluster
            ray.get(self._buffer.post.remote(notice), timeout=CALL_SECONDS)

    def drain(self) -> None:
        with self._lock:
            if not ray.is_initialized():
                return
            # A call that timed out still empties the buffer, so its answer must be waited for.
            self._taking = self._taking or self._buffer.take.remote()
            if ray.wait([self._taking], timeout=_DRAIN_SECONDS)[0]:
                taking, self._taking = self._taking, None
                for message in ray.get(taking):
                    _unpack(message)


def _unpack(message: bytes) -> None:
    header, _, video = message.partition(b"\n")
    folder, content = json.loads(header)
    for target in routing.routes().targets:
        if target.outbox.folder == folder:
            with guarded("receive a worker's video") as attempt:
                if "clip" in content:
                    content.update(file=f"{new_id()}.video", state={})
                    content["clip"].update(source="elsewhere", ended=None)  # by another clock
                    Path(target.outbox.make(), content["file"]).write_bytes(video)
                target.outbox.put(content)
            status.count(target, number=attempt.failed and "clip" in content)


@dataclasses.dataclass(frozen=True)
class _FarOutbox(Outbox):
    send: Callable[[bytes], None]
    videos: dict[str, bytes] = dataclasses.field(default_factory=dict)

    def make(self) -> str:
        return tempfile.gettempdir()

    def stage(self, path: str) -> str:
        self.videos[name := new_id()] = Path(path).read_bytes()
        return name

    def put(self, content: dict[str, Any]) -> None:
        video = self.videos.pop(content.get("file", ""), b"")
        self.send(json.dumps([self.folder, content]).encode() + b"\n" + video)


class RayChild(Child):
    """A worker's end. Most workers never record, so it looks for the actor only when used."""

    poll_seconds = 1.0
    is_remote = True

    def __init__(self, link: Link, name: str) -> None:
        super().__init__(link)
        self._name = name
        self._found: Any = None

    def now(self) -> int:
        """By the driver's clock, as of its last change."""
        notice = self._refresh()
        return notice["now"] if notice else 0

    def _read(self) -> Notice | None:
        notice: Notice | None = ray.get(self._buffer.notice.remote(), timeout=CALL_SECONDS)
        return notice

    def _outbox(self, folder: str, run: str) -> Outbox:
        return _FarOutbox(folder, run, self._send)

    def _send(self, message: bytes) -> None:
        if len(message) > CAPACITY_BYTES:
            raise ValueError(f"the limit for a video is {CAPACITY_BYTES // 10**6} MB")
        deadline = time.monotonic() + CALL_SECONDS
        while not ray.get(self._buffer.put.remote(message), timeout=CALL_SECONDS):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the driver's buffer stayed full for {CALL_SECONDS:g} s")
            time.sleep(0.2)

    @property
    def _buffer(self) -> Any:
        if not ray.is_initialized():
            raise ConnectionError("this worker has left the cluster")
        self._found = self._found or ray.get_actor(self._name, namespace=_NAMESPACE)
        return self._found
