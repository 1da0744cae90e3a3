"""Terms, and the steps at which they sum to the reward."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...episodes.step_arrays import Column
from ...episodes.terms import TOLERANCE

MOST_MISSED = 0.15  # of the steps. A fall penalty comes this often while episodes are short

Mask = NDArray[np.bool_]


class Terms(NamedTuple):
    columns: list[int]  # among the reader's names
    weights: list[float]  # one for each column
    constant: float = 0.0  # paid at each step


class Steps(NamedTuple):
    numbers: Column  # steps by names. A number that a step did not have is 0
    rewards: Column

    def at(self, rows: Mask | slice | list[int]) -> "Steps":
        return Steps(self.numbers[rows], self.rewards[rows])

    def left_by(self, terms: Terms) -> Column:
        """Of each reward, and exactly 0 where the terms fit."""
        parts = self.numbers[:, terms.columns]
        left = self.rewards - parts @ terms.weights - terms.constant
        size = np.abs(parts) @ np.abs(terms.weights) + abs(terms.constant)
        return np.where(np.abs(left) < TOLERANCE * size + 1e-12, 0.0, left)

    def fitted_by(self, terms: Terms) -> Mask:
        return np.equal(self.left_by(terms), 0)

    def missed_by(self, terms: Terms) -> Mask:
        """A step is no miss if its sum is past a limit that the reward is clipped to."""
        left = self.left_by(terms)
        lowest, highest = self.at_limits()
        return np.not_equal(left, 0) & ~(lowest & (left > 0)) & ~(highest & (left < 0))

    def refute(self, terms: Terms) -> bool:
        """Whether one of them misses every step at which it is paid, however few those are."""
        is_paid = self.numbers[:, terms.columns] != 0
        return bool((is_paid.any(0) & ~is_paid[~self.missed_by(terms)].any(0)).any())

    def at_limits(self) -> tuple[Mask, Mask]:
        """The steps at which the reward may have been clipped, from below and from above."""
        return _at_the_floor(self.rewards), _at_the_floor(-self.rewards)


def _at_the_floor(rewards: Column) -> Mask:
    """That is the commonest of the lowest rewards, as a penalty may be paid after the clip."""
    values, counts = np.unique(rewards, return_counts=True)
    below = np.cumsum(counts) - counts
    floor = counts[below <= MOST_MISSED * (len(rewards) - counts)].argmax()
    return np.equal(rewards, values[floor] if 1 < counts[floor] < len(rewards) else np.nan)


def joined(blocks: list[Steps], width: int) -> Steps:
    """A copy, with 0 for the names that came after a block."""
    rewards = np.concatenate([block.rewards for block in blocks])
    numbers = np.zeros((len(rewards), width))
    row = 0
    for block, _ in blocks:
        numbers[row : row + len(block), : block.shape[1]] = block
        row += len(block)
    return Steps(numbers, rewards)


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def is_simple(value: float) -> bool:
    """As the numbers that people write are."""
    return abs(rounded(value, 3) - value) <= 1e-7 * abs(value)
