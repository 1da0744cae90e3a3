"""Finds the videos that any other code writes. It polls, as network file systems send no events."""

import contextlib
import os
import threading
import time
from queue import Empty, SimpleQueue
from typing import NamedTuple

from .._core import files, process_state
from .._core.clip import Clip, Origin, new_id
from .._core.guard import guarded
from .._core.threads import OurThread
from .._media.probe import Unfit, probe
from .._transport import publishing, status
from .._transport.status import Fact, PendingClip

POLL_SECONDS = 1.0
MAX_DUTY = 0.02  # the share of one core that scanning may take
_JOIN_SECONDS = 30.0


class Signature(NamedTuple):
    """Not the path, so that a renamed file is the same and an overwritten one is new."""

    modified: int
    inode: int
    size: int


class _Polling(NamedTuple):
    thread: threading.Thread
    stop: SimpleQueue[None]


class Watcher:
    """Takes no lock: a file that two scans find at once has one id, and so arrives once."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self._id = new_id()
        self._origin = Origin.here()
        self._done: set[Signature] = set()
        self._seen_once: set[Signature] = set()
        self._not_whole: set[Signature] = set()
        self._polling: _Polling | None = None

    def add(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(os.fspath(folder), str):
            raise TypeError(f"folder must be a string or a path, not {folder!r}")
        path = os.path.realpath(os.path.expanduser(folder))
        if os.path.exists(path) and not os.path.isdir(path):
            raise NotADirectoryError(f"{os.fspath(folder)} is a file. Pass the folder to watch.")
        if path in self.folders:
            return
        if self._polling:
            self._done |= self._list([path]).keys() - self._list(self.folders).keys()
        self.folders.append(path)

    def start(self) -> None:
        """Deliver what appears from now on."""
        if not self.folders:
            return
        status.note(Fact.FOLDER_WATCHED, ", ".join(self.folders))
        if self._polling:
            return
        self._id = new_id()
        self._origin = Origin.here()
        self._done = set(self._list(self.folders))
        stop: SimpleQueue[None] = SimpleQueue()
        thread = OurThread("watch", lambda: self._poll(stop))
        thread.start()
        self._polling = _Polling(thread, stop)
        status.opened(self._id, PendingClip(self.folders[0], self._origin, self._end, last=True))

    def _end(self) -> None:
        if self._polling:
            thread, stop = self._polling
            stop.put(None)
            thread.join(_JOIN_SECONDS)
            self.scan(last=True)
        self._polling = None
        status.closed(self._id)

    def scan(self, *, last: bool = False) -> float:
        """Deliver each whole file that has not changed since the scan before, or all if `last`.

        Returns the seconds that listing took.
        """
        if not self._polling:
            return 0
        start = time.monotonic()
        videos = self._list(self.folders)
        seconds = time.monotonic() - start
        # A listing can fail for a moment, so `_done` forgets nothing that it lacks.
        new = videos.keys() - self._done
        due = new if last else (new & self._seen_once) - self._not_whole
        self._seen_once = new
        self._not_whole &= new
        for signature in sorted(due):
            with guarded("deliver", videos[signature]):
                self._deliver(videos[signature], signature, last)
        return seconds

    def _deliver(self, path: str, signature: Signature, last: bool) -> None:
        try:
            is_whole = probe(path).finished
        except (Unfit, OSError):  # the latter on Windows, while its writer has it open
            is_whole = False
        if not (is_whole or last):
            self._not_whole.add(signature)
            return
        clip = Clip.named(path, source="folder", id=f"{self._id}{tuple(signature)}")
        staged = publishing.stage(clip, self._origin)
        with contextlib.suppress(FileNotFoundError):
            if staged and not last and _signature(path) != signature:
                staged.cancel()
                return
        if staged:
            staged.send()
        self._done.add(signature)

    def _poll(self, stop: SimpleQueue[None]) -> None:
        seconds = 0.0
        while True:
            with contextlib.suppress(Empty):
                stop.get(timeout=max(POLL_SECONDS, seconds / MAX_DUTY))
                return
            with guarded("watch", ", ".join(self.folders)):
                seconds = self.scan()

    @staticmethod
    def _list(folders: list[str]) -> dict[Signature, str]:
        videos = {}
        for entry in (entry for folder in folders for entry in files.walk(folder)):
            if files.is_video(entry):
                with contextlib.suppress(OSError):  # it vanished
                    videos[_signature(entry.path)] = entry.path
        return videos


watcher = process_state.part(Watcher)


def _signature(path: str) -> Signature:
    stat = os.stat(path)
    return Signature(stat.st_mtime_ns, stat.st_ino, stat.st_size)
