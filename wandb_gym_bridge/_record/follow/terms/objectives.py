"""Finds the weights with which a wrapper makes one number of a vector reward."""

import numpy as np

from ...episodes.step_arrays import Column
from ...episodes.terms import TOLERANCE
from .sums import rounded

_MOST_STEPS = 128  # that were news. A weighted sum needs only as many as there are objectives


class Objectives:
    """For one env."""

    def __init__(self) -> None:
        self.weights: list[float] = []  # none unless one weighted sum, and no other, fits
        self._rewards: list[Column] = []
        self._numbers: list[float] = []

    def check(self, reward: Column, number: float) -> None:
        if len(self._numbers) >= _MOST_STEPS or not np.isfinite(reward).all():
            return
        if len(self.weights) == len(reward) and _fits(reward, self.weights, number):
            return
        if self._rewards and len(reward) != len(self._rewards[0]):
            return
        self._rewards.append(reward)
        self._numbers.append(number)
        rewards = np.array(self._rewards)
        solution, _, rank, _ = np.linalg.lstsq(rewards, self._numbers, rcond=1e-6)
        weights = [rounded(round(each, 9), 5) for each in solution.tolist()]
        is_only_one = rank == rewards.any(0).sum()
        fits = all(map(_fits, rewards, [weights] * len(rewards), self._numbers))
        self.weights = weights if is_only_one and fits else []


def _fits(reward: Column, weights: list[float], number: float) -> bool:
    size = abs(reward) @ np.abs(weights)
    return bool(abs(reward @ weights - number) <= 10 * TOLERANCE * size + 1e-12)
