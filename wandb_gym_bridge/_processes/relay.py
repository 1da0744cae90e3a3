"""A transport across a Ray cluster: an actor that workers fill and the driver empties."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .inbox import Inbox, collect
from .messages import Control

CAPACITY_BYTES = 256_000_000
CALL_SECONDS = 30.0
_NAMESPACE = "wandb_gym_bridge"
_DRAIN_SECONDS = 0.2


class Mailbox:
    """The actor. It holds at most `capacity` bytes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._messages: list[bytes] = []
        self._control: Control | None = None

    def put(self, message: bytes) -> bool:
        if len(message) > self._room:
            return False
        self._room -= len(message)
        self._messages.append(message)
        return True

    def take(self) -> list[bytes]:
        messages, self._messages, self._room = self._messages, [], self._capacity
        return messages

    def set_control(self, control: Control) -> None:
        self._control = control

    def control(self) -> Control | None:
        return self._control


class Relay:
    """The driver's end, with the thread that drains it."""

    def __init__(self, name: str) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        actor_class: Any = ray.remote(Mailbox)
        self._mailbox = actor_class.options(
            name=name, namespace=_NAMESPACE, num_cpus=0, scheduling_strategy=here
        ).remote(CAPACITY_BYTES)
        self._closed = threading.Event()
        self._taking: Any = None
        self._inbox = Inbox(self, remote=True)
        threading.Thread(target=self._drain, name="wandb-gym-bridge-ray", daemon=True).start()

    def receive(self) -> Iterable[bytes]:
        if not ray.is_initialized():  # a call now would start a new cluster
            return []
        # A call that timed out still empties the mailbox, so its answer must be waited for.
        self._taking = self._taking or self._mailbox.take.remote()
        messages: list[bytes] = ray.get(self._taking, timeout=CALL_SECONDS)
        self._taking = None
        return messages

    def write_control(self, control: Control) -> None:
        if ray.is_initialized():
            ray.get(self._mailbox.set_control.remote(control), timeout=CALL_SECONDS)

    def close(self) -> None:
        self._closed.set()

    def before_shutdown(self) -> None:
        if not self._closed.is_set():
            collect([self._inbox] if self._inbox.wanted else [])
            self._inbox.close()

    def _drain(self) -> None:
        while not self._closed.wait(_DRAIN_SECONDS):
            self._inbox.drain()


class RelayWriter:
    """A worker's end. Most workers never record, so it looks for the actor only when used."""

    poll_seconds = 1.0

    def __init__(self, name: str) -> None:
        self._name = name
        self._found: Any = None

    def send(self, message: bytes) -> None:
        if len(message) > CAPACITY_BYTES:
            raise ValueError(f"the limit for a video is {CAPACITY_BYTES // 10**6} MB")
        deadline = time.monotonic() + CALL_SECONDS
        while not ray.get(self._mailbox.put.remote(message), timeout=CALL_SECONDS):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the driver's buffer stayed full for {CALL_SECONDS:g} s")
            time.sleep(_DRAIN_SECONDS)

    def read_control(self) -> Control:
        control: Control = ray.get(self._mailbox.control.remote(), timeout=CALL_SECONDS)
        return control

    @property
    def _mailbox(self) -> Any:
        if not ray.is_initialized():
            raise ConnectionError("this worker has left the cluster")
        self._found = self._found or ray.get_actor(self._name, namespace=_NAMESPACE)
        return self._found
