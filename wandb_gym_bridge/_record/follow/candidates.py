"""The traces that may yet be rendered, in a folder that all of the job's processes share.

A process keeps the best, the worst and the latest episode of each env, and files them as they
change, a few times a second at most. The selector ends a window by taking the files away.
"""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ..._core import files, process_state
from ..._core.budgets import TimeShare
from ..._core.clip import Origin, clock
from ..._core.guard import guarded, warn
from ..._core.training_step import Progress
from ..._transport import routing
from ..._transport.outbox import Outbox
from ..trace import Trace

SUFFIX, SETUP_SUFFIX = ".trace", ".setup"
# What a file is taken to cost, so that a week of them does not wear a shared disk.
_FILE_SECONDS, _BYTES_A_SECOND, BURST_SECONDS = 0.5, 1e6, 60.0


class Entry(NamedTuple):
    """A trace's file name, which says enough to choose without opening it."""

    time: int
    pid: int
    env_steps: int
    name: str
    kind: str  # "first", or how the episode ended
    succeeded: int
    episode_return: float
    cause: int  # a number for its failure
    setup: str

    @property
    def file(self) -> str:
        return ",".join(map(str, self._replace(name=quote(self.name, "")[:100]))) + SUFFIX

    @classmethod
    def parse(cls, file: str) -> Entry:
        kinds: Any = int, int, int, unquote, str, int, float, int, str
        texts = file.removesuffix(SUFFIX).split(",")
        return cls._make(kind(text) for kind, text in zip(kinds, texts, strict=True))


def number_for(cause: str) -> int:
    return zlib.crc32(cause.encode(errors="replace"))


def folder_in(outbox: Outbox) -> Path:
    return Path(outbox.folder, "traces")


def read(outbox: Outbox, file: str) -> bytes:
    """It will be unpickled, and whoever may write beside an outbox could have swapped that."""
    path = folder_in(outbox) / file
    with path.open("rb") as opened:
        found = os.fstat(opened.fileno())
        is_link = found.st_nlink > 1 or not os.path.samestat(found, path.lstat())
        if hasattr(os, "getuid") and (is_link or found.st_uid != os.getuid()):
            raise PermissionError(f"{path} is a link, or another user's")
        return opened.read()


def files_in(outbox: Outbox) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return os.listdir(folder_in(outbox))
    return []


def winners(episodes: Sequence[Entry]) -> dict[str, Entry]:
    """Of episodes given oldest first. Success ranks above return, and a tie goes to the newer."""

    def score(entry: Entry) -> tuple[int, float]:
        return entry.succeeded, entry.episode_return

    newest_first = list(reversed(episodes))
    found = {"latest": newest_first[0], "best": max(newest_first, key=score)}
    newest_first.remove(found["best"])
    return {**found, "worst": min(newest_first, key=score)} if newest_first else found


class LocalCandidates:
    """One process's share. It takes no lock: a race can only leave a file too many."""

    def __init__(self, outbox: Outbox) -> None:
        self.pace = TimeShare(1, BURST_SECONDS)
        self._outbox = outbox
        self._groups: dict[tuple[str, str, int], list[Entry]] = {}  # by name, kind and cause
        self._unfiled: dict[Entry, Trace] = {}
        self._filed: dict[Entry, str] = {}

    def offer(self, trace: Trace) -> None:
        process_state.of(Progress).mark()
        if is_due := self.pace.is_due():
            self._forget_taken()
        cause = number_for(trace.cause) if trace.ending == "failure" else 0
        score = int(bool(trace.success)), trace.episode_return or 0.0
        where = clock(), os.getpid(), trace.env_steps, trace.name
        entry = Entry(*where, trace.ending, *score, cause, "")
        known = len(self._groups)
        if trace.ending in ("whole", "cut") and (trace.name, "first", 0) not in self._groups:
            self._add(entry._replace(kind="first"), trace)
        self._add(entry, trace)
        if is_due or len(self._groups) > known:
            self.flush()

    def flush(self) -> None:
        """What cannot be written now, as on a full disk, is tried again by the next call."""
        with guarded("keep an episode in", self._outbox.folder):
            for entry in list(self._unfiled):
                if trace := self._unfiled.get(entry):
                    self._file(entry, trace)
            kept = {entry for group in list(self._groups.values()) for entry in group}
            for entry in self._filed.copy().keys() - kept:
                if file := self._filed.pop(entry, None):
                    (folder_in(self._outbox) / file).unlink(missing_ok=True)

    def _add(self, entry: Entry, trace: Trace) -> None:
        group = entry.name, entry.kind, entry.cause
        rivals = sorted([*self._groups.get(group, ()), entry], key=lambda each: each.env_steps)
        self._groups[group] = kept = sorted({*winners(rivals).values()})
        self._unfiled[entry] = trace
        for loser in rivals:
            if loser not in kept:
                self._unfiled.pop(loser, None)

    def _forget_taken(self) -> None:
        present = set(files_in(self._outbox))
        if taken := {entry for entry, file in self._filed.copy().items() if file not in present}:
            for group, entries in list(self._groups.items()):
                self._groups[group] = [entry for entry in entries if entry not in taken]

    def _file(self, entry: Entry, trace: Trace) -> None:
        self.pace.spend(_FILE_SECONDS)
        name, setup = trace.setup.packed()
        try:
            os.utime(folder_in(self._outbox) / f"{name}{SETUP_SUFFIX}")  # it is still in use
        except FileNotFoundError:
            self._write(f"{name}{SETUP_SUFFIX}", setup)
        file = entry._replace(setup=name).file
        self._write(file, trace.pickled())
        self._filed[entry] = file
        self._unfiled.pop(entry, None)

    def _write(self, file: str, data: bytes) -> None:
        self.pace.spend(len(data) / _BYTES_A_SECOND)
        draft, folder = files.draft_in(self._outbox.scratch()), folder_in(self._outbox)
        try:
            folder.mkdir(0o700, exist_ok=True)
            draft.touch(0o600)
            draft.write_bytes(data)
            files.replace(draft, folder / file)
        finally:
            draft.unlink(missing_ok=True)


class _CandidatesByOutbox(dict[str, LocalCandidates]):
    """By the outbox's folder."""


def release(outbox: Outbox) -> None:
    """At the run's end, in its own process: file what is held back."""
    if local := process_state.of(_CandidatesByOutbox).pop(outbox.folder, None):
        local.flush()


class CandidateSink:
    """Takes one env's traces to its run's candidates."""

    def __init__(self) -> None:
        self._origin = Origin.here()
        self._folder = ""

    def append(self, trace: Trace) -> None:
        local = process_state.of(_CandidatesByOutbox).get(self._folder)
        # To look for the run costs as much as a short episode, so it is done only before filing.
        if (local is None or local.pace.is_due()) and (local := self._find()) is None:
            return
        if way := routing.routes().parent:
            trace.process_rank, trace.worker = way.rank, way.worker if routing.parent() else None
        local.offer(trace)

    def flush(self) -> None:
        if self._folder and (local := self._find()):
            local.flush()
        self._folder = ""

    def _find(self) -> LocalCandidates | None:
        self._folder = ""
        if (target := routing.target_for(self._origin)) is None:
            return None
        with guarded("keep an episode in", target.outbox.folder):
            if target.outbox.scratch() == target.outbox.folder:
                self._folder, known = target.outbox.folder, process_state.of(_CandidatesByOutbox)
                return known.setdefault(self._folder, LocalCandidates(target.outbox))
            warn(
                "record cannot reach the envs of Ray's workers. For RLlib, use VideoCallback; "
                "else give those envs a recorder such as RecordVideo."
            )
        return None
