"""Least squares that fits most steps exactly, with few columns and simple weights."""

import numpy as np

from ...episodes.step_arrays import Column
from ...episodes.terms import TOLERANCE
from .sums import Mask, Steps, Terms, rounded

_NOISE = TOLERANCE / 10  # of a number's size. What is smaller may come from rounding
_MOST_TERMS = 32


def fit(steps: Steps, columns: list[int]) -> Terms | None:
    """Of columns that follow from each other, it takes the earlier ones."""
    columns, basis = _independent(steps, columns)
    rows = _steps_that_agree(steps.rewards, basis)
    if rows is None:
        return None
    steps = steps.at(rows)
    columns, basis = _independent(steps, columns)  # some differed only at the steps left out
    noise = _NOISE * _usual_size(steps.rewards)
    columns = _needed(steps, columns, basis, noise)
    while 0 < len(columns) <= _MOST_TERMS:
        terms = _least_squares(steps, columns)
        shares = own_shares(steps, terms)
        if shares.min() > noise:
            return terms
        del columns[shares.argmin()]
    return None


def own_shares(steps: Steps, terms: Terms) -> Column:
    """For each term, the usual error at a step if the others had to do without it."""
    centred, lengths = _centred(steps.numbers[:, terms.columns])
    own = lengths / np.linalg.norm(np.linalg.pinv(centred), axis=1)
    return np.asarray(np.abs(terms.weights) * own / np.sqrt(len(centred)))


def exchanged(steps: Steps, terms: Terms, others: list[int]) -> Terms:
    """With others in the place of terms that they follow from, if more weights are then 1."""
    centred, _ = _centred(steps.numbers[:, terms.columns])
    table = steps.numbers[:, others]
    rest = table - table.mean(0)
    rest -= centred @ (np.linalg.pinv(centred) @ rest)
    follows = np.linalg.norm(rest, axis=0) <= _NOISE * np.linalg.norm(table, axis=0)
    for other in np.array(others, int)[follows & (np.ptp(table, axis=0) > 0)][:_MOST_TERMS]:
        parts = _least_squares(Steps(steps.numbers, steps.numbers[:, other]), terms.columns)
        for part, weight in zip(parts.weights, terms.weights, strict=True):
            if abs(part) < _NOISE:
                continue
            weights = np.append(terms.weights - weight / part * np.array(parts.weights), 0)
            weights[-1] = weight / part
            kept = np.abs(weights) > TOLERANCE * np.abs([*terms.weights, 0])
            if _oddness(weights[kept]) < _oddness(np.array(terms.weights)):
                terms = _least_squares(steps, np.append(terms.columns, other)[kept].tolist())
                break
    return terms


def simplified(steps: Steps, terms: Terms) -> Terms:
    """Each number with the fewest digits that fit all of these steps."""
    table = np.column_stack([steps.numbers[:, terms.columns], np.ones(len(steps.rewards))])
    values = np.array([*terms.weights, terms.constant])
    left = steps.rewards - table @ values
    # Far below the tolerance, so that a rounded weight still fits steps that are unlike these.
    room = 4 * np.abs(left).max() + _NOISE / 4 * (np.abs(table) @ np.abs(values))
    for index, value in enumerate(values):
        # The later numbers make up for what they can of this one's rounding.
        later = table[:, index + 1 :]
        amends = np.linalg.lstsq(later, table[:, index], None)[0]
        own = table[:, index] - later @ amends
        for simple in (0.0, *(rounded(value, digits) for digits in range(1, 9))):
            if (np.abs(left + (value - simple) * own) <= room).all():
                left += (value - simple) * own
                values[index] = simple
                values[index + 1 :] += (value - simple) * amends
                break
    return Terms(terms.columns, values[:-1].tolist(), float(values[-1]))


def _independent(steps: Steps, columns: list[int]) -> tuple[list[int], Column]:
    """Also unit rows at right angles that span those and a constant. It leaves steps to spare."""
    count = len(steps.rewards)
    basis = np.empty((len(columns) + 1, count))
    basis[0] = count**-0.5
    kept: list[int] = []
    for column, values in zip(columns, steps.numbers.T[columns], strict=True):
        if len(kept) >= count - 2 - count // 8:
            break
        known = basis[: len(kept) + 1]
        rest = values - known @ values @ known
        rest -= known @ rest @ known  # once is not exact for a column that nearly follows
        if rest @ rest > _NOISE**2 * (values @ values):
            kept.append(column)
            basis[len(kept)] = rest / np.sqrt(rest @ rest)
    return kept, basis[: len(kept) + 1]


def _steps_that_agree(rewards: Column, basis: Column) -> Mask | None:
    """It leaves out the step that most spoils the fit, until the rest fit exactly."""
    known = len(basis)
    most = min(len(rewards) // 4, (len(rewards) - known) // 2)
    basis = np.vstack([basis, np.zeros((most + 1, len(rewards)))])
    left = rewards - basis @ rewards @ basis
    freedom = 1 - np.square(basis).sum(0)  # near 0 at a step that the fit follows anywhere
    room = TOLERANCE / 4 * (np.abs(rewards) + _usual_size(rewards))
    rows = np.ones(len(rewards), bool)
    for index in range(known, known + most + 1):
        if (np.abs(left) <= room).all():
            return rows
        worst = np.argmax(np.square(left) / np.maximum(freedom, 1e-9))
        rows[worst] = False
        # To leave a step out is to add a column that is 1 only there.
        direction = -basis[:index, worst] @ basis[:index]
        direction[worst] += 1
        direction /= np.sqrt(direction @ direction)
        basis[index] = direction
        left -= (direction @ left) * direction
        freedom -= np.square(direction)
    return None


def _needed(steps: Steps, columns: list[int], basis: Column, noise: float) -> list[int]:
    """Without `lstsq`, which gives a wide table to threads that stall on a busy machine."""
    needed = []
    left = steps.rewards - steps.rewards.mean()
    for column, direction in zip(columns[::-1], basis[:0:-1], strict=True):
        values = steps.numbers[:, column]
        if abs(direction @ left) > noise * np.sqrt(len(left)):
            left = left - (direction @ left) / (direction @ values) * values
            needed.append(column)
    return needed[::-1]


def _least_squares(steps: Steps, columns: list[int]) -> Terms:
    table = steps.numbers[:, columns]
    centred, lengths = _centred(table)
    weights = np.linalg.lstsq(centred, steps.rewards - steps.rewards.mean(), None)[0] / lengths
    return Terms(columns, weights.tolist(), float((steps.rewards - table @ weights).mean()))


def _centred(table: Column) -> tuple[Column, Column]:
    """With columns of length 1, and the lengths that they had."""
    centred = table - table.mean(0)
    lengths = np.linalg.norm(centred, axis=0)
    lengths[lengths == 0] = 1
    return centred / lengths, lengths


def _usual_size(rewards: Column) -> float:
    return float(np.median(np.abs(rewards[rewards != 0]))) if rewards.any() else 0.0


def _oddness(weights: Column) -> tuple[int, int]:
    is_odd = np.abs(np.abs(weights) - 1) > TOLERANCE
    return int(is_odd.sum()), int((np.abs(weights - 1) > TOLERANCE).sum())
