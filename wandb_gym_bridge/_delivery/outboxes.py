"""The outboxes that one run drains: its own, and those that its dead jobs left."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._core import files
from .._core.guard import guarded, warn
from .._transport.outbox import Entry, Outbox, name_for, read_entry

if TYPE_CHECKING:
    from filelock import BaseFileLock

# For what dead jobs leave in one folder, newest first.
MAX_DAYS, MAX_MEGABYTES, MAX_OUTBOXES = 30, 5000, 1000
_EMPTY_SECONDS = 3600  # before which a live job may not have locked it yet
_LOCK = "lock"


class Outboxes:
    def __init__(self, own: Outbox) -> None:
        self._own = own
        self._root = Path(own.folder).parent
        self._locks: dict[Outbox, BaseFileLock | None] = {}
        self._left: set[Path] = set()

    def claim(self) -> None:
        """Make and lock our own, again if it has gone."""
        if self._own in self._locks and Path(self._own.folder, _LOCK).exists():
            return
        is_first, self._locks[self._own] = self._own not in self._locks, None
        with guarded("prepare", self._own.folder, "Give wandb a `dir` that has room."):
            self._own.make()
            Path(self._own.folder, _LOCK).touch()
            self._locks[self._own] = _lock(self._own.folder)
        if is_first:
            with guarded("clear away old outboxes in", str(self._root)):
                _prune(self._root)

    def adopt(self) -> Iterator[Entry]:
        """The clips in this run's other outboxes, where no live job holds the lock."""
        for folder in _mine(self._root, name_for(self._own.run)):
            outbox = Outbox(str(folder), self._own.run)
            if outbox != self._own and outbox not in self._locks and (lock := _lock(folder)):
                self._locks[outbox] = lock
                _remove_notices(folder)
                for item in self._read(outbox, outbox.paths("held") + outbox.paths("ready")):
                    if isinstance(item, Entry):  # its times are those of another clock
                        item.clip, item.ended = dataclasses.replace(item.clip, began=None), None
                        yield item

    def receive(self) -> Iterator[Entry | dict[str, Any]]:
        """New clips, and workers' reports."""
        return self._read(self._own, self._own.paths("ready"))

    def release(self) -> None:
        """Remove each outbox that holds no entry."""
        while self._locks:
            outbox, lock = self._locks.popitem()
            if lock:
                lock.release()
            for path in outbox.paths("ready"):
                with contextlib.suppress(ValueError, OSError):
                    if "report" in read_entry(path):
                        path.unlink()
            if not (outbox.paths("held") or outbox.paths("ready")):
                shutil.rmtree(outbox.folder, ignore_errors=True)

    def _read(self, outbox: Outbox, paths: list[Path]) -> Iterator[Entry | dict[str, Any]]:
        for path in paths:
            if path in self._left:
                continue
            try:
                content = read_entry(path)
                if "report" in content:
                    path.unlink()
                item = content.get("report") or Entry.hold(outbox, path, content)
            except (ValueError, OSError) as error:
                self._left.add(path)
                warn(f"{path} is left unsent: {error}. Upgrade the bridge, or remove it.")
            else:
                yield item


def leftovers(root: Path) -> Iterator[tuple[str, int]]:
    """The run and the number of clips in each outbox that a dead job left."""
    for folder in _mine(root, f"{files.PREFIX}-outbox-"):
        if lock := _lock(folder):
            lock.release()
            if runs := _runs_of_clips(folder):
                yield runs[0], len(runs)


def _remove_notices(outbox: Path) -> None:
    """Those by which its dead job sent workers there."""
    for notice in _mine(outbox.parent, f"{files.PREFIX}-notice-"):
        with contextlib.suppress(OSError):
            if os.fsencode(outbox.name) in notice.read_bytes():
                notice.unlink()


def _runs_of_clips(folder: Path) -> list[str]:
    runs = []
    for path in folder.glob("*/*.json"):
        with contextlib.suppress(ValueError, OSError):
            if "clip" in (content := read_entry(path)):
                runs.append(str(content.get("run")))
    return runs


def _lock(folder: str | Path) -> BaseFileLock | None:
    import filelock

    lock = filelock.FileLock(Path(folder, _LOCK), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    return lock


def _mine(root: Path, prefix: str) -> list[Path]:
    """Oldest first. Another user's folder is never read."""
    found = []
    for path in root.glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if not hasattr(os, "getuid") or status.st_uid == os.getuid():
                found.append((status.st_mtime, path))
    return [path for _, path in sorted(found)]


def _prune(root: Path) -> None:
    megabytes = 0.0
    for number, path in enumerate(reversed(_mine(root, f"{files.PREFIX}-"))):
        with contextlib.suppress(OSError):  # its job may be removing it too
            age = time.time() - path.stat().st_mtime
            if not path.is_dir():  # a notice to workers, which a live job would put back
                if age > MAX_DAYS * 86400:
                    path.unlink()
                continue
            megabytes += sum(video.stat().st_size for video in path.glob("*.video")) / 1e6
            is_over = age > MAX_DAYS * 86400 or megabytes > MAX_MEGABYTES or number >= MAX_OUTBOXES
            is_empty = age > _EMPTY_SECONDS and not any(path.glob("*/*"))
            if (is_over or is_empty) and (lock := _lock(path)):
                lock.release()
                if runs := _runs_of_clips(path):
                    warn(
                        f"Removed {len(runs)} videos that a killed job of run {runs[0]} left in "
                        f"{path}. They are kept for {MAX_DAYS} days, up to {MAX_MEGABYTES:,} MB: "
                        "resume such a run, or use `wandb-gym-bridge upload --id`, sooner.",
                        topic="pruned",
                    )
                shutil.rmtree(path)
