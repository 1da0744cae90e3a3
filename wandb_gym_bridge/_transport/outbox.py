"""A run's outbox: a private folder that any process fills, by atomic rename.

docs/architecture.md describes the format.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core import files
from .._core.clip import Clip, new_id
from .._media.probe import Probe

VERSION = 1
_MAX_ENTRY_BYTES = 1_000_000
_STAGED = re.compile(r"[0-9a-f]+\.video")
_CLIP_FIELDS = tuple(field.name for field in dataclasses.fields(Clip))
_STATE_FIELDS = ("digest", "key", "in_row", "step")


class NewerFormat(ValueError):
    """A later release wrote the entry."""


@dataclass(frozen=True)
class Outbox:
    folder: str
    run: str  # "project/id"

    @classmethod
    def new(cls, root: str, run: str) -> Outbox:
        """Nothing is on disk until something is put in."""
        return cls(os.path.join(os.path.abspath(root), f"{name_for(run)}-{new_id()}"), run)

    def make(self) -> str:
        """Returns a folder in which a source may write a clip."""
        if not os.path.isdir(Path(self.folder, "ready")):
            Path(self.folder).mkdir(0o700, parents=True, exist_ok=True)
            Path(self.folder, "held").mkdir(exist_ok=True)
            Path(self.folder, "ready").mkdir(exist_ok=True)
            Path(self.folder, ".gitignore").write_text("*\n")
        return self.folder

    def stage(self, path: str) -> str:
        """Copy a video in, and return its name. A link would not do: recorders overwrite files."""
        copy = Path(self.make(), f"{new_id()}.video")
        try:
            shutil.copyfile(path, copy)
        except BaseException:
            copy.unlink(missing_ok=True)
            raise
        return copy.name

    def put(self, content: dict[str, Any]) -> None:
        self.make()
        self.write(Path(self.folder, "ready", f"{time.time_ns():020}-{new_id()}.json"), content)

    def write(self, path: Path, content: dict[str, Any]) -> None:
        text = json.dumps({**content, "version": VERSION, "run": self.run})
        files.write_whole(path, text.encode(), self.folder)

    def paths(self, stage: str) -> list[Path]:
        """The entries that are "ready" or "held", oldest first."""
        names = sorted(files.names_in(f"{self.folder}/{stage}"))
        return [Path(self.folder, stage, name) for name in names]

    def is_empty(self) -> bool:
        return not (self.paths("held") or self.paths("ready"))


def name_for(run: str) -> str:
    """How the names of a run's outboxes begin."""
    return f"{files.PREFIX}-outbox-{hashlib.sha256(run.encode()).hexdigest()[:12]}"


def read_entry(path: Path) -> dict[str, Any]:
    """Raises `ValueError` for what is half-written, foreign or newer."""
    if not path.is_file() or path.stat().st_size > _MAX_ENTRY_BYTES:
        raise ValueError("it is no entry of an outbox")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise ValueError("it is half-written, or is not JSON") from None
    if not isinstance(content, dict) or "version" not in content:
        raise ValueError("it is no entry of an outbox")
    if content["version"] != VERSION:
        raise NewerFormat(f"it has format version {content['version']}, which needs a newer bridge")
    return content


def _only(names: Collection[str], fields: object) -> dict[str, Any]:
    """A later release may have written more fields, which are ignored."""
    if not isinstance(fields, dict):
        raise TypeError("not a JSON object")
    return {name: value for name, value in fields.items() if name in names}


@dataclass(eq=False)
class Entry:
    """A clip that the delivery thread holds, with how far it has come, for the next job."""

    outbox: Outbox
    path: Path
    file: Path
    clip: Clip
    digest: str = ""  # of the bytes as published
    key: str | None = None  # once it is uploaded
    in_row: bool = False
    step: int | None = None  # of that row
    media: Probe = dataclasses.field(init=False)  # what its file holds

    @classmethod
    def hold(cls, outbox: Outbox, path: Path, content: dict[str, Any]) -> Entry:
        if content.get("run") != outbox.run:
            raise ValueError("it belongs to another run")
        try:
            name = content["file"]
            is_staged = _STAGED.fullmatch(name) and Path(outbox.folder, name).is_file()
            clip = Clip(**_only(_CLIP_FIELDS, content["clip"]))
            state = _only(_STATE_FIELDS, content.get("state", {}))
        except (KeyError, TypeError):
            raise ValueError("it lacks a field, or has one of the wrong type") from None
        if not is_staged:
            raise ValueError("its video is missing")
        held = Path(outbox.folder, "held", path.name)
        files.replace(path, held)
        return cls(outbox, held, Path(outbox.folder, name), clip, **state)

    def save(self) -> None:
        state = {name: getattr(self, name) for name in _STATE_FIELDS}
        content = {"file": self.file.name, "clip": dataclasses.asdict(self.clip), "state": state}
        # Only a job that resumes after a kill reads this, so a full disk must not stop the row.
        with contextlib.suppress(OSError):
            self.outbox.write(self.path, content)

    def remove(self) -> None:
        for path in (self.path, self.file):
            with contextlib.suppress(OSError):
                path.unlink()
