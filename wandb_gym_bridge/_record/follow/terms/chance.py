"""Tells terms from numbers that fit only by chance."""

import math

import numpy as np

from ...episodes.terms import TOLERANCE
from .sums import Steps, Terms, is_simple, rounded
from .weights import own_shares

_ODDS = 30  # against chance, that terms must reach
_ODDS_OF_A_LONG_NUMBER = 1000  # against matching one reward that has many digits
_CLEARNESS = 30  # how much finer than a weight's digits the fit must be


def is_beyond_chance(steps: Steps, terms: Terms, choices: int) -> bool:
    """The terms were picked from `choices` numbers."""
    fitted = steps.at(steps.fitted_by(terms))
    parts = fitted.numbers[:, terms.columns]
    # Each number that was free to choose fits one step, and one with many digits is not trusted.
    free = [weight for weight in terms.weights if abs(weight) != 1]
    free += [terms.constant] * bool(terms.constant)
    if len({row.tobytes() for row in parts}) <= sum(2 - is_simple(value) for value in free):
        return False
    values, counts = np.unique(fitted.rewards, return_counts=True)
    varying = int(np.count_nonzero(np.ptp(parts, axis=0)))
    long = sum(not is_simple(value) for value in values.tolist())
    misses = int(steps.missed_by(terms).sum())
    # Had the rewards nothing to do with these numbers, any order of them were as likely.
    evidence = _log_orders(*counts.tolist())
    evidence += max(long - len(free) - 1, 0) * math.log(_ODDS_OF_A_LONG_NUMBER)
    tries = _log_orders(varying, max(choices - varying, 0)) + _log_orders(misses, len(parts))
    tries += max(varying - 1, 0) * math.log(10 if free else 2)  # for the weights, or their signs
    return evidence > tries + math.log(_ODDS)


def unproven(steps: Steps, terms: Terms, named: set[int]) -> list[int]:
    """The columns whose weights these steps, which all fit, do not bear out."""
    parts = steps.numbers[:, terms.columns]
    error = (steps.rewards - parts @ terms.weights - terms.constant).std()
    # Over a short range any smooth reward is a weighted sum, and more so of many smooth numbers.
    is_wide = np.ptp(steps.rewards) > 1000 * TOLERANCE * np.abs(steps.rewards).max()
    shares = own_shares(steps, terms)
    long = sum(not is_simple(value) for value in (*terms.weights, terms.constant))
    doubtful = []
    for column, weight, share in zip(terms.columns, terms.weights, shares, strict=True):
        counts = np.unique(steps.numbers[:, column], return_counts=True)[1]
        # Two values give a weight and a third tests it. A code for the ending fits any bonus.
        if column in named:
            is_tested = len(counts) > 2 or counts.min() > 1
        elif is_simple(weight):
            is_tested = len(counts) > 2 or counts.min() >= max(8, len(parts) // 5)
        else:  # numbers that change once an episode fit anything else that does, for a while
            is_tested = len(counts) > 2 + long
        digits = next((count for count in (1, 2) if rounded(weight, count) == weight), 3)
        is_clear = share > error * _CLEARNESS * 10**digits
        if abs(weight) != 1 and not (is_wide and is_clear and is_tested):
            doubtful.append(column)
    return doubtful


def _log_orders(*counts: int) -> float:
    """Of the number of ways to order so many things of each kind."""
    return math.lgamma(sum(counts) + 1) - sum(math.lgamma(count + 1) for count in counts)
