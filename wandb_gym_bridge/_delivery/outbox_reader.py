"""Reads a run's outboxes: its own, and those that its dead jobs left."""

import contextlib
import dataclasses
import os
import shutil
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import filelock

from .._core import files
from .._core.guard import guarded, warn
from .._media.probe import probe
from .._transport.outbox import Entry, NewerFormat, Outbox, name_for, read_entry
from .._transport.status import LOST, WorkerReport

# For what dead jobs leave in one folder, newest first.
MAX_DAYS, MAX_MEGABYTES, MAX_OUTBOXES = 30, 5000, 1000
_EMPTY_SECONDS = 3600  # before which a live job may not have locked it yet
_ALIVE = "alive"  # a file that a job touches while its clips are in rows
_ALIVE_SECONDS = 5.0  # by which that may lag
_LOCK = "lock"  # tells a live job's outbox from a dead one's
_made: weakref.WeakSet[filelock.BaseFileLock] = weakref.WeakSet()


class Resumed(NamedTuple):
    """What the server had of a run when this job began."""

    next_step: int
    last_row_time: float


class OutboxReader:
    def __init__(self, own: Outbox, missed: Counter[str]) -> None:
        self._own, self._missed = own, missed
        self._root = Path(own.folder).parent
        self._locks: dict[Outbox, filelock.BaseFileLock | None] = {}
        self.unread: dict[Path, Outbox] = {}  # adopted entries, and those to be tried again
        self._first_missing: dict[Outbox, int] = {}  # the step, for each that was adopted
        self._left: set[str] = set()  # the names of entries that are damaged

    def claim(self) -> None:
        """Make and lock our own, again if it has gone."""
        if self._own in self._locks and Path(self._own.folder, _LOCK).exists():
            return
        is_first, self._locks[self._own] = self._own not in self._locks, None
        with guarded("prepare", self._own.folder, "Give wandb.init another `dir`."):
            self._own.make()
            Path(self._own.folder, _LOCK).touch()
            self._locks[self._own] = _lock(self._own.folder)
        if is_first:
            with guarded("clear away old outboxes in", str(self._root)):
                _prune(self._root)

    def adopt(self, resumed: Resumed | None) -> None:
        """Take over this run's other outboxes, where no live job holds the lock."""
        # An offline job may have named no project, which its run then got from `wandb sync`.
        for run in {self._own.run, "/" + self._own.run.rpartition("/")[2]}:
            for folder in _mine(self._root, name_for(run)):
                outbox = Outbox(str(folder), run)
                is_new = outbox != self._own and outbox not in self._locks
                if is_new and (lock := _lock(folder)):
                    self._locks[outbox] = lock
                    _remove_notices(folder)
                    self._first_missing[outbox] = _first_missing_step(folder, resumed)
                    paths = outbox.paths("held") + outbox.paths("ready")
                    self.unread.update(dict.fromkeys(paths, outbox))

    def has_news(self) -> bool:
        """Safe on any thread."""
        try:
            names = set(os.listdir(f"{self._own.folder}/ready")) - self._left
            return bool(names and names - {path.name for path in self.unread.copy()})
        except OSError:
            return False

    def receive(self) -> list[Entry | WorkerReport]:
        """New clips, and workers' reports."""
        items: list[Entry | WorkerReport] = []
        self.unread.update(dict.fromkeys(self._own.paths("ready"), self._own))
        for path, outbox in list(self.unread.items()):
            del self.unread[path]
            if path.name not in self._left:
                with self._reading(outbox, path):
                    item = self._read(outbox, path)
                    if outbox == self._own or isinstance(item, Entry):  # not a dead job's report
                        items.append(item)
        return items

    def inspect(self, entry: Entry) -> bool:
        """Read what delivery needs of the entry's video. Returns whether that could be done."""
        with self._reading(entry.outbox, entry.path):
            entry.digest, entry.media = entry.digest or files.sha256(entry.file), probe(entry.file)
            return True
        return False

    def note_alive(self) -> None:
        for outbox in self._locks:
            with contextlib.suppress(OSError):
                Path(outbox.folder, _ALIVE).touch()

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
            if outbox.is_empty():
                shutil.rmtree(outbox.folder, ignore_errors=True)

    def _read(self, outbox: Outbox, path: Path) -> Entry | WorkerReport:
        content = read_entry(path)
        if "report" in content:
            path.unlink()
            return cast(WorkerReport, content["report"])
        entry = Entry.hold(outbox, path, content)
        if outbox != self._own:  # its times are those of another clock
            entry.clip, entry.ended = dataclasses.replace(entry.clip, began=None), None
            if entry.in_row and (entry.step is None or entry.step >= self._first_missing[outbox]):
                entry.in_row = False  # the run is not known to have that row
                entry.save()
        return entry

    @contextlib.contextmanager
    def _reading(self, outbox: Outbox, path: Path) -> Iterator[None]:
        """No fault removes an entry: one that is damaged is left, and any other is tried again."""
        with guarded("read", str(path), "Its video is kept, and tried again.") as attempt:
            try:
                yield
            except (ValueError, FileNotFoundError) as error:
                self._left.add(path.name)
                self._missed[LOST] += 1
                is_newer = isinstance(error, NewerFormat)
                cure = "Upgrade wandb-gym-bridge." if is_newer else "You can delete that file."
                warn(f"{path} is left unsent: {error}. {cure}")
        if attempt.failed:
            self.unread[path] = outbox


def leftovers(root: Path) -> Iterator[tuple[str, int]]:
    """The run and the number of clips in each outbox that a dead job left."""
    for folder in _mine(root, f"{files.PREFIX}-outbox-"):
        if _is_free(folder) and (runs := _runs_of_clips(folder)):
            yield runs[0], len(runs)


def _first_missing_step(outbox: Path, resumed: Resumed | None) -> int:
    """Of a dead job's rows, those before this step are known to have reached the server."""
    if resumed is None:
        return 0
    with contextlib.suppress(FileNotFoundError):
        if resumed.last_row_time > (outbox / _ALIVE).stat().st_mtime + _ALIVE_SECONDS:
            return 0  # another job has logged since, perhaps at the same steps
    return resumed.next_step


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
            is_empty = age > _EMPTY_SECONDS and Outbox(str(path), "").is_empty()
            if (is_over or is_empty) and _is_free(path):
                if runs := _runs_of_clips(path):
                    warn(
                        f"Removed {len(runs)} videos that a killed job of run {runs[0]} left in "
                        f"{path}. They are kept for {MAX_DAYS} days, up to {MAX_MEGABYTES:,} MB: "
                        "resume such a run, or use `wandb-gym-bridge upload --id`, sooner.",
                        topic="pruned",
                    )
                shutil.rmtree(path)


def _lock(folder: str | Path) -> filelock.BaseFileLock | None:
    """None if a live job has it."""
    lock = filelock.FileLock(Path(folder, _LOCK), thread_local=False)
    _made.add(lock)
    with contextlib.suppress(filelock.Timeout):
        lock.acquire(blocking=False)
    return lock if lock.is_locked else None


def _is_free(folder: str | Path) -> bool:
    if lock := _lock(folder):
        lock.release()
    return lock is not None


def _close_inherited() -> None:
    """Before filelock 4, a forked child keeps its parent's lock held after the parent's death."""
    for context in [lock._context for lock in _made]:
        descriptor, context.lock_file_fd = context.lock_file_fd, None  # so it never unlocks
        if descriptor is not None:
            os.close(descriptor)


if hasattr(os, "register_at_fork") and int(filelock.__version__.partition(".")[0]) < 4:
    os.register_at_fork(after_in_child=_close_inherited)
