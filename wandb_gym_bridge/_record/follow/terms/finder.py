"""Keeps the terms of an env's reward true over a run, at little cost to a block of steps."""

import numpy as np

from ...episodes.step_arrays import Column
from ..infos import InfoReader
from .search import Search
from .sums import Steps, Terms, joined

_SAMPLE_STEPS = 384  # enough to weigh all the names that a reader keeps
_REVIEW_STEPS = 64  # that a block adds to a full sample, so that no one block outweighs the rest
_MISSED_STEPS = 16
_LONGEST_STRIDE = 61  # blocks between two that are sampled. A prime, as envs have periods
_FIRST_WAIT = 0.5  # blocks between two searches, which grows with each
_LONGEST_WAIT = 20_000
_FREE_LOSSES = 16  # after which lost terms are not looked for at once
_SHARE_WHEN_LOST = 0.3  # of the sample. Well over what a search allows, so that terms stay
_FEW_STEPS = 8  # that may be missed however small the sample is


class TermFinder:
    """For one env."""

    def __init__(self, reader: InfoReader) -> None:
        self.terms: Terms | None = None
        self._lost_terms: Terms | None = None
        self._reader = reader
        self._sample = Steps(np.empty((0, 0)), np.empty(0))  # of recent steps, however they fit
        self._missed = self._sample  # older steps, as a term may be paid seldom
        self._pending: list[Steps] = []  # for the sample
        self._pending_steps = 0
        self._width = 0
        self._steady = np.empty(0, np.intp)  # the columns that have never changed
        self._steady_values = np.empty(0)
        self._has_doubts = True  # whether a step did not fit since the last search
        self._blocks = 0
        self._sampled_at = 0
        self._stride = 1
        self._next_search = 0.0
        self._wait = _FIRST_WAIT
        self._losses = 0
        self._lost_at = 0

    @property
    def latest_terms(self) -> Terms | None:
        """Terms that no longer fit stay until others do, and what they miss is `other`."""
        return self.terms or self._lost_terms

    def check(self, numbers: Column, rewards: Column) -> None:
        """Of some steps in a row. Most blocks are only asked whether a number first changes."""
        self._blocks += 1
        # A term may be paid at only one step, which a sample would miss.
        is_new = numbers.shape[1] > self._width or (
            len(self._steady) > 0
            and np.count_nonzero(numbers.take(self._steady, 1) != self._steady_values) > 0
        )
        if not is_new and self._blocks < self._sampled_at + self._stride:
            return
        self._sampled_at = self._blocks
        block = Steps(numbers, rewards).at(np.isfinite(rewards))  # and a copy
        if not len(block.rewards):
            return
        if is_new:
            self._note_changes(block.numbers)
        elif len(self._sample.rewards) >= _SAMPLE_STEPS:
            block = _thinned(block, self._blocks)
        self._pending.append(block)
        self._pending_steps += len(block.rewards)
        if is_new or self._blocks >= self._next_search or self._pending_steps >= _REVIEW_STEPS:
            self._review()
        if is_new or self._blocks >= self._next_search:  # a review may have moved that
            if self._has_doubts:
                self._search()
            self._next_search = self._blocks + self._wait

    def _note_changes(self, numbers: Column) -> None:
        new = np.arange(self._width, numbers.shape[1])
        steady = np.append(self._steady, new)
        values = np.append(self._steady_values, np.zeros(len(new)) if self._width else numbers[0])
        stays = (numbers[:, steady] == values).all(0)
        self._width = numbers.shape[1]
        self._steady, self._steady_values = steady[stays], values[stays]

    def _review(self) -> None:
        """Moves the pending steps into the sample, and tests the terms on it."""
        steps = joined([self._sample, *self._pending], self._width)
        added, self._pending, self._pending_steps = self._pending_steps, [], 0
        first = max(len(steps.rewards) - _SAMPLE_STEPS, 0)
        self._sample = steps.at(slice(first, None))
        self._stride = min(1 + (self._blocks - self._lost_at) // 64, _LONGEST_STRIDE)
        if self.terms is None:
            self._has_doubts = True
            return
        fits = steps.fitted_by(self.terms)
        if fits.all():
            return
        self._has_doubts |= not fits[-added:].all()
        misses = steps.missed_by(self.terms)
        if misses[:first].any():
            older = steps.at(np.flatnonzero(misses[:first]).tolist())
            missed = joined([self._missed, older], self._width)
            self._missed = missed.at(slice(-_MISSED_STEPS, None))
        if misses.sum() > max(_SHARE_WHEN_LOST * len(misses), _FEW_STEPS):
            self._lose_terms()
        elif misses[-added:].mean() > _SHARE_WHEN_LOST:
            self._stride = 1  # to learn soon whether that lasts

    def _lose_terms(self) -> None:
        """The sample stays, as it may show a term that is steady within each episode."""
        self._lost_terms, self.terms = self.terms, None
        self._missed = self._missed.at([])
        self._losses += 1
        if self._losses > _FREE_LOSSES + self._blocks // _LONGEST_WAIT:  # its terms never last
            self._wait = _LONGEST_WAIT
            self._next_search = self._blocks + self._wait
        else:
            self._lost_at = self._next_search = self._blocks
            self._stride, self._wait = 1, _FIRST_WAIT

    def _search(self) -> None:
        self._has_doubts = False
        self._wait = min(1.5 * self._wait, _LONGEST_WAIT)
        steps = joined([self._sample, self._missed], self._width)
        try:
            found = Search(self._reader, steps, len(self._sample.rewards)).best()
        except np.linalg.LinAlgError:  # numbers so large or so small that it overflows
            return
        old = self.terms
        if found and not old:
            self.terms = found
        elif found and old:
            gain = int(steps.fitted_by(found).sum()) - int(steps.fitted_by(old).sum())
            if gain > 0 or (gain == 0 and steps.refute(old)):
                self.terms = _with_unpaid(found, old, steps)


def _thinned(block: Steps, seed: int) -> Steps:
    """Not evenly, as a term may be paid at every other step."""
    if len(block.rewards) <= _REVIEW_STEPS:
        return block
    rows = np.random.default_rng(seed).permutation(len(block.rewards))
    return block.at(rows[:_REVIEW_STEPS].tolist())


def _with_unpaid(new: Terms, old: Terms, steps: Steps) -> Terms:
    """Steps at which a term was not paid say nothing against it."""
    pairs = zip(old.columns, old.weights, strict=True)
    weights = {column: weight for column, weight in pairs if not steps.numbers[:, column].any()}
    weights.update(zip(new.columns, new.weights, strict=True))
    return Terms(sorted(weights), [weights[column] for column in sorted(weights)], new.constant)
