"""Keeps one episode's reward, action and `info` at each step, within a bound."""

import itertools
from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np

from ..episodes.episode import MAX_NUMBER
from ..episodes.step_arrays import Column, StepArrays
from ..episodes.terms import CONSTANT, OTHER_TERM, Formula, Term
from .infos import InfoReader, Name, Reading
from .terms.finder import TermFinder
from .terms.sums import Steps, Terms

CHUNK_STEPS = 256  # after which steps become arrays, which take far less room


class _Chunk(NamedTuple):
    rewards: Column
    actions: Column  # steps by values
    numbers: Column  # steps by the names that were known then. NaN where a step had none

    @property
    def nbytes(self) -> int:
        return self.rewards.nbytes + self.actions.nbytes + self.numbers.nbytes


class StepLog:
    """Past `room` bytes it forgets its oldest steps. Its sums are still of them all."""

    def __init__(self, reader: InfoReader, finder: TermFinder, room: int) -> None:
        self._reader = reader
        self._finder = finder
        self._room = room
        self._rewards: list[float] = []
        self._actions: list[Any] = []  # a number or a list of them
        self._readings: list[Reading | None] = []
        self._chunks: deque[_Chunk] = deque()
        self._first_step = 0
        self._sums = np.zeros(0)  # by the reader's names
        # As they are at its end. Another thread asks for the arrays, when the env has gone on.
        self._names: list[Name] = []
        self._terms: Terms | None = None

    def add(self, action: Any, reward: float, reading: Reading | None) -> None:
        self._rewards.append(reward)
        self._actions.append(action)
        self._readings.append(reading)
        if len(self._rewards) >= CHUNK_STEPS:
            self._end_chunk(len(self._reader.names))

    def close(self) -> tuple[dict[str, float], str]:
        """At the episode's end. Returns the sum of each number, and the text of their formula."""
        if not self._reader.names:
            return {}, ""
        self._end_chunk(len(self._reader.names))
        self._names = self._reader.names[: len(self._sums)]
        self._terms = self._finder.terms if self._names else None
        sums = zip(self._names, self._sums.tolist(), strict=True)
        values = {str(name): total for name, total in sums if abs(total) < MAX_NUMBER}
        if self._terms is None:
            return values, ""
        names = [self._names[column] for column in self._terms.columns]
        weighted = zip(names, self._terms.weights, strict=True)
        terms = tuple(Term(str(name), name.key, float(weight)) for name, weight in weighted)
        return values, Formula(terms, float(self._terms.constant)).text

    def arrays(self) -> StepArrays:
        """After `close`."""
        self._end_chunk(len(self._names))
        rewards = np.hstack([np.empty(0), *(chunk.rewards for chunk in self._chunks)])
        numbers = _stacked([chunk.numbers for chunk in self._chunks], len(self._names))
        width = max((chunk.actions.shape[1] for chunk in self._chunks), default=0)
        actions = _stacked([chunk.actions for chunk in self._chunks], width)
        term_columns = self._terms.columns if self._terms else []
        values = {
            str(name): numbers[:, column]
            for column, name in enumerate(self._names)
            if column not in term_columns and not np.isnan(numbers[:, column]).all()
        }
        terms = self._terms_at(Steps(np.nan_to_num(numbers), rewards))
        return StepArrays(self._first_step, rewards, terms, values, actions)

    def _terms_at(self, steps: Steps) -> dict[str, Column]:
        if self._terms is None:
            return {}
        terms: defaultdict[str, Column] = defaultdict(lambda: np.zeros(len(steps.rewards)))
        with np.errstate(all="ignore"):  # the script may have numpy raise
            for column, weight in zip(self._terms.columns, self._terms.weights, strict=True):
                terms[self._names[column].key] += weight * steps.numbers[:, column]
            if self._terms.constant:
                terms[CONSTANT] += self._terms.constant
            unexplained = steps.left_by(self._terms)
            if unexplained.any():
                terms[OTHER_TERM] += unexplained
        return dict(terms)

    def _end_chunk(self, names: int) -> None:
        if not self._rewards:
            return
        chunk = _Chunk(
            rewards=np.array(self._rewards),
            actions=_action_table(self._actions),
            numbers=_number_table(self._readings, names),
        )
        self._rewards = []
        self._actions = []
        self._readings = []
        if names:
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
            sums[: len(self._sums)] += self._sums
            self._sums = sums
            self._finder.check(numbers, chunk.rewards)


def _action_table(actions: list[Any]) -> Column:
    try:
        return np.array(actions, np.float64).reshape(len(actions), -1)
    except ValueError:  # they are of several lengths
        rows = [np.array(action, np.float64).reshape(1, -1) for action in actions]
        return _stacked(rows, max(row.size for row in rows))


def _number_table(readings: list[Reading | None], names: int) -> Column:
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
