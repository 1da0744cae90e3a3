"""Finds the numbers that a wrapper adds both to `info` and to the reward."""

import math

from .sums import is_simple, rounded

_LEAST_STEPS = 3  # with different values, before a fit is believed


class WrapperTerms:
    """For one wrapper. One step that a candidate does not fit rules it out."""

    def __init__(self) -> None:
        self._candidates: list[dict[str, float]] | None = None  # each one's weights, by name
        self._seen: set[float] = set()

    @property
    def is_ruled_out(self) -> bool:
        return self._candidates == []

    @property
    def weights(self) -> dict[str, float]:
        if not self._candidates:
            return {}
        weights = self._candidates[0]
        is_plain = all(abs(weight) == 1 for weight in weights.values())
        return weights if is_plain or len(self._seen) >= _LEAST_STEPS else {}

    def check(self, inner: float, added: float, numbers: dict[str, float]) -> None:
        """At a step where it has added that much to the inner reward, and those to `info`."""
        if self._candidates is None:
            self._candidates = _candidates(inner, added, numbers)
        self._candidates = [
            weights
            for weights in self._candidates
            if _is_close(sum(w * numbers.get(name, 0.0) for name, w in weights.items()), added)
        ]
        if len(self._seen) < _LEAST_STEPS:
            self._seen.add(rounded(added, 3))


def _candidates(inner: float, added: float, numbers: dict[str, float]) -> list[dict[str, float]]:
    """All of them added or subtracted, or one with a weight. A copy of a reward is no term."""
    numbers = {
        name: value
        for name, value in numbers.items()
        if not value or not (_is_close(value, inner) or (inner and _is_close(value, inner + added)))
    }
    weights = {name: rounded(added / value, 5) for name, value in numbers.items() if value}
    alone = [{name: weight} for name, weight in weights.items() if is_simple(weight)]
    alone.sort(key=lambda each: abs(sum(each.values())) != 1)
    return [dict.fromkeys(numbers, 1.0), dict.fromkeys(numbers, -1.0), *alone]


def _is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-6)
