"""Reads a batch's numbers for its terms, its success and the reasons for its ends."""

from typing import Any

import numpy as np

from ...._core.ranking import SUCCESS_KEYS
from ..infos import InfoReader, Name
from ..reasons import NO_REASONS
from ..terms.finder import TermFinder
from ..terms.named import NamedTerms
from ..terms.sums import Terms
from .episodes import Episodes
from .layout import Block

# The groups of the numbers that a library itself declares, so that they take no search.
TERMS = "terms"
ENDINGS = "terminations"
_SAMPLE_STEPS = 384  # of each block, in which terms are looked for


class Outcomes:
    def __init__(self, infos: InfoReader, are_declared: bool) -> None:
        self._infos = infos
        self._are_declared = are_declared
        self._finder = TermFinder(infos)
        self._ordinary: set[Name] = set()  # the flags that were set at a step that ended nothing
        self._generator = np.random.default_rng(0)

    def success_column(self, names: int) -> int | None:
        """Among the first so many names."""
        known = self._infos.names[:names]
        verdicts = (Name("", key) for key in SUCCESS_KEYS)
        return next((known.index(name) for name in verdicts if name in known), None)

    def terms(self, names: int) -> NamedTerms:
        """Among the first so many names."""
        known = self._infos.names[:names]
        if not self._are_declared:
            return NamedTerms(known, self._finder.latest_terms, {})
        columns = [column for column, name in enumerate(known) if name.group == TERMS]
        return NamedTerms(known, Terms(columns, [1.0] * len(columns)) if columns else None, {})

    def is_ending(self, name: Name) -> bool:
        return self._are_declared and name.group == ENDINGS

    def learn(self, block: Block, is_counted: Any) -> None:
        if self._are_declared or not block.numbers.size:
            return
        goes_on = is_counted & ~(block.terminated | block.truncated)
        for column, name in self._possible_reasons(block.numbers.shape[1]).items():
            if (block.numbers[:, column][goes_on] == 1).any():
                self._ordinary.add(name)
        steps = np.flatnonzero(is_counted)
        sample = self._generator.choice(steps, min(len(steps), _SAMPLE_STEPS), replace=False)
        if len(sample):
            row, env = np.unravel_index(sample, is_counted.shape)
            numbers = block.numbers[row, :, env].astype(np.float64)
            numbers[np.isnan(numbers)] = 0
            self._finder.check(numbers, block.reward[row, env].astype(np.float64))

    def successes(self, episodes: Episodes) -> Any:
        """At their last steps. Only 0 and 1 are verdicts, and a missing one is a failure."""
        column = self.success_column(len(episodes.last_numbers))
        if column is None:
            return np.nan
        said = np.nan_to_num(episodes.last_numbers[column])
        return np.where((said == 0) | (said == 1), said, np.nan)

    def reasons(self, episodes: Episodes) -> Any:
        """The flags that are set at their last steps."""
        reasons = np.full(len(episodes), "", object)
        for column, name in self._possible_reasons(len(episodes.last_numbers)).items():
            is_set = episodes.last_numbers[column] == 1
            reasons[is_set & (reasons != "")] += " and "
            reasons[is_set] += name.key
        return reasons

    def _possible_reasons(self, names: int) -> dict[int, Name]:
        numbered = enumerate(self._infos.names[:names])
        if self._are_declared:
            return {column: name for column, name in numbered if self.is_ending(name)}
        flags = self._infos.flags - self._ordinary
        return {at: name for at, name in numbered if name in flags and name.key not in NO_REASONS}
