"""File operations that several layers need."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from .clip import new_id

T = TypeVar("T")

PREFIX = ".wandb-gym-bridge"  # starts the name of all that we put among the user's files
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".gif")
_BUSY_SECONDS = 2.0


def draft_in(folder: str | Path, suffix: str = ".part") -> Path:
    return Path(folder, f"{PREFIX}-{new_id()}{suffix}").absolute()


def patiently(action: Callable[[], T]) -> T:
    """Windows refuses to rename or remove an open file, and to open one that is being replaced."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


def replace(source: str | Path, target: str | Path) -> None:
    patiently(lambda: os.replace(source, target))


def write_whole(
    path: Path, data: bytes, draft_folder: str | Path | None = None, mode: int = 0o600
) -> None:
    """Readers see the old content or the new. By default only the owner may read."""
    draft = draft_in(draft_folder or path.parent)
    try:
        draft.touch(mode)
        draft.write_bytes(data)
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def sha256(path: str | Path, salt: bytes = b"") -> str:
    digest = hashlib.sha256(salt)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def names_in(folder: str | Path) -> list[str]:
    """A folder that does not exist has none."""
    with contextlib.suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


def walk(folder: str) -> Iterator[os.DirEntry[str]]:
    """All below `folder`, but for wandb's run folders and ours. `os.walk` would recurse."""
    pending = [folder]
    while pending:
        parent = pending.pop()
        try:
            entries = [entry for entry in os.scandir(parent) if not entry.name.startswith(PREFIX)]
        except OSError:  # it vanished, or is not ours to read
            continue
        if parent == folder or not any(entry.name.endswith(".wandb") for entry in entries):
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                yield entry


def is_video(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(VIDEO_SUFFIXES) and not entry.is_dir(follow_symlinks=False)
