"""Sums over rows, from which their means and shares follow."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ..._core.ranking import SUCCESS_KEYS
from . import labels
from .table import MAX_NAMES, Column, Table, first_known, numbered
from .terms import OTHER_TERM, formula_in

_MAX_METRICS = 2 * MAX_NAMES + 8
# Each of these is left out while it only repeats the other.
_REPEATS = {"agent_return": "return", "success_once": "success"}


@dataclass
class Tally:
    """A metric is named as its curve is, such as "return" or "terms/NAME"."""

    count: int = 0  # of the episodes that count
    totals: dict[str, float] = field(default_factory=dict)  # over those, by metric
    least: float | None = None
    most: float | None = None
    endings: dict[str, int] = field(default_factory=dict)  # of failures and those cut short too

    @classmethod
    def of(cls, table: Table, values: dict[str, Column] | None = None) -> Tally:
        """Its rows must have been judged. `values` are its `metrics`, if those are at hand."""
        counts = table.is_counted == 1
        weights = table.count[counts]
        tally = cls(round(weights.sum()))
        with np.errstate(all="ignore"):  # the script may have numpy raise
            for name, column in (values or metrics(table)).items():
                total = float(np.nansum(column[counts] * weights))
                if math.isfinite(total) and not np.isnan(column[counts]).all():
                    tally.totals[name] = total
        if tally.count:
            tally.least = float(first_known(table.least_score, table.score)[counts].min())
            tally.most = float(first_known(table.most_score, table.score)[counts].max())
        ended = np.where(counts | (table.ending != "unfinished"), table.count, 0)
        names, ending = numbered(labels.commonest(labels.endings_of(table), ended))
        amounts = np.bincount(ending, ended, len(names)).tolist()
        tally.endings = {name: round(n) for name, n in zip(names, amounts, strict=True) if n}
        return tally

    def __add__(self, other: Tally) -> Tally:
        totals = dict(self.totals)
        for name, total in other.totals.items():
            if name in totals or len(totals) < _MAX_METRICS:
                totals[name] = totals.get(name, 0.0) + total
        endings = dict(self.endings)
        for name, count in other.endings.items():
            has_room = name in endings or len(endings) < labels.MAX_ENDINGS
            kept_as = name if has_room else labels.OTHER_ENDINGS
            endings[kept_as] = endings.get(kept_as, 0) + count
        return Tally(
            count=self.count + other.count,
            totals=totals,
            least=min(
                (each for each in (self.least, other.least) if each is not None), default=None
            ),
            most=max((each for each in (self.most, other.most) if each is not None), default=None),
            endings=endings,
        )

    @property
    def ended(self) -> int:
        return sum(self.endings.values())

    def mean(self, metric: str) -> float | None:
        return self.totals[metric] / self.count if metric in self.totals else None

    def curves(self, run: Tally) -> dict[str, float]:
        """Each metric's mean and each ending's share. `run` is the tally that this is a part of."""
        means = {name: total / self.count for name, total in self.totals.items()}
        for name, repeated in _REPEATS.items():
            if run.totals.get(name) == run.totals.get(repeated):
                means.pop(name, None)
        if not run.totals.get(f"terms/{OTHER_TERM}"):
            means.pop(f"terms/{OTHER_TERM}", None)
        shares = {f"endings/{name}": count / self.ended for name, count in self.endings.items()}
        return means | shares


def metrics(table: Table) -> dict[str, Column]:
    """Each row's value of each metric. It is NaN where the row has none, which counts as 0."""
    found = {
        "return": table.score,
        "agent_return": table.agent_return,
        "success": table.success,
        "success_once": table.had_success,
    }
    if not np.isnan(table.steps).any():  # format 1 did not count all steps
        found["length"] = table.steps
    sums = {name: first_known(column, 0) for name, column in table.sums.items()}
    values = dict(table.sums)
    texts, formula = numbered(table.formula)
    for number, text in enumerate(texts):
        rows = np.flatnonzero(formula == number)
        sources = formula_in(text).sources & sums.keys()
        own_sums = {name: sums[name][rows] for name in sources}
        terms = formula_in(text).split(table.episode_return[rows], own_sums, table.steps[rows])
        for name, column in terms.items():
            found.setdefault(f"terms/{name}", np.full(len(table), np.nan))[rows] = column
        for name in sources:
            values.pop(name, None)
    verdicts = () if np.isnan(table.success).all() else SUCCESS_KEYS
    return found | {f"values/{name}": each for name, each in values.items() if name not in verdicts}
