"""Sums over episodes, from which their means and shares follow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from . import labels
from .episode import Episode

CONSTANT = "constant"  # the term for what each step pays beyond the numbers in `info`
MAX_NUMBER = 1e250  # so that no sum overflows, which JSON could not hold
MAX_NAMES = 128  # of the numbers in `info`
MAX_ENDINGS = 32
OTHER_ENDINGS = "other"
_TOLERANCE = 1e-4  # of the terms' size. Envs add them up in float32

Number = TypeVar("Number", int, float)


@dataclass
class InfoSums:
    """The sum of each number in `info`, and which of them are known to be the reward's terms.

    All are summed, as a term may be recognised only in a later episode.
    """

    values: dict[str, float] = field(default_factory=dict)
    term_names: dict[str, str] = field(default_factory=dict)  # as they are shown, by those above
    constant: float = 0.0  # at each step

    def __add__(self, other: InfoSums) -> InfoSums:
        values = dict(self.values)
        for name, value in other.values.items():
            if name in values or len(values) < MAX_NAMES:
                values[name] = values.get(name, 0.0) + value
        names = {**self.term_names, **other.term_names}
        names = {name: shown for name, shown in names.items() if name in values}
        return InfoSums(values, names, other.constant if other.term_names else self.constant)

    def terms(self, steps: int, total_return: float) -> dict[str, float]:
        """Each term's sum. There are none unless they do add up to that return."""
        terms: dict[str, float] = {}
        for name, shown in self.term_names.items():
            terms[shown] = terms.get(shown, 0.0) + self.values.get(name, 0.0)
        if terms and self.constant:
            terms[CONSTANT] = terms.get(CONSTANT, 0.0) + self.constant * steps
        size = sum(map(abs, terms.values())) + abs(total_return)
        adds_up = abs(sum(terms.values()) - total_return) <= _TOLERANCE * size + 1e-9
        return terms if adds_up else {}


@dataclass
class Tally:
    """A failure counts among the endings, and in nothing else."""

    count: int = 0
    total_return: float = 0.0
    total_steps: int = 0  # 0 in format 1, which did not count them
    least: float | None = None
    most: float | None = None
    successes: int | None = None  # None if the env does not tell
    endings: dict[str, int] = field(default_factory=dict)
    sums: InfoSums = field(default_factory=InfoSums)

    @classmethod
    def of(cls, episode: Episode, sums: InfoSums) -> Tally:
        endings = {labels.ending_of(episode): 1}
        if episode.ending == "failure":
            return cls(endings=endings)
        tells_success = episode.success is not None or episode.had_success
        return cls(
            count=1,
            total_return=episode.score,
            total_steps=episode.steps,
            least=episode.score,
            most=episode.score,
            successes=int(episode.had_success) if tells_success else None,
            endings=endings,
            sums=sums,
        )

    def __add__(self, other: Tally) -> Tally:
        endings = dict(self.endings)
        for name, count in other.endings.items():
            has_room = name in endings or len(endings) < MAX_ENDINGS
            kept_as = name if has_room else OTHER_ENDINGS
            endings[kept_as] = endings.get(kept_as, 0) + count
        return Tally(
            count=self.count + other.count,
            total_return=self.total_return + other.total_return,
            total_steps=self.total_steps + other.total_steps,
            least=_of_known(min, self.least, other.least),
            most=_of_known(max, self.most, other.most),
            successes=_of_known(sum, self.successes, other.successes),
            endings=endings,
            sums=self.sums + other.sums,
        )

    @property
    def mean_return(self) -> float | None:
        return self.total_return / self.count if self.count else None

    @property
    def mean_steps(self) -> float | None:
        return self.total_steps / self.count if self.count and self.total_steps else None

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.count if self.count and self.successes is not None else None

    @property
    def mean_terms(self) -> dict[str, float]:
        return _divided(self.sums.terms(self.total_steps, self.total_return), self.count)

    @property
    def ending_shares(self) -> dict[str, float]:
        return _divided(self.endings, sum(self.endings.values()))


def _of_known(combine: Callable[[list[Number]], Number], *values: Number | None) -> Number | None:
    known = [value for value in values if value is not None]
    return combine(known) if known else None


def _divided(totals: Mapping[str, float], count: int) -> dict[str, float]:
    return {name: total / count for name, total in totals.items()} if count else {}
