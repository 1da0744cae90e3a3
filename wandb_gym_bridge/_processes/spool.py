"""A transport on one machine: a private folder, where files appear by atomic rename."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from .messages import Control

_CONTROL = "control.json"
_READY = "ready"


class Spool:
    """The parent's end, which owns the folder."""

    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="wandb-gym-bridge-")  # mode 700
        self._ready = os.path.join(self.folder, _READY)
        self._remove = weakref.finalize(self, _remove_if_owner, self.folder, os.getpid())
        os.mkdir(self._ready)

    def receive(self) -> Iterator[bytes]:
        # At exit the folder is removed before the last envs are finalized.
        for name in sorted(os.listdir(self._ready)) if self._remove.alive else ():
            file = Path(self._ready, name)
            message = file.read_bytes()
            file.unlink()
            yield message

    def write_control(self, control: Control) -> None:
        if self._remove.alive:
            _publish(self.folder, _CONTROL, json.dumps(control).encode())

    def close(self) -> None:
        self._remove()


class SpoolWriter:
    """A worker's end."""

    poll_seconds = 0.1

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._numbers = itertools.count()

    def send(self, message: bytes) -> None:
        name = f"{next(self._numbers):012}-{os.getpid()}"
        _publish(self._folder, os.path.join(_READY, name), message)

    def read_control(self) -> Control:
        control: Control = json.loads(Path(self._folder, _CONTROL).read_bytes())
        return control


def _publish(folder: str, name: str, content: bytes) -> None:
    draft = Path(folder, f"draft-{os.getpid()}-{threading.get_ident()}")
    try:
        draft.write_bytes(content)
        draft.replace(Path(folder, name))
    finally:
        draft.unlink(missing_ok=True)


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
