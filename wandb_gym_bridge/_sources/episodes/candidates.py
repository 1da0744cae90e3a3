"""The tapes that may yet be filmed, in a folder that all of the job's processes share.

A process files a tape only while it is that process's best or worst, which is seldom. It files it
at once, so a worker that dies loses nothing. The director ends a window by taking the files away.
"""

from __future__ import annotations

import os
import pickle
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..._core import files, process_state
from ..._core.clip import Origin, clock
from ..._core.guard import warn
from ..._core.ranking import Extremes
from ..._core.training_step import Progress
from ..._transport import routing
from ..._transport.outbox import Outbox

if TYPE_CHECKING:
    from .trace import Trace

_SUFFIX = ".tape"
_TRUSTED_NANOSECONDS = 100_000_000


class Entry(NamedTuple):
    """A tape's file name, which says enough to choose without opening it."""

    time: int
    pid: int
    kind: str  # "first", or how the episode ended
    score: float  # the return, or for a failure a number for its cause

    @property
    def name(self) -> str:
        return "_".join(map(str, self)) + _SUFFIX

    @classmethod
    def parse(cls, name: str) -> Entry:
        when, pid, kind, score = name.removesuffix(_SUFFIX).split("_")
        return cls(int(when), int(pid), kind, float(score))


def folder_in(outbox: Outbox) -> Path:
    return Path(outbox.folder, "tapes")


def entries(outbox: Outbox) -> list[Entry]:
    """Oldest first."""
    return sorted(Entry.parse(path.name) for path in folder_in(outbox).glob(f"*{_SUFFIX}"))


class LocalCandidates:
    """One process's share. It takes no lock: a race can only leave a file too many."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._rankings: dict[str, Extremes[Entry]] = {}  # by ending
        self._has_first = False

    def is_beaten(self, trace: Trace) -> bool:
        """By what `offer` last saw of the window."""
        ranking = self._rankings.get(trace.ending)
        return ranking is not None and not ranking.would_keep(trace.episode_return)

    def offer(self, trace: Trace) -> None:
        folder = folder_in(self._outbox)
        ranking = self._rankings.get(trace.ending)
        if ranking and not (folder / min(ranking.winners().values()).name).exists():
            self._rankings.pop(trace.ending, None)  # its window is over
        if self.is_beaten(trace):
            return
        process_state.of(Progress).mark()
        entry = Entry(clock(), os.getpid(), trace.ending, trace.episode_return)
        data = pickle.dumps(trace)
        if trace.failure:
            return self._file(entry._replace(score=float(zlib.crc32(trace.failure.encode()))), data)
        if not self._has_first:
            self._has_first = True
            self._file(entry._replace(kind="first"), data)
        self._file(entry, data)
        ranking = self._rankings.get(entry.kind) or Extremes()
        contenders = {entry, *ranking.winners().values()}
        ranking.add(entry.score, entry)
        self._rankings[entry.kind] = ranking
        for loser in contenders - set(ranking.winners().values()):
            (folder / loser.name).unlink(missing_ok=True)

    def _file(self, entry: Entry, data: bytes) -> None:
        draft, folder = files.draft_in(self._outbox.scratch()), folder_in(self._outbox)
        folder.mkdir(exist_ok=True)
        draft.write_bytes(data)
        files.replace(draft, folder / entry.name)


class _CandidatesByOutbox(dict[str, LocalCandidates]):
    """By the outbox's folder."""


class CandidateSink:
    """Takes one env's tapes to its run's shortlist."""

    def __init__(self) -> None:
        self._origin = Origin.here()
        self._candidates: LocalCandidates | None = None
        self._trusted_until = 0

    def __call__(self, trace: Trace) -> None:
        # To look for the run and the window costs as much as a short episode. One that loses
        # meanwhile has merely competed in the window that was ending.
        if self._candidates and self._candidates.is_beaten(trace) and clock() < self._trusted_until:
            return
        if (target := routing.target_for(self._origin)) is None:
            return
        outbox = target.outbox
        if outbox.scratch() != outbox.folder:
            return warn(
                "record cannot reach the envs of Ray's workers. For RLlib, use VideoCallback; "
                "else give those envs a recorder such as RecordVideo."
            )
        if way := routing.routes().parent:
            trace.process_rank, trace.worker = way.rank, way.worker if routing.parent() else None
        self._candidates = process_state.of(_CandidatesByOutbox).setdefault(
            outbox.folder, LocalCandidates(outbox)
        )
        self._candidates.offer(trace)
        self._trusted_until = clock() + _TRUSTED_NANOSECONDS
