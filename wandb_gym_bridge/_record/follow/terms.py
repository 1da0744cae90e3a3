"""Finds the numbers in `info` that sum to the reward, and keeps checking that they do."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._core.clip import ordered_words
from ..._core.ranking import SUCCESS_KEYS
from ..episodes.step_arrays import Column
from .infos import InfoReader, Name

_TOLERANCE = 1e-5  # of the terms' size at that step. Envs add them up in float32
_EVIDENCE_STEPS = 512
_SPREAD_STEPS = 64  # that a search takes from new steps, besides their extremes
_STEPS_FOR_A_CONSTANT = 8  # with fewer, any number is the reward but for a constant
_MOST_STEADY = 12  # numbers that never change, whose combinations are tried
_REWARD_WORDS = frozenset({"reward", "rewards", "rew", "rwd", "r"})


class Terms(NamedTuple):
    columns: list[int]  # among the reader's names
    constant: float = 0.0  # what is left of each reward


class _Steps(NamedTuple):
    numbers: Column  # steps by names. A number that a step did not have is 0
    rewards: Column

    def fits(self, terms: Terms) -> bool:
        parts = self.numbers[:, terms.columns]
        error = np.abs(self.rewards - parts.sum(1) - terms.constant)
        size = np.abs(parts).sum(1) + abs(terms.constant)
        return bool((error <= _TOLERANCE * size + 1e-12).all())


class TermFinder:
    """For one env."""

    def __init__(self, reader: InfoReader) -> None:
        self.terms: Terms | None = None
        self._reader = reader
        self._evidence = _Steps(np.empty((0, 0)), np.empty(0))  # what any terms must explain
        self._used = np.empty(0, bool)  # by name, whether it has ever been other than 0
        self._misses = 0

    def check(self, numbers: Column, rewards: Column) -> None:
        """Of some steps in a row. If the terms do not explain those, it looks for others."""
        steps = _Steps(numbers, rewards)
        if self.terms and steps.fits(self.terms):
            return
        used = np.asarray(numbers.any(0))
        used[: len(self._used)] |= self._used
        self._misses += 1
        # Most envs have no terms, so the search is repeated ever more seldom.
        is_due = self._misses.bit_count() == 1 or used.sum() > self._used.sum()
        self._used = used
        if self.terms or is_due:
            self._add_evidence(steps)
            self.terms = _search(self._evidence, self._groups(), self._reader.names)

    def _add_evidence(self, steps: _Steps) -> None:
        """Its extremes, as a term may be paid at only one step, and the step that failed."""
        columns = [steps.numbers, steps.rewards]
        if self.terms:
            columns.append(steps.rewards - steps.numbers[:, self.terms.columns].sum(1))
        table = np.column_stack(columns)
        spread = np.arange(0, len(table), len(table) // _SPREAD_STEPS + 1)
        rows = sorted({*table.argmin(0), *table.argmax(0), *spread})
        old = self._evidence
        widened = np.pad(old.numbers, ((0, 0), (0, steps.numbers.shape[1] - old.numbers.shape[1])))
        self._evidence = _Steps(
            numbers=np.vstack([widened, steps.numbers[rows]])[-_EVIDENCE_STEPS:],
            rewards=np.hstack([old.rewards, steps.rewards[rows]])[-_EVIDENCE_STEPS:],
        )

    def _groups(self) -> list[list[int]]:
        """The columns that may be terms: those at the top of `info`, and each nested dict's."""
        groups = defaultdict(list)
        for column, name in enumerate(self._reader.names):
            is_finite = np.isfinite(np.square(self._evidence.numbers[:, column]).sum())
            if is_finite and name not in self._reader.flags and name.key not in SUCCESS_KEYS:
                groups[name.group].append(column)
        return list(groups.values())


def _search(steps: _Steps, groups: list[list[int]], names: list[Name]) -> Terms | None:
    """Terms that leave nothing go before those that leave a constant."""
    if not 0 < np.square(steps.rewards).sum() < np.inf:
        return None
    candidates: list[list[int]] = []
    for group in groups:
        candidates += _alike_in_name(steps, group, names)
        candidates += _by_least_squares(steps, group, names)
    found = [Terms(columns) for columns in candidates if _is_a_sum(columns, names)]
    if len(steps.rewards) >= _STEPS_FOR_A_CONSTANT and np.ptp(steps.rewards):
        for columns in candidates:
            left = float(np.median(steps.rewards - steps.numbers[:, columns].sum(1)))
            left = float(f"{left:.6g}")
            if abs(left) > _TOLERANCE * np.abs(steps.rewards).max():
                found.append(Terms(columns, left))
    return next((terms for terms in found if steps.fits(terms)), None)


def _is_a_sum(columns: list[int], names: list[Name]) -> bool:
    """A lone number that equals the reward only repeats it, unless it is named as a term is."""
    if len(columns) != 1:
        return bool(columns)
    return names[columns[0]].key.startswith("reward_") and len(names) == 1


def _alike_in_name(steps: _Steps, group: list[int], names: list[Name]) -> Iterator[list[int]]:
    """A nested dict, and the names that begin or end alike. These keep a term that is 0 so far."""
    families: defaultdict[object, list[int]] = defaultdict(list)
    for column in group:
        name = names[column]
        words = ordered_words(name.key) or [""]
        if name.group:
            families["all"].append(column)
        families["first", words[0]].append(column)
        families["last", words[-1]].append(column)
    for family in sorted(families.values(), key=len, reverse=True):
        yield family
        yield [column for column in family if not _repeats_the_reward(steps, column)]


def _by_least_squares(steps: _Steps, group: list[int], names: list[Name]) -> Iterator[list[int]]:
    """Whatever their names: the numbers whose weight in the reward is 1."""
    group = sorted(group, key=lambda column: _unlikeliness(names[column]))
    steady = [c for c in group if not np.ptp(steps.numbers[:, c]) and steps.numbers[0, c]]
    centred = steps.numbers - steps.numbers.mean(0)
    varying = [
        c for c in group if np.ptp(steps.numbers[:, c]) and not _repeats_the_reward(steps, c)
    ]
    # One that is the reward but for a steady term may also be a total, so it is tried last.
    varying.sort(key=lambda c: not np.ptp(steps.rewards - steps.numbers[:, c]))
    varying = _independent(centred, varying)
    weights = np.linalg.lstsq(centred[:, varying], steps.rewards - steps.rewards.mean(), None)[0]
    chosen = [column for column, weight in zip(varying, weights, strict=True) if round(weight) == 1]
    for count in range(4):
        for others in itertools.combinations(steady[:_MOST_STEADY], count):
            yield sorted([*chosen, *others])


def _independent(centred: Column, columns: list[int]) -> list[int]:
    """Without those that follow from earlier ones, as an alias does."""
    kept = []
    rest = centred.copy()
    for column in columns:
        length = np.linalg.norm(rest[:, column])
        if length > _TOLERANCE * np.linalg.norm(centred[:, column]):
            kept.append(column)
            direction = rest[:, column] / length
            rest -= np.outer(direction, direction @ rest)
    return kept


def _repeats_the_reward(steps: _Steps, column: int) -> bool:
    return steps.fits(Terms([column]))


def _unlikeliness(name: Name) -> tuple[bool, bool]:
    words = ordered_words(name.key)
    return _REWARD_WORDS.isdisjoint(words[:1]), _REWARD_WORDS.isdisjoint(words)
