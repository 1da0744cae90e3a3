"""Gathers a process's episodes, writes them as slices every few seconds, and forgets them."""

import contextlib
import threading
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from ..._core import process_state, settings
from ..._core.clip import new_id
from ..._core.guard import guarded
from ..._core.threads import Busy, OurThread
from ..._transport import routing, status
from ..._transport.routing import Target
from ..episodes.contenders import Firsts, SpareTime
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice, extended
from ..episodes.table import Table
from ..relay import sending
from ..storage import evaluations, naming, picture_file, slice_file
from ..traces.trace import USE_A_RECORDER, Trace
from .batch import Batch
from .endings import FollowedTrace

SLICE_SECONDS = 3.0
ROW_WAIT_SECONDS = 0.5  # for which the script's `log` may wait for episodes to reach the curves
MAX_UNWRITTEN_ROWS = 20_000  # of one env and phase, as while the disk is full
_STEP_ON_SECONDS = 0.25  # for which an urgent episode waits, as its script may step on

process_id = process_state.part(new_id)  # unlike a pid, it is the same on no other machine


class SliceWriter:
    """For one run. Whoever pops a batch owns it, so the env's thread needs no lock."""

    def __init__(self, target: Target) -> None:
        self.is_open = True
        self._target = target
        self._far_parent = routing.far_parent()
        self._id = new_id()
        self._place = _place_of_this_process()
        self._every_steps = _every_steps()
        self._unsettled: dict[object, Trace] = {}  # by their sink
        self._batches: dict[Series, Batch] = {}
        self._full_batches: deque[Batch] = deque()  # to which nothing is added any more
        self._unwritten: dict[tuple[Series, bool], Slice] = {}  # by `is_in_curves` too
        self._first_clocks: dict[Series, float] = {}
        self.wants_point = False  # it has an evaluation that no row has had yet
        self._firsts = Firsts()
        link = routing.own_link()
        self._spare_time = SpareTime(link.workers if link else 1)
        is_in_vector_env = bool(link and link.vector_env and routing.parent())
        self._hands_over = is_in_vector_env and evaluations.folder_of(target).is_dir()
        self._closing = Busy()
        self._writing = threading.RLock()
        self._woken: SimpleQueue[None] = SimpleQueue()  # which a signal's handler may use
        pending = status.PendingClip("the last episodes", target.origin_inside, self.close)
        status.opened(self._id, pending)
        OurThread("slices", self._work).start()

    def offer(self, sink: object, trace: Trace) -> None:
        self.settle(sink)
        vars(trace).update(self._place)
        trace.time = time.time()
        trace.find_step()
        trace.is_first = self._firsts.admit(trace)
        self._unsettled[sink] = trace
        if trace.is_first or (trace.ending == "failure" and trace.has_picture):
            self._woken.put(None)
        if trace.is_evaluation:
            self.wants_point = True
            if self._hands_over:
                self.add_to_curves()

    def offer_early(self, trace: Trace) -> bool:
        curves = self._target.curves
        if curves:
            self.add_to_curves()  # those that came before it
            vars(trace).update(self._place)
            curves.add(Slice.of([trace]).with_details_of(()))
            self.wants_point = True
        return curves is not None

    def offer_rows(self, rows: Slice) -> None:
        table = Table.made(len(rows), **{**vars(rows.table), **self._place, "time": time.time()})
        batch = self._take_batch(rows.series, rows.began)
        try:
            batch.add_rows(table.with_steps())
        finally:
            self._put_back(batch)

    def withdraw(self, sink: object) -> bool:
        trace = self._unsettled.pop(sink, None)
        if trace and trace.is_first:
            self._firsts.withdraw(trace)
        return trace is not None

    def settle(self, sink: object) -> None:
        trace = self._unsettled.pop(sink, None)
        if trace:
            batch = self._take_batch(trace.series, trace.clock)
            try:
                batch.add(trace, self._every_steps, self._spare_time)
            finally:  # Ctrl-C may come at any time
                self._put_back(batch)

    def add_to_curves(self) -> None:
        """All that have ended, with no wait for them to be written."""
        self.wants_point = False
        for series in self._settled_series():
            if batch := self._batches.pop(series, None):
                try:
                    self._add_batch_to_curves(batch)
                finally:
                    self._put_back(batch)
        self._closing.wait(ROW_WAIT_SECONDS)  # for those that our thread has taken just now

    def flush(self) -> bool:
        """False if some cannot be written now, as on a full disk. The next call tries again."""
        guard = guarded("keep episodes in", self._target.episodes)
        if self._far_parent:
            guard = guarded("send episodes to Ray's driver", cure="They are sent once it answers.")
        with self._writing, guard as attempt:
            with self._closing:
                self._close_batches()
            for key in list(self._unwritten):
                slice_ = self._unwritten.pop(key)
                try:
                    self._write(replace(slice_, is_in_curves=key[1]))
                except OSError:  # as a timeout is
                    self._unwritten = {key: slice_, **self._unwritten}
                    raise
        if attempt.failed:
            status.note(status.Fact.REPLAY, "Its episodes could not be written, as was warned.")
        return not attempt.failed

    def close(self) -> None:
        self.is_open = False
        self._woken.put(None)
        self.flush()
        status.closed(self._id)

    def _work(self) -> None:
        while self.is_open:
            self._every_steps = _every_steps()
            seconds = min(SLICE_SECONDS, settings.current().record_every)
            with contextlib.suppress(Empty):
                self._woken.get(timeout=max(0.1, seconds))
                time.sleep(_STEP_ON_SECONDS if self._unsettled else 0)
            self.flush()

    def _close_batches(self) -> None:
        for series in self._settled_series():
            if batch := self._batches.pop(series, None):
                self._full_batches.append(batch)
        while self._full_batches:
            batch = self._full_batches.popleft()
            key = batch.series, self._add_batch_to_curves(batch)
            slice_ = batch.as_slice()
            earlier = self._unwritten.get(key)
            self._unwritten[key] = (
                extended(earlier, slice_, MAX_UNWRITTEN_ROWS) if earlier else slice_
            )

    def _add_batch_to_curves(self, batch: Batch) -> bool:
        """False if the run's process is to do that, when it reads the batch's slice."""
        _, is_evaluation = batch.series
        curves = self._target.curves
        if not (curves or (is_evaluation and self._hands_over)):
            return False
        rows = batch.take_for_curves()
        if rows and curves:
            curves.add(rows)
        elif rows:
            with guarded("keep episodes in", self._target.episodes):
                evaluations.hand_over(self._target, rows)
        return True

    def _settled_series(self) -> list[Series]:
        """Oldest first, as the env that comes first gets the plain keys in W&B."""
        for sink in list(self._unsettled):
            self.settle(sink)
        return sorted(self._batches.copy(), key=self._first_clocks.__getitem__)

    def _take_batch(self, series: Series, clock: float) -> Batch:
        self._first_clocks.setdefault(series, clock)
        return self._batches.pop(series, None) or Batch(series)

    def _put_back(self, batch: Batch) -> None:
        if self._batches.setdefault(batch.series, batch) is not batch:  # another thread was quicker
            self._add_batch_to_curves(batch)
            self._full_batches.append(batch)

    def _write(self, slice_: Slice) -> None:
        traces = [each for each in slice_.details.values() if isinstance(each, Trace)]
        packed = _with_packed(slice_, list(map(_packed, traces)))
        pieces = {name: piece for each in traces for name, piece in each.pieces.items()}
        if self._far_parent:
            sending.send(
                self._far_parent,
                self._target,
                packed,
                lambda names: {name: bytes(pieces[name]) for name in names},
            )
            return
        for name, piece in pieces.items():
            slice_file.write_piece(Path(self._target.episodes), name, piece)
        slice_file.write(naming.new_path(self._target), packed)


