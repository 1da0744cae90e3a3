"""The episodes of one env and phase that a process has yet to write."""

import copy
from collections import defaultdict

from ..episodes import merging
from ..episodes.contenders import Contenders, SpareTime
from ..episodes.episode import Details, Episode, Series
from ..episodes.slice import Slice
from ..episodes.table import Table, record_of
from ..traces.trace import Trace
from .endings import FollowedTrace

MAX_ROWS = 150_000  # past which they are merged at once, as only a batched env has so many
_RECORDS = 1000  # that become one table, which takes far less room
_SPARE_PIECES = 32  # past which only contenders keep a further model


class Batch:
    """For one thread at a time. It has a row for each, and holds the traces of only some."""

    def __init__(self, series: Series) -> None:
        self.series = series
        self._tables: list[Table] = []  # that are not in the curves yet
        self._records: list[tuple[object, ...]] = []  # for the next of those
        self._in_curves: list[Table] = []
        # By window, under `record_every_steps`. None for those whose row is yet to be logged.
        self._contenders = defaultdict[int | None, Contenders](Contenders)
        self._spare: list[Trace] = []
        self._piece_names: set[str] = set()

    def add(self, trace: Trace, every_steps: int | None, spare_time: SpareTime) -> None:
        if every_steps:
            for each in [*self._contenders.pop(None, Contenders()).episodes(), trace]:
                self._contenders[_window_of(each, every_steps)].add(each)
        else:
            self._contenders[0].add(trace)
        if spare_time.pays_for(trace.steps):
            self._spare.append(self._cheap_part_of(trace))
        if isinstance(trace, FollowedTrace) and 0 < trace.steps_in_curves == trace.steps:
            self._in_curves.append(Table.of([record_of(trace)]))
        else:
            self._records.append(record_of(trace))
        if len(self._records) >= _RECORDS:
            self._end_records()

    def add_rows(self, table: Table) -> None:
        """Small tables are joined as they double, so that each row is copied only a few times."""
        while self._tables and len(self._tables[-1]) <= len(table):
            table = Table.joined([self._tables.pop(), table])
        self._tables.append(table)
        if sum(map(len, self._tables)) > MAX_ROWS:
            table = Table.joined(self._tables).oldest_first()
            self._tables = [merging.merged(table, MAX_ROWS // 20, self._details())]

    def take_for_curves(self) -> Slice | None:
        """The rows that have come since the last call."""
        self._end_records()
        if not self._tables:
            return None
        self._in_curves.append(Table.joined(self._tables).oldest_first())
        self._tables = []
        return Slice(*self.series, self._in_curves[-1])

    def as_slice(self) -> Slice:
        self.take_for_curves()
        return Slice(*self.series, Table.joined(self._in_curves).oldest_first(), self._details())

    def _details(self) -> dict[str, Details]:
        contenders = [episode for each in self._contenders.values() for episode in each.episodes()]
        return {each.id: each for each in [*self._spare, *contenders]}

    def _end_records(self) -> None:
        records, self._records = self._records, []
        if records:
            self.add_rows(Table.of(records))

    def _cheap_part_of(self, trace: Trace) -> Trace:
        """Without its picture, if that takes an encoder or one more of many models."""
        has_room = (
            len(self._piece_names) < _SPARE_PIECES or trace.pieces.keys() <= self._piece_names
        )
        if has_room and not trace.complete:
            self._piece_names.update(trace.pieces)
            return trace
        steps_only = copy.copy(trace)
        steps_only.drop_picture("")
        return steps_only


def _window_of(episode: Episode, every_steps: int) -> int | None:
    episode.find_step()
    if episode.awaits_step and episode.after_step is not None:
        return None
    step = episode.steps_in_process if episode.global_step is None else episode.global_step
    return (step - 1) // every_steps
