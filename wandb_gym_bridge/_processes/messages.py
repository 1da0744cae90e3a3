"""What passes between a worker and its parent. JSON and raw bytes, never a pickle."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, Protocol, TypedDict

from .._clip import Clip


class Control(TypedDict):
    """The parent's state, as workers may read it at any time."""

    settings: dict[str, Any]
    monitored: bool
    now: int
    finish_before: int  # recordings that began earlier are due: their run is ending


class Uplink(Protocol):
    """A transport's end in the worker."""

    poll_seconds: float

    def send(self, message: bytes) -> None: ...
    def read_control(self) -> Control: ...


class Downlink(Protocol):
    """A transport's end in the parent."""

    def receive(self) -> Iterable[bytes]:
        """Each message once, and those of one worker in order."""

    def write_control(self, control: Control) -> None: ...
    def close(self) -> None: ...


def encode(kind: str, payload: bytes = b"", /, **fields: Any) -> bytes:
    return json.dumps({"kind": kind, **fields}).encode() + b"\n" + payload


def decode(message: bytes) -> tuple[dict[str, Any], bytes]:
    header, _, payload = message.partition(b"\n")
    return json.loads(header), payload


def describe(clip: Clip) -> dict[str, Any]:
    """The fields that mean the same in another process."""
    names = {field.name for field in dataclasses.fields(clip)} - {"data", "origin"}
    return {name: getattr(clip, name) for name in names}