def _every_steps() -> int | None:
    """A worker does not know the steps."""
    return None if routing.parent() else settings.current().record_every_steps


def _place_of_this_process() -> dict[str, Any]:
    """The facts that all of its episodes share as they end."""
    way = routing.routes().parent
    return {
        "process": process_id(),
        "process_rank": way.rank if way else None,
        "worker": way.worker if way and routing.parent() else None,
        "awaits_step": True,
    }


def _packed(trace: Trace) -> Episode:
    """Whatever befalls its picture, its numbers are kept."""
    with guarded("keep an episode of", trace.name, USE_A_RECORDER):
        if isinstance(trace, FollowedTrace):
            trace.store_steps()
        return picture_file.packed(trace)
    trace.drop_picture("Its picture could not be written, as was warned.")
    return picture_file.packed(trace)


def _with_packed(slice_: Slice, packed: list[Episode]) -> Slice:
    """Packing may have shown that one has no picture after all."""
    table = slice_.table.with_steps()
    reasons = {each.id: each.no_picture for each in packed}
    no_picture = np.array(list(map(reasons.get, table.id, table.no_picture)), object)
    table = replace(table, no_picture=no_picture)
    return replace(slice_, table=table, details={each.id: each for each in packed})


_writers = process_state.part(dict[str, SliceWriter])  # by their run's outbox


def writer_for(target: Target) -> SliceWriter:
    writers = _writers()
    for folder, writer in writers.copy().items():
        if not writer.is_open:
            writers.pop(folder, None)
    if target.outbox.folder not in writers:
        writers[target.outbox.folder] = SliceWriter(target)
    return writers[target.outbox.folder]


def open_writer(target: Target) -> SliceWriter | None:
    return _writers().get(target.outbox.folder)


def flush(target: Target) -> bool:
    """Returns whether all of this process's episodes are written."""
    writer = open_writer(target)
    return writer is None or writer.flush()


def flush_all() -> None:
    for writer in list(_writers().values()):
        writer.flush()


def close_all() -> None:
    for writer in list(_writers().values()):
        writer.close()
