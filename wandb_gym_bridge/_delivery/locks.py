"""The lock that tells a live job's outbox from a dead one's."""

import contextlib
import os
import weakref
from pathlib import Path

import filelock
from filelock import Timeout  # now, as on Python 3.15 its first use would import, on our thread

FILE_NAME = "lock"
_made: weakref.WeakSet[filelock.BaseFileLock] = weakref.WeakSet()


def acquire(outbox: str | Path) -> filelock.BaseFileLock | None:
    """None if a live job has it."""
    lock = filelock.FileLock(Path(outbox, FILE_NAME), thread_local=False)
    _made.add(lock)
    with contextlib.suppress(Timeout):
        lock.acquire(blocking=False)
    return lock if lock.is_locked else None


def is_free(outbox: str | Path) -> bool:
    lock = acquire(outbox)
    if lock:
        lock.release()
    return lock is not None


def _close_inherited() -> None:
    """Before filelock 4, a forked child keeps its parent's lock held after the parent's death."""
    for lock in list(_made):
        descriptor = lock._context.lock_file_fd
        lock._context.lock_file_fd = None  # so it never unlocks
        if descriptor is not None:
            os.close(descriptor)


if hasattr(os, "register_at_fork") and int(filelock.__version__.partition(".")[0]) < 4:
    os.register_at_fork(after_in_child=_close_inherited)
