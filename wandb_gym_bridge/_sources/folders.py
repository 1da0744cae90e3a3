"""Finds the mp4s that any other code writes. It polls, as network file systems send no events."""

from __future__ import annotations

import os
import threading
import time

from .. import _outlet
from .._clip import Clip, Origin
from .._guard import guarded, warn
from .._media import mp4 as _mp4
from .._outlet import Fact

POLL_SECONDS = 1.0
MAX_DUTY = 0.02  # the share of one core that scanning may take

# Not the path, so that a renamed file is the same and an overwritten one is new.
Signature = tuple[int, int, int]


class Watcher:
    def __init__(self) -> None:
        self.folders: list[str] = []
        self.origin = Origin.here()
        self._lock = threading.RLock()
        self._done: set[Signature] = set()
        self._seen_once: set[Signature] = set()
        self._not_whole: set[Signature] = set()
        self._stopped: threading.Event | None = None

    def add(self, folder: str | os.PathLike[str]) -> None:
        path = os.path.realpath(os.path.expanduser(folder))
        if os.path.exists(path) and not os.path.isdir(path):
            raise NotADirectoryError(f"{os.fspath(folder)} is a file. Pass the folder to watch.")
        with self._lock:
            if path in self.folders:
                return
            if self._stopped:
                covered = self._list(self.folders).keys()
                self._done |= self._list([path]).keys() - covered
            self.folders.append(path)

    def start(self) -> None:
        """Deliver what appears from now on."""
        with self._lock:
            if not self.folders:
                return
            _outlet.current().note(Fact.FOLDER_WATCHED, ", ".join(self.folders))
            if self._stopped:
                return
            self.origin = Origin.here()
            self._done = set(self._list(self.folders))
            self._stopped = threading.Event()
            threading.Thread(
                target=self._poll, args=(self._stopped,), name="wandb-gym-bridge-watch", daemon=True
            ).start()

    def stop(self) -> None:
        with self._lock:
            if self._stopped:
                self._stopped.set()
            self._stopped = None

    def scan(self, *, last: bool = False) -> float:
        """Deliver each whole file that has not changed since the scan before, or all if `last`.

        Returns the seconds that listing took.
        """
        with self._lock:
            if not self._stopped:
                return 0
            start = time.monotonic()
            files = self._list(self.folders)
            seconds = time.monotonic() - start
            # A listing can fail for a moment, so `_done` forgets nothing that it lacks.
            new = files.keys() - self._done
            due = new if last else (new & self._seen_once) - self._not_whole
            self._seen_once = new
            self._not_whole &= new
            for signature in sorted(due):
                with guarded("deliver", files[signature]):
                    self._deliver(files[signature], signature, last)
            return seconds

    def _deliver(self, path: str, signature: Signature, last: bool) -> None:
        try:
            clip = Clip.read(path, origin=self.origin, source="folder")
            if _signature(path) != signature:
                return
        except FileNotFoundError:
            return
        except (OSError, _mp4.NotWhole) as error:
            if last:
                self._done.add(signature)
                _outlet.current().lose(self.origin)
                warn(
                    f"{path} is lost: {error}. Close its writer before the run ends.",
                    topic="watched file",
                )
            elif isinstance(error, _mp4.NotWhole):
                self._not_whole.add(signature)
            return
        self._done.add(signature)
        _outlet.current().deliver(clip)

    def _poll(self, stopped: threading.Event) -> None:
        seconds = 0.0
        while not stopped.wait(max(POLL_SECONDS, seconds / MAX_DUTY)):
            with guarded("watch", ", ".join(self.folders)):
                seconds = self.scan()

    @staticmethod
    def _list(folders: list[str]) -> dict[Signature, str]:
        files = {}
        for path in (path for folder in folders for path in _mp4.find_files(folder)):
            try:
                files[_signature(path)] = path
            except OSError:  # it vanished
                continue
        return files


def _signature(path: str) -> Signature:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_ino, status.st_size
