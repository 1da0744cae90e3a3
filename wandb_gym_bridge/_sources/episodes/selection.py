"""Chooses, from what every process has shortlisted, the episodes to film."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from ..._core import process_state
from ..._core.ranking import Extremes
from ..._core.training_step import Progress
from ..._transport.outbox import Outbox
from .candidates import Entry, entries, folder_in
from .render_queue import RenderJob

# A window is judged by its whole episodes if it has any: a part of one proves little.
_KINDS = ("whole", "cut", "unfinished")


class EpisodeSelector:
    def __init__(self, outbox: Outbox, render: Callable[[RenderJob], None]) -> None:
        self._outbox, self._render = outbox, render
        self._steps: dict[Entry, int | None] = {}  # noted at once, as `Progress` forgets
        self._first: Entry | None = None
        self._causes: set[float] = set()  # of this window's failures
        self._window_began = time.monotonic()

    def poll(self, window_seconds: float) -> None:
        known, step_at = self._steps, process_state.of(Progress).at
        self._steps = {
            e: known[e] if e in known else step_at(e.time) for e in entries(self._outbox)
        }
        for entry in self._steps:
            if entry.kind == "first":
                self._first = self._first or entry
                self._take(entry, None, wanted=entry is self._first)
            elif entry.kind == "failure":
                self._take(entry, "failure", wanted=entry.score not in self._causes)
                self._causes.add(entry.score)
        if time.monotonic() - self._window_began >= window_seconds:
            self._close_window()

    def _close_window(self) -> None:
        self._window_began = time.monotonic()
        self._causes.clear()
        traces = {e: trace for e in self._steps if e.kind in _KINDS and (trace := self._claim(e))}
        kind = min((entry.kind for entry in traces), key=_KINDS.index, default=None)
        ranking: Extremes[Entry] = Extremes()
        for entry in traces:
            if entry.kind == kind:
                ranking.add(entry.score, entry)
        winners = ranking.winners()
        if len(winners) == 1 and winners["best"]._replace(kind="first") == self._first:
            return  # the only episode, and filmed already
        for rank, entry in winners.items():
            self._render(RenderJob(traces[entry], rank, self._steps[entry]))

    def _take(self, entry: Entry, rank: str | None, wanted: bool) -> None:
        if (trace := self._claim(entry)) and wanted:
            self._render(RenderJob(trace, rank, self._steps[entry]))

    def _claim(self, entry: Entry) -> bytes | None:
        """None if its process has just replaced it with a better one."""
        path = folder_in(self._outbox) / entry.name
        with contextlib.suppress(FileNotFoundError):
            trace = path.read_bytes()
            path.unlink()
            return trace
        return None
