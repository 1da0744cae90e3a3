"""Reads a run's outboxes: its own, and those that its dead jobs left."""

import contextlib
import dataclasses
import os
import shutil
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
from . import leftovers, locks

_ALIVE = "alive"  # a file that a job touches while its clips are in rows
_ALIVE_SECONDS = 5.0  # by which that may lag


class Resumed(NamedTuple):
    """What the server had of a run when this job began."""

    next_step: int
    last_row_time: float


class OutboxReader:
    def __init__(self, own: Outbox, missed: Counter[str]) -> None:
        self._own = own
        self._missed = missed
        self._root = Path(own.folder).parent
        self._locks: dict[Outbox, filelock.BaseFileLock | None] = {}
        self.unread: dict[Path, Outbox] = {}  # adopted entries, and those to be tried again
        self._first_missing: dict[Outbox, int] = {}  # the step, for each that was adopted
        self._left: set[str] = set()  # the names of entries that are damaged

    def claim(self) -> None:
        """Make and lock our own, again if it has gone."""
        if self._own in self._locks and Path(self._own.folder, locks.FILE_NAME).exists():
            return
        is_first = self._own not in self._locks
        self._locks[self._own] = None
        with guarded("prepare", self._own.folder, "Give wandb.init another `dir`."):
            self._own.make()
            Path(self._own.folder, locks.FILE_NAME).touch()
            self._locks[self._own] = locks.acquire(self._own.folder)
        if is_first:
            with guarded("clear away old outboxes in", str(self._root)):
                leftovers.prune(self._root)

    def adopt(self, resumed: Resumed | None) -> None:
        """Take over this run's other outboxes, where no live job holds the lock."""
        # An offline job may have named no project, which its run then got from `wandb sync`.
        for run in {self._own.run, "/" + self._own.run.rpartition("/")[2]}:
            for folder in leftovers.owned_in(self._root, name_for(run)):
                outbox = Outbox(str(folder), run)
                if outbox == self._own or outbox in self._locks:
                    continue
                lock = locks.acquire(folder)
                if lock:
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
            entry.digest = entry.digest or files.sha256(entry.file)
            entry.media = probe(entry.file)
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
            entry.clip = dataclasses.replace(entry.clip, began=None, ended=None)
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
    for notice in leftovers.owned_in(outbox.parent, f"{files.PREFIX}-notice-"):
        with contextlib.suppress(OSError):
            if os.fsencode(outbox.name) in notice.read_bytes():
                notice.unlink()
