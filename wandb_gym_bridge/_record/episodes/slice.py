"""Some of one env's episodes in one phase: a row for each, and the details of some."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import counting, merging
from .contenders import Contenders
from .episode import Details, Episode, Series
from .table import Indexes, Mask, Table, record_of

NOT_KEPT = (
    "Its picture was not kept. Where time or keep_megabytes is short, only the best, the worst "
    "and the last of their neighbours keep theirs."
)


@dataclass(eq=False)
class Slice:
    """Its rows come oldest first."""

    name: str
    is_evaluation: bool
    table: Table
    details: dict[str, Details] = field(default_factory=dict)  # by id
    is_in_curves: bool = False  # the run's process has counted it before it wrote it

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Slice:
        table = Table.of(list(map(record_of, episodes))).oldest_first()
        return cls(*episodes[0].series, table, {each.id: each for each in episodes})

    @classmethod
    def joined(cls, slices: Sequence[Slice]) -> Slice:
        """Of one job."""
        joined = cls.in_a_row(slices)
        return replace(joined, table=joined.table.oldest_first())

    @classmethod
    def in_a_row(cls, slices: Sequence[Slice]) -> Slice:
        """Each after the one before, as each job of a run may have another clock."""
        table = Table.joined([each.table for each in slices])
        details = {key: value for each in slices for key, value in each.details.items()}
        return cls(*slices[0].series, table, details)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def series(self) -> Series:
        return self.name, self.is_evaluation

    @property
    def began(self) -> float:
        """The clock at the end of its first episode."""
        return float(self.table.clock[0])

    @property
    def ended(self) -> float:
        return float(self.table.clock[-1])

    @property
    def piece_names(self) -> set[str]:
        return {name for each in self.details.values() for name in each.piece_names}

    @property
    def has_picture(self) -> Mask:
        return self.table.has_id_in(key for key, each in self.details.items() if each.has_picture)

    def episodes(self) -> list[Episode]:
        """One for each row. That is slow for a long run, so choose the rows first."""
        episodes = []
        for facts in self.table.facts():
            details = self.details.get(facts["id"])
            if details:
                facts.update(details.values())
            if not (facts.get("capture") or facts["no_picture"]):
                facts["no_picture"] = NOT_KEPT
            episodes.append(Episode(self.name, is_evaluation=self.is_evaluation, **facts))
        return episodes

    def episode_at(self, row: int) -> Episode:
        return self.at(np.array([row])).episodes()[0]

    # Some of its rows.

    def at(self, rows: Mask | Indexes) -> Slice:
        table = self.table.at(rows)
        return replace(self, table=table).with_details_of(self.details.keys() & table.id)

    def detailed(self) -> Slice:
        return self.at(self.table.has_id_in(self.details))

    def pictured(self) -> Slice:
        return self.at(self.has_picture)

    def pictured_whole(self) -> Slice:
        whole = (key for key, each in self.details.items() if not each.is_partial)
        return self.at(self.has_picture & self.table.has_id_in(whole))

    def rivals(self) -> Slice:
        """Those that are ranked, once judged: the ones that count, or else the ones cut short."""
        is_single = self.table.count == 1
        counts = is_single & (self.table.is_counted == 1)
        return self.at(counts if counts.any() else is_single & (self.table.ending == "cut"))

    def winners(self) -> dict[str, Episode]:
        """The last, the best and the worst. Among equals the newer wins, as in `ranking.py`."""
        if not len(self):
            return {}
        ranked = self.table.by_merit()
        ties_with_worst = np.all([each == each[ranked[0]] for each in self.table.merits()], axis=0)
        rows = {"last": len(self) - 1, "best": ranked[-1]}
        if not ties_with_worst.all():
            rows["worst"] = np.flatnonzero(ties_with_worst)[-1]
        episodes = {row: self.episode_at(row) for row in set(rows.values())}
        return {role: episodes[row] for role, row in rows.items()}

    # The same episodes.

    def judged(self) -> Slice:
        return replace(self, table=counting.judged(self.table))

    def with_steps(self) -> Slice:
        return replace(self, table=self.table.with_steps())

    def with_details_of(self, ids: Iterable[str]) -> Slice:
        return replace(self, details={key: self.details[key] for key in ids})

    def with_contenders(self, parts: int = 1) -> Slice:
        """Only the contenders in each of so many parts keep their details."""
        episodes = self.judged().detailed().episodes()
        size = math.ceil(len(episodes) / parts) or 1
        groups = [Contenders(episodes[at : at + size]) for at in range(0, len(episodes), size)]
        return self.with_details_of(each.id for group in groups for each in group.episodes())

    def within(self, rows: int) -> Slice:
        """Past so many rows, neighbours are merged into half as many."""
        if len(self) <= rows:
            return self
        return replace(self, table=merging.merged(self.table, rows // 2, self.details))


def extended(earlier: Slice | None, later: Slice, rows: int) -> Slice:
    """For what has to stay small however long it grows: only its contenders keep their details."""
    return Slice.joined([*filter(None, [earlier]), later]).with_contenders().within(rows)
