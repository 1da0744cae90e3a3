"""Keeps one episode's reward, action and `info` at each step, within a bound."""

import itertools
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..episodes.episode import MAX_NUMBER
from ..episodes.step_arrays import Column, StepArrays
from .infos import InfoReader, Reading
from .terms.finder import TermFinder
from .terms.named import NamedTerms
from .terms.sums import Steps, Terms

CHUNK_STEPS = 256  # after which steps become arrays, which take far less room

# Its action, as a number or a list of them, its reward, and its `info`.
LoggedStep = tuple[Any, float, Reading | None]


class KnownWeights(NamedTuple):
    """Of the terms that take no search, by name."""

    objectives: Mapping[str, float]  # of a vector reward
    of_wrappers: Mapping[str, float]


NONE_KNOWN = KnownWeights({}, {})
_NO_TERMS = NamedTerms([], None, {})


class _Chunk(NamedTuple):
    rewards: Column
    actions: Column  # steps by values
    numbers: Column  # steps by the names that were known then. NaN where a step had none

    @classmethod
    def of(cls, steps: list[LoggedStep], names: int) -> "_Chunk":
        actions, rewards, readings = zip(*steps, strict=True)
        return cls(np.array(rewards), _action_table(actions), _number_table(readings, names))

    @property
    def nbytes(self) -> int:
        return self.rewards.nbytes + self.actions.nbytes + self.numbers.nbytes


class StepLog:
    """Past `room` bytes it forgets its oldest steps. Its sums are still of them all."""

    def __init__(self, reader: InfoReader, finder: TermFinder, room: int) -> None:
        self.steps: list[LoggedStep] = []  # the latest. At `CHUNK_STEPS`, call `end_chunk`
        self.failed_step: LoggedStep | None = None  # which is in no sum
        self._reader = reader
        self._finder = finder
        self._room = room
        self._chunks: deque[_Chunk] = deque()
        self._first_step = 0
        self._sums: Column | None = None  # by the reader's names
        self._terms = _NO_TERMS

    def add_numbers(self, numbers: dict[str, float]) -> None:
        """To the latest step's."""
        action, reward, reading = self.steps[-1]
        self.steps[-1] = action, reward, self._reader.extended(reading, numbers)

    def replace_reward(self, reward: float) -> float:
        """The latest step's. Returns the old one."""
        action, old, reading = self.steps[-1]
        self.steps[-1] = action, reward, reading
        return old

    def close(self, known: KnownWeights) -> tuple[dict[str, float], str]:
        """At the episode's end. Returns the sum of each number, and the text of their formula."""
        if not self._reader.names:
            return {}, ""
        self.end_chunk()
        terms = self._finder.latest_terms
        if known.objectives:
            columns = list(map(self._reader.texts.index, known.objectives))
            terms = Terms(columns, list(known.objectives.values()))
        self._terms = NamedTerms(self._reader.names.copy(), terms, known.of_wrappers)
        totals = [] if self._sums is None else self._sums.tolist()
        sums = zip(self._reader.texts, totals, strict=False)
        values = {name: total for name, total in sums if abs(total) < MAX_NUMBER}
        return values, self._terms.formula

    def arrays(self) -> StepArrays:
        """After `close`."""
        names = len(self._terms.names)
        last = [*self.steps, *filter(None, [self.failed_step])]
        chunks = [*self._chunks, *([_Chunk.of(last, names)] if last else [])]
        rewards = np.hstack([np.empty(0), *(chunk.rewards for chunk in chunks)])
        steps = Steps(_stacked([chunk.numbers for chunk in chunks], names), rewards)
        width = max((chunk.actions.shape[1] for chunk in chunks), default=0)
        actions = _stacked([chunk.actions for chunk in chunks], width)
        has_failed = self.failed_step is not None
        return self._terms.arrays(self._first_step, steps, actions, has_failed=has_failed)

    def end_chunk(self) -> None:
        if not self.steps:
            return
        chunk = _Chunk.of(self.steps, len(self._reader.names))
        self.steps.clear()
        if self._reader.names:
            self._count(chunk)
        self._chunks.append(chunk)
        self._room -= chunk.nbytes
        while self._room < 0 and len(self._chunks) > 1:
            oldest = self._chunks.popleft()
            self._room += oldest.nbytes
            self._first_step += len(oldest.rewards)

    def _count(self, chunk: _Chunk) -> None:
        with np.errstate(all="ignore"):  # the script may have numpy raise
            numbers = np.where(np.isnan(chunk.numbers), 0.0, chunk.numbers)
            sums = numbers.sum(0)
            if self._sums is not None:
                sums[: len(self._sums)] += self._sums
            self._sums = sums
            self._finder.check(numbers, chunk.rewards)


def _action_table(actions: tuple[Any, ...]) -> Column:
    try:
        return np.array(actions, np.float64).reshape(len(actions), -1)
    except ValueError:  # they are of several lengths
        rows = [np.array(action, np.float64).reshape(1, -1) for action in actions]
        return _stacked(rows, max(row.size for row in rows))


def _number_table(readings: tuple[Reading | None, ...], names: int) -> Column:
    table = np.full((len(readings), names), np.nan)
    row = 0
    for layout, run in itertools.groupby(readings, key=lambda each: each.layout if each else None):
        packed = [reading.numbers if reading else b"" for reading in run]
        if layout and layout.columns:
            numbers = np.frombuffer(b"".join(packed)).reshape(len(packed), -1)
            table[row : row + len(packed), layout.columns] = numbers
        row += len(packed)
    return table


def _stacked(tables: list[Column], width: int) -> Column:
    """One under the other, with NaN where one is narrower."""
    stack = np.full((sum(map(len, tables)), width), np.nan)
    row = 0
    for table in tables:
        stack[row : row + len(table), : table.shape[1]] = table
        row += len(table)
    return stack
