"""Sums over episodes, from which their means and shares follow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ..._core.ranking import SUCCESS_KEYS
from . import labels
from .episode import Episode

CONSTANT = "constant"  # the term for what each step pays beyond the numbers in `info`
OTHER_TERM = "other"  # for what the terms leave unexplained, such as a bonus or a clip
MAX_NUMBER = 1e250  # so that no sum overflows, which JSON could not hold
MAX_NAMES = 128  # of the numbers in `info`
MAX_ENDINGS = 32
OTHER_ENDINGS = "other"
TOLERANCE = 1e-5  # of the terms' size. Envs add them up in float32

Number = TypeVar("Number", int, float)


@dataclass
class InfoSums:
    """The sum of each number in `info`, and which of them are known to be the reward's terms.

    All are summed, as a term may be recognised only in a later episode.
    """

    values: dict[str, float] = field(default_factory=dict)
    term_names: dict[str, str] = field(default_factory=dict)  # as they are shown, by those above
    weights: dict[str, float] = field(default_factory=dict)  # of the terms, where that is not 1
    constant: float = 0.0  # at each step

    def __add__(self, other: InfoSums) -> InfoSums:
        values = dict(self.values)
        for name, value in other.values.items():
            if name in values or len(values) < MAX_NAMES:
                values[name] = values.get(name, 0.0) + value
        # Not the terms of both, as two envs may have chosen different aliases of one.
        fuller = max(other, self, key=lambda each: len(each.term_names))
        return InfoSums(values, fuller.term_names, fuller.weights, fuller.constant)

    def terms(self, steps: int, total_return: float) -> dict[str, float]:
        """Each term's weighted sum. If there are any, they add up to that return."""
        if not self.term_names:
            return {}
        terms: defaultdict[str, float] = defaultdict(float)
        for name, shown in self.term_names.items():
            terms[shown] += self.weights.get(name, 1.0) * self.values.get(name, 0.0)
        if self.constant:
            terms[CONSTANT] += self.constant * steps
        unexplained = total_return - sum(terms.values())
        size = sum(map(abs, terms.values())) + abs(total_return)
        if abs(unexplained) > TOLERANCE * size + 1e-9:
            terms[OTHER_TERM] += unexplained
        return dict(terms)

    def shown_weights(self) -> dict[str, float]:
        """By the names in `terms`. Several agents' numbers make one term, which may have none."""
        found: defaultdict[str, set[float]] = defaultdict(set)
        for name, shown in self.term_names.items():
            found[shown].add(self.weights.get(name, 1.0))
        return {shown: min(each) for shown, each in found.items() if len(each) == 1 and each != {1}}


@dataclass
class Tally:
    """A failure counts among the endings, and in nothing else."""

    count: int = 0
    total_return: float = 0.0
    total_steps: int = 0  # 0 in format 1, which did not count them
    least: float | None = None
    most: float | None = None
    total_agent_return: float | None = None  # None if the wrappers have changed no return
    successes: int | None = None  # at the last step. None if the env does not tell
    successes_once: int | None = None  # at any step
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
            total_agent_return=episode.seen_return,
            successes=int(bool(episode.success)) if tells_success else None,
            successes_once=int(episode.had_success) if tells_success else None,
            endings=endings,
            sums=sums,
        )

    def __add__(self, other: Tally) -> Tally:
        endings = dict(self.endings)
        for name, count in other.endings.items():
            has_room = name in endings or len(endings) < MAX_ENDINGS
            kept_as = name if has_room else OTHER_ENDINGS
            endings[kept_as] = endings.get(kept_as, 0) + count
        agent_returns = [each.total_agent_return for each in (self, other)]
        if agent_returns != [None, None]:
            agent_returns = [self._agent_return, other._agent_return]
        return Tally(
            count=self.count + other.count,
            total_return=self.total_return + other.total_return,
            total_steps=self.total_steps + other.total_steps,
            least=_of_known(min, self.least, other.least),
            most=_of_known(max, self.most, other.most),
            total_agent_return=_of_known(sum, *agent_returns),
            successes=_of_known(sum, self.successes, other.successes),
            successes_once=_of_known(sum, self.successes_once, other.successes_once),
            endings=endings,
            sums=self.sums + other.sums,
        )

    @property
    def mean_return(self) -> float | None:
        return self.total_return / self.count if self.count else None

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.count if self.count and self.successes is not None else None

    @property
    def mean_terms(self) -> dict[str, float]:
        return _divided(self.sums.terms(self.total_steps, self.total_return), self.count)

    @property
    def mean_values(self) -> dict[str, float]:
        """Of each episode's sum, for the numbers in `info` that are no term and no verdict."""
        sums = self.sums
        shown_otherwise = {*sums.term_names, *(SUCCESS_KEYS if self.successes is not None else ())}
        values = {name: total for name, total in sums.values.items() if name not in shown_otherwise}
        return _divided(values, self.count)

    @property
    def ending_shares(self) -> dict[str, float]:
        return _divided(self.endings, sum(self.endings.values()))

    def means(self, run: Tally) -> dict[str, float]:
        """Those of the curves with a fixed name. `run` is the tally that this is a part of.

        A curve that only repeats another throughout the run is left out.
        """
        totals: dict[str, float | None] = {
            "return": self.total_return,
            "length": self.total_steps or None,
            "success": self.successes,
        }
        if run.total_agent_return is not None:
            totals["agent_return"] = self._agent_return
        if run.successes_once != run.successes:
            totals["success_once"] = self.successes_once
        return _divided({name: n for name, n in totals.items() if n is not None}, self.count)

    @property
    def _agent_return(self) -> float:
        return self.total_return if self.total_agent_return is None else self.total_agent_return


def _of_known(combine: Callable[[list[Number]], Number], *values: Number | None) -> Number | None:
    known = [value for value in values if value is not None]
    return combine(known) if known else None


def _divided(totals: Mapping[str, float], count: int) -> dict[str, float]:
    return {name: total / count for name, total in totals.items()} if count else {}
