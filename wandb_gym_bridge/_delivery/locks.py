"""The lock that tells a live job's outbox from a dead one's."""

from __future__ import annotations

import os
from pathlib import Path

import filelock

NAME = "lock"
_held: set[filelock.BaseFileLock] = set()


def acquire(folder: str | Path) -> filelock.BaseFileLock | None:
    """None if a live job has it."""
    lock = filelock.FileLock(Path(folder, NAME), thread_local=False)
    _held.add(lock)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        _held.discard(lock)
        return None
    return lock


def release(lock: filelock.BaseFileLock) -> None:
    lock.release()
    _held.discard(lock)


def is_free(folder: str | Path) -> bool:
    if lock := acquire(folder):
        release(lock)
    return lock is not None


def _close_inherited() -> None:
    """Before filelock 4, a forked child keeps its parent's lock held after the parent's death."""
    while _held:
        context = _held.pop()._context
        descriptor, context.lock_file_fd = context.lock_file_fd, None  # so it never unlocks
        if descriptor is not None:
            os.close(descriptor)


if hasattr(os, "register_at_fork") and int(filelock.__version__.partition(".")[0]) < 4:
    os.register_at_fork(after_in_child=_close_inherited)
