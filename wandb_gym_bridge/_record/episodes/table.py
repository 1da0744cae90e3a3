"""Episodes of one env and phase as rows, in columns of arrays."""

from __future__ import annotations

import itertools
import operator
import typing
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._core import training_step
from .episode import Episode

MAX_NAMES = 128  # of the numbers in `info`

H = TypeVar("H", bound=Hashable)
Column = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]
# Each with its type in an `Episode`. NaN stands for None.
Floats = Annotated[Column, float]
Ints = Annotated[Column, round]
Flags = Annotated[Column, bool]
Texts = Annotated[NDArray[Any], str]


@dataclass(eq=False)
class Table:
    """`Episode` describes the columns. Kept files hold them, so rename none.

    No column is ever written into, so tables may share them.
    """

    id: Texts
    episode: Ints
    count: Ints
    is_counted: Flags
    is_try: Flags
    is_cut_with_others: Flags
    steps: Ints
    episode_return: Floats
    seen_return: Floats
    first_players_return: Floats
    is_ranked_by_agent: Flags
    formula: Texts
    success: Flags
    success_step: Ints
    ending: Texts
    cause: Texts
    reason: Texts
    no_picture: Texts
    time: Floats
    clock: Ints
    steps_in_process: Ints
    env_step: Ints
    global_step: Ints
    after_step: Ints
    awaits_step: Flags
    job: Texts
    process: Texts
    env_index: Ints
    worker: Ints
    process_rank: Ints
    # Only of a row that stands for several episodes.
    least_score: Floats
    most_score: Floats
    success_once_share: Floats
    sums: dict[str, Column]

    @classmethod
    def made(cls, length: int, sums: Mapping[str, Any] | None = None, **given: Any) -> Table:
        """Each column from a sequence or from one value, or else with `Episode`'s default."""
        columns = {
            name: _column(given.get(name, _DEFAULTS.get(name)), length, kind)
            for name, kind in KINDS.items()
        }
        names = list(sums or ())[:MAX_NAMES]
        return cls(**columns, sums={name: _column((sums or {})[name], length) for name in names})

    @classmethod
    def of(cls, records: Sequence[tuple[Any, ...]]) -> Table:
        """From the `record_of` each episode."""
        *facts, sums = zip(*records, strict=True) if records else [()] * (len(_FACTS) + 1)
        names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, sums)) for name in keys)
        by_name = {name: [each.get(name) for each in sums] for name in list(names)[:MAX_NAMES]}
        return cls.made(len(records), by_name, **dict(zip(_FACTS, facts, strict=True)))

    @classmethod
    def joined(cls, tables: Sequence[Table]) -> Table:
        if len(tables) == 1:
            return tables[0]
        columns = {name: np.concatenate([vars(each)[name] for each in tables]) for name in KINDS}
        names = list(dict.fromkeys(name for each in tables for name in each.sums))[:MAX_NAMES]
        sums = {name: np.concatenate([each.sum_of(name) for each in tables]) for name in names}
        return cls(**columns, sums=sums)

    def __len__(self) -> int:
        return len(self.id)

    def sum_of(self, name: str) -> Column:
        return self.sums[name] if name in self.sums else np.full(len(self), np.nan)

    def at(self, rows: Mask | Indexes | slice) -> Table:
        columns = {name: vars(self)[name][rows] for name in KINDS}
        return Table(**columns, sums={name: each[rows] for name, each in self.sums.items()})

    def oldest_first(self) -> Table:
        return self.at(self.clock.argsort(kind="stable"))

    def facts(self) -> list[dict[str, Any]]:
        """Of each row, as the arguments of an `Episode`."""
        columns = {name: _values(vars(self)[name], name) for name in _FACTS}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        for row in rows:
            row["sums"] = {}
        for name, column in self.sums.items():
            for row, value in zip(rows, column.tolist(), strict=True):
                if value == value:
                    row["sums"][name] = value
        return rows

    def has_id_in(self, ids: Iterable[str]) -> Mask:
        return np.fromiter(map(frozenset(ids).__contains__, self.id), bool, len(self))

    # These are the properties of `Episode` that have the same names.

    @property
    def step(self) -> Column:
        return first_known(self.global_step, self.after_step, self.env_step, 0)

    @property
    def score(self) -> Column:
        return first_known(self.first_players_return, self.episode_return, 0)

    @property
    def agent_return(self) -> Column:
        return first_known(self.seen_return, self.score)

    @property
    def had_success(self) -> Column:
        """The share that had. NaN where the env does not tell."""
        had_it = np.where(np.isnan(self.success_step), self.success, 1)
        return first_known(self.success_once_share, had_it)

    def by_merit(self) -> Indexes:
        """The rows from the worst to the best, as `Episode.merit` has it. Ties keep their order."""
        return np.lexsort(self.merits()[::-1])

    def merits(self) -> list[Column]:
        ranked_return = np.where(self.is_ranked_by_agent == 1, self.agent_return, self.score)
        return [first_known(self.success, 0), first_known(self.had_success, 0), ranked_return]

    def with_steps(self) -> Table:
        """As far as this process knows them by now."""
        rows = np.flatnonzero(self.awaits_step == 1)
        if not len(rows):
            return self
        found = np.array([self.global_step, self.after_step, 1 - self.awaits_step])
        clocks, clock = numbered(self.clock[rows].tolist())  # a batch's rows share few
        step_at = training_step.progress().step_at
        earliest = step_at(min(clocks))
        is_same = earliest == step_at(max(clocks))  # as while they all wait for one row
        steps = [earliest] if is_same else list(map(step_at, clocks))
        found[:, rows] = np.array(steps, np.float64)[[0] if is_same else clock].T
        return replace(self, global_step=found[0], after_step=found[1], awaits_step=1 - found[2])


KINDS: dict[str, Any] = {
    name: hint.__metadata__[0]
    for name, hint in typing.get_type_hints(Table, include_extras=True).items()
    if name != "sums"
}
_DEFAULTS = {each.name: each.default for each in fields(Episode) if each.name != "id"}
_FACTS = [name for name in KINDS if name == "id" or name in _DEFAULTS]

# All that the end of an episode has to do for its row.
record_of = operator.attrgetter(*_FACTS, "sums")


def first_known(*columns: Column | float) -> Column:
    """In each row, the first that is not NaN."""
    first, *others = columns
    found = np.asarray(first)
    for other in others:
        found = np.where(np.isnan(found), other, found)
    return found


def numbered(values: Iterable[H]) -> tuple[list[H], Indexes]:
    """The distinct values as they first appear, and the number of each value among those."""
    numbers = defaultdict[H, int](itertools.count().__next__)
    found = np.fromiter(map(numbers.__getitem__, values), np.intp)
    return list(numbers), found


def _column(values: Any, length: int, kind: Any = float) -> Any:
    column: Any = np.empty(length, object if kind is str else np.float64)
    column[:] = values
    return column


def _values(column: Any, name: str) -> list[Any]:
    kind = KINDS[name]
    if kind is str:
        return list(column)
    missing = None if name == "episode_return" else _DEFAULTS[name]
    pairs = zip(column.tolist(), np.isfinite(column).tolist(), strict=True)
    return [kind(value) if is_known else missing for value, is_known in pairs]
