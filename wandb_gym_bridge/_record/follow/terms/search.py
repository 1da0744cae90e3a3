"""Proposes terms for some steps, by their names and by their values, and takes the best."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...._core.clip import ordered_words
from ...._core.ranking import SUCCESS_KEYS
from ...episodes.terms import TOLERANCE
from ..infos import InfoReader
from . import chance, weights
from .sums import MOST_MISSED, Mask, Steps, Terms, is_simple, rounded

_STEPS_FOR_A_CONSTANT = 8  # with fewer, any number is the reward but for a constant
_MOST_STEADY = 12  # numbers that never change, whose combinations are tried
_MOST_FAMILIES = 16
_MOST_LONE = 2
_MOST_FITS = 3  # each without the columns that the last one could not prove
_REWARD_WORDS = frozenset({"reward", "rewards", "rew", "rwd", "r"})
_TERM_WORDS = _REWARD_WORDS - {"r"} | {"bonus", "cost", "penalty"}


class Search:
    """The first `fair` steps are a fair sample. The rest are older ones that were missed."""

    def __init__(self, reader: InfoReader, steps: Steps, fair: int) -> None:
        self._steps = steps
        self._fair = fair
        self._names = names = reader.names[: steps.numbers.shape[1]]
        self._words = [ordered_words(name.key) or [""] for name in names]
        self._named = {
            column
            for column, name in enumerate(names)
            if _TERM_WORDS.intersection(self._words[column] + ordered_words(name.group))
        }
        is_finite = np.isfinite(np.square(steps.numbers).sum(0))
        self._columns = [
            column
            for column, name in enumerate(names)
            if is_finite[column]
            and name.key not in SUCCESS_KEYS
            and (name not in reader.flags or _REWARD_WORDS.intersection(self._words[column]))
        ]
        self._choices = int(np.count_nonzero(np.ptp(steps.numbers[:, self._columns], axis=0)))

    def best(self) -> Terms | None:
        """Those that miss the fewest steps, and then those that leave no constant."""
        if not self._columns or not 0 < np.square(self._steps.rewards).sum() < np.inf:
            return None
        proposals = itertools.chain(self._by_name(), self._by_value())
        found = [terms for terms in proposals if self._is_a_sum(terms) and self._holds(terms)]
        return min(found, key=self._flaws, default=None) or self._all_if_steady()

    def _all_if_steady(self) -> Terms | None:
        """Steps that are all alike prove no choice of numbers, but to take all is no choice."""
        steps = self._steps
        terms = Terms(self._columns, [1.0] * len(self._columns))
        are_alike = len(steps.rewards) > 1 and _are_steady(steps)[self._columns].all()
        return (
            terms if are_alike and len(self._columns) > 1 and steps.fitted_by(terms).all() else None
        )

    def _flaws(self, terms: Terms) -> tuple[int, bool]:
        return int(np.count_nonzero(self._steps.left_by(terms))), bool(terms.constant)

    def _is_a_sum(self, terms: Terms) -> bool:
        """A lone number only repeats the reward, on some scale, unless it is named as a term is."""
        if len(terms.columns) != 1:
            return bool(terms.columns)
        is_all = len(self._names) == 1 and self._names[0].key.startswith("reward_")
        return terms.weights == [1] and (bool(terms.constant) or is_all)

    def _holds(self, terms: Terms) -> bool:
        steps = self._steps
        fits = steps.fitted_by(terms)
        misses = steps.missed_by(terms)[: self._fair].sum()
        if not fits.any() or misses > MOST_MISSED * (misses + fits[: self._fair].sum()):
            return False
        if steps.refute(terms) or (terms.constant and fits.sum() < _STEPS_FOR_A_CONSTANT):
            return False
        is_plain = set(terms.weights) == {1} and not terms.constant and fits.all()
        if is_plain and self._named.issuperset(terms.columns):
            return True
        return chance.is_beyond_chance(steps, terms, self._choices)

    def _by_name(self) -> Iterator[Terms]:
        """A nested dict, and names that begin or end alike. These keep a term that is 0 so far."""
        families: defaultdict[object, list[int]] = defaultdict(list)
        for column in self._columns:
            group = self._names[column].group
            if group:
                families[group].append(column)
            families[group, "first", self._words[column][0]].append(column)
            families[group, "last", self._words[column][-1]].append(column)
        steps = self._steps
        is_total = np.asarray(_are_equal(steps).all(0))
        is_steady = _are_steady(steps)
        largest = sorted(dict.fromkeys(map(tuple, families.values())), key=len, reverse=True)
        for family in largest[:_MOST_FAMILIES]:
            for columns in dict.fromkeys([family, tuple(c for c in family if not is_total[c])]):
                terms = Terms(list(columns), [1.0] * len(columns))
                yield terms
                left = rounded(np.median(steps.left_by(terms)), 6)
                # A constant would hide any steady number.
                if left and not is_steady[terms.columns].any():
                    yield terms._replace(constant=left)

    def _by_value(self) -> Iterator[Terms]:
        """On all steps, and on those at which the reward cannot have been clipped."""
        is_free = ~np.logical_or(*self._steps.at_limits())
        for steps in [self._steps] if is_free.all() else [self._steps, self._steps.at(is_free)]:
            if len(steps.rewards) < 3 or not np.ptp(steps.rewards):
                continue
            is_scaled = _are_scaled(steps)
            is_often_equal = (_are_equal(steps)[steps.rewards != 0].mean(0) > 0.5).tolist()
            columns = sorted(self._columns, key=lambda c: (is_often_equal[c], self._oddness(c)))
            # One that gives the reward alone is a total, or the only term that varies.
            lone = [[column] for column in columns if is_scaled[column]]
            parts = [column for column in columns if not is_scaled[column]]
            spare = [column for column in parts if not is_often_equal[column]]
            for tried in [parts, *lone[:_MOST_LONE]]:
                if terms := self._weighted(steps, tried, spare):
                    yield terms

    def _weighted(self, steps: Steps, columns: list[int], spare: list[int]) -> Terms | None:
        for _ in range(_MOST_FITS):
            terms = weights.fit(steps, columns)
            if terms is None:
                return None
            fitted = steps.at(steps.fitted_by(terms))
            if len(fitted.rewards) <= len(terms.columns):
                return None
            others = [c for c in spare if c in columns and c not in terms.columns]
            terms = weights.simplified(fitted, weights.exchanged(fitted, terms, others))
            unproven = chance.unproven(fitted, terms, self._named)
            if not unproven:
                terms = self._with_steady(fitted, terms)
                pairs = sorted(zip(terms.columns, terms.weights, strict=True))
                return Terms([c for c, _ in pairs], [w for _, w in pairs], terms.constant)
            columns = [column for column in terms.columns if column not in unproven]
        return None

    def _with_steady(self, steps: Steps, terms: Terms) -> Terms:
        """Numbers that never change take the constant's place, if only one choice of them does."""
        if not terms.constant:
            return terms
        first = steps.numbers[0].tolist()
        is_steady = _are_steady(steps)
        steady = [c for c in sorted(self._columns, key=self._oddness) if is_steady[c]]
        # Whole numbers, such as a level and a count of lives, too easily add up to it.
        telling = [c for c in steady if c in self._named or not first[c].is_integer()]
        ways = [([column], 1.0) for column in steady] + [([column], -1.0) for column in telling]
        for count in (2, 3):
            ways += [(list(c), 1.0) for c in itertools.combinations(telling[:_MOST_STEADY], count)]
        room = TOLERANCE * abs(terms.constant)
        ways = [
            (c, w) for c, w in ways if abs(w * sum(first[n] for n in c) - terms.constant) < room
        ]
        ranks = [(len(c), -weight, [self._oddness(n) for n in c]) for c, weight in ways]
        if ways and ranks.count(min(ranks)) == 1:
            columns, weight = ways[ranks.index(min(ranks))]
            return Terms(terms.columns + columns, terms.weights + [weight] * len(columns))
        # A dict of terms, such as a vector reward, may have one that is steady. A steady 1 may as
        # well be a factor.
        group = self._names[terms.columns[0]].group
        paid = [c for c in self._columns if self._names[c].group == group and first[c]]
        rest = [column for column in paid if column not in terms.columns]
        if group and len(rest) == 1 and rest[0] in steady and first[rest[0]] != 1:
            weight = terms.constant / first[rest[0]]
            if is_simple(weight):
                return Terms(terms.columns + rest, [*terms.weights, rounded(weight, 3)])
        return terms

    def _oddness(self, column: int) -> tuple[bool, bool, bool]:
        """Of its name, for a term."""
        words = self._words[column]
        is_unnamed = column not in self._named
        return words[0] not in _REWARD_WORDS, _REWARD_WORDS.isdisjoint(words), is_unnamed


def _are_equal(steps: Steps) -> Mask:
    """Steps by names: whether that number is the reward."""
    rewards = steps.rewards[:, None]
    return np.asarray(np.abs(steps.numbers - rewards) <= TOLERANCE * np.abs(rewards))


def _are_steady(steps: Steps) -> Mask:
    """By name: whether that number is always the same, and not 0."""
    first = steps.numbers[0]
    return np.asarray((steps.numbers == first).all(0) & (first != 0))


def _are_scaled(steps: Steps) -> Mask:
    """By name: whether that number is the reward, but for a factor and a constant."""
    numbers = steps.numbers - steps.numbers.mean(0)
    rewards = steps.rewards - steps.rewards.mean()
    factors = rewards @ numbers / np.square(numbers).sum(0)
    errors = np.abs(numbers * factors - rewards[:, None]).max(0)
    return np.asarray(errors < TOLERANCE * np.abs(steps.rewards).max())
