"""An episode's terms under their names: as the formula of its row, and at each of its steps."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...episodes.step_arrays import Column, StepArrays
from ...episodes.terms import CONSTANT, OTHER_TERM, Formula, Term
from ..infos import Name
from .sums import Steps, Terms


class NamedTerms(NamedTuple):
    """As they are at an episode's end. Another thread asks for its arrays, later."""

    names: list[Name]  # of the numbers in `info`
    terms: Terms | None
    of_wrappers: Mapping[str, float]  # weights, by name

    @property
    def formula(self) -> str:
        if not (self.terms or self.of_wrappers):
            return ""
        columns, weights, constant = self.terms or Terms([], [])
        names = tuple(self.names[column] for column in columns)
        return _text(names, tuple(weights), constant, tuple(self.of_wrappers.items()))

    def arrays(
        self, first_step: int, steps: Steps, actions: Column, *, has_failed: bool
    ) -> StepArrays:
        """Here a number that a step did not have is NaN."""
        term_columns = self.terms.columns if self.terms else []
        values = {
            str(name): steps.numbers[:, column]
            for column, name in enumerate(self.names)
            if column not in term_columns and not np.isnan(steps.numbers[:, column]).all()
        }
        paid = np.nan_to_num(steps.numbers)
        if has_failed:  # a term that was NaN is what people look for
            paid[-1] = steps.numbers[-1]
        with np.errstate(all="ignore"):  # the script may have numpy raise
            terms = self._terms_at(Steps(paid, steps.rewards))
            for name, weight in self.of_wrappers.items():
                if name in values:
                    terms[name] = weight * np.nan_to_num(values.pop(name))
        return StepArrays(first_step, steps.rewards, terms, values, actions)

    def _terms_at(self, steps: Steps) -> dict[str, Column]:
        if self.terms is None:
            return {}
        terms: defaultdict[str, Column] = defaultdict(lambda: np.zeros(len(steps.rewards)))
        for column, weight in zip(self.terms.columns, self.terms.weights, strict=True):
            terms[self.names[column].key] += weight * steps.numbers[:, column]
        if self.terms.constant:
            terms[CONSTANT] += self.terms.constant
        unexplained = steps.left_by(self.terms)
        if np.nan_to_num(unexplained).any():
            terms[OTHER_TERM] += unexplained
        return dict(terms)


@functools.lru_cache(maxsize=64)
def _text(
    names: tuple[Name, ...],
    weights: tuple[float, ...],
    constant: float,
    of_wrappers: tuple[tuple[str, float], ...],
) -> str:
    terms = (Term(str(n), n.key, float(weight)) for n, weight in zip(names, weights, strict=True))
    added = (Term(name, name, weight) for name, weight in of_wrappers)
    return Formula(tuple(terms), float(constant), tuple(added)).text
