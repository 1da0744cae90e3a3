"""Divides blocks of steps into episodes, and adds up each one's numbers. No loop is over envs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .layout import Block

_NEVER = np.iinfo(np.intp).max


@dataclass
class Episodes:
    """Each array has a value for each episode, on its last axis."""

    env: Any
    is_followed: Any  # its first step was seen, and it has not been counted yet
    is_evaluation: Any
    first_row: Any
    last_row: Any
    # Of its steps, without one that failed.
    steps: Any
    returns: Any
    sums: Any  # by the names of the numbers
    success_step: Any  # NaN if it has had none
    last_numbers: Any  # at its last row
    # How it ended. With none of these, a reset ended it, or nothing has yet.
    terminated: Any
    truncated: Any
    failure: Any  # its cause, or ""

    @classmethod
    def beginning(cls, env: Any, first_row: Any, names: int) -> Episodes:
        count = len(env)
        return cls(
            env=env,
            is_followed=np.ones(count, bool),
            is_evaluation=np.zeros(count, bool),
            first_row=first_row,
            last_row=first_row - 1,
            steps=np.zeros(count, np.intp),
            returns=np.zeros(count),
            sums=np.zeros((names, count)),
            success_step=np.full(count, np.nan),
            last_numbers=np.zeros((names, count)),
            terminated=np.zeros(count, bool),
            truncated=np.zeros(count, bool),
            failure=np.full(count, "", object),
        )

    @classmethod
    def unseen(cls, envs: int) -> Episodes:
        """One for each env, whose steps count from its next end or reset."""
        episodes = cls.beginning(np.arange(envs), np.zeros(envs, np.intp), 0)
        episodes.is_followed[:] = False
        return episodes

    def __len__(self) -> int:
        return len(self.env)

    def at(self, chosen: Any) -> Episodes:
        return Episodes(*(array[..., chosen] for array in vars(self).values()))

    def put(self, places: Any, others: Episodes) -> None:
        """Theirs may have fewer names."""
        for name, array in vars(others).items():
            own = getattr(self, name)
            (own if own.ndim == 1 else own[: len(array)])[..., places] = array


class _Spans(NamedTuple):
    """The rows of a block that each episode has. They are numbered by env, and then by time."""

    env: Any
    first: Any  # -1 if it began before the block, and past the block if it begins just after
    last: Any
    is_open: Any  # it is its env's last, and so is under way
    episode_at: Any  # by row and env


def _spans_in(block: Block) -> _Spans:
    rows, envs = block.reward.shape
    has_ended = (block.terminated | block.truncated) & ~block.is_idle
    # One more row stands for what came before the block, and one for what comes after.
    begins = np.zeros((rows + 2, envs), bool)
    begins[0] = True
    begins[1:-1] = block.was_reset
    begins[2:] |= has_ended
    env, padded_row = np.nonzero(begins.T)
    first = padded_row - 1
    is_open = np.append(env[1:] != env[:-1], True)
    next_first = np.where(is_open, rows, np.roll(first, -1))
    begun_so_far = begins.T.cumsum().reshape(envs, -1).T
    episode_at = np.ascontiguousarray(begun_so_far[1:-1] - 1)
    return _Spans(env, first, next_first - 1, is_open, episode_at)


class Division:
    """Of one block. `ended` are the episodes that are over, and `under_way` has one for each env.

    `is_evaluation` is by row, and `success` is the index of the number that tells that.
    """

    def __init__(
        self,
        under_way: Episodes,
        block: Block,
        first_row: int,
        is_evaluation: Any,
        success: int | None,
    ) -> None:
        spans = _spans_in(block)
        self._block = block
        self._episode_at = spans.episode_at
        self._last = spans.last
        self._all = Episodes.beginning(spans.env, first_row + spans.first, block.numbers.shape[1])
        self._all.put(np.flatnonzero(spans.first < 0), under_way)
        first_in_block = spans.first.clip(0)
        is_new = (self._all.steps == 0) & (spans.first < len(block.reward))
        self._all.is_evaluation[is_new] = is_evaluation[first_in_block[is_new]]

        self.is_counted = ~block.is_idle  # by row and env
        self._find_failures()
        self._add_up(success)
        self._read_last_rows(np.flatnonzero(self._last >= first_in_block), first_row)

        has_failed = self._all.failure != ""
        has_happened = self._all.is_followed & (has_failed | (self._all.steps > 0))
        ended = self._all.at(has_happened & (has_failed | ~spans.is_open))
        self.ended = ended.at(ended.last_row.argsort(kind="stable"))
        self._all.is_followed[has_failed] = False  # though its env may step on
        self._all.failure[has_failed] = ""
        self.under_way = self._all.at(spans.is_open)

    def _find_failures(self) -> None:
        """An episode's first step that is not finite is its last, and is in no sum."""
        faults = [~np.isfinite(check) for check in self._block.checks.values()]
        is_faulty = np.logical_or.reduce(faults) & self.is_counted
        if not is_faulty.any():
            return
        first_faults = self._first_rows_with(is_faulty)
        self.is_counted &= self._is_before(first_faults)
        failed = np.flatnonzero(first_faults != _NEVER)
        self._last[failed] = first_faults[failed]
        for place, check in reversed(self._block.checks.items()):  # so that the first stays
            values = check[first_faults[failed], self._all.env[failed]]
            self._all.failure[failed[np.isnan(values)]] = f"NaN in the {place}"
            self._all.failure[failed[np.isinf(values)]] = f"infinity in the {place}"

    def _add_up(self, success: int | None) -> None:
        block, episodes = self._block, self._all
        if success is not None:
            first_successes = self._first_rows_with(
                (block.numbers[:, success] == 1) & self.is_counted
            )
            earlier = self._totals(self.is_counted & self._is_before(first_successes))
            is_first = (first_successes != _NEVER) & np.isnan(episodes.success_step)
            episodes.success_step[is_first] = (episodes.steps + earlier + 1)[is_first]
        episodes.steps += self._totals(self.is_counted).astype(np.intp)
        self._episode_at[~self.is_counted] = len(episodes)  # whose totals are dropped
        episodes.returns += self._totals(block.reward)
        for name, sums in enumerate(episodes.sums):
            numbers = block.numbers[:, name]
            totals = self._totals(numbers)
            if np.isnan(totals).any():
                totals = self._totals(np.where(np.isnan(numbers), 0, numbers))
            sums += totals

    def _read_last_rows(self, in_block: Any, first_row: int) -> None:
        block, episodes = self._block, self._all
        row, env = self._last[in_block], episodes.env[in_block]
        is_step = ~block.is_idle[row, env]
        in_block, row, env = in_block[is_step], row[is_step], env[is_step]
        episodes.last_numbers[:, in_block] = block.numbers[row, :, env].T
        episodes.terminated[in_block] = block.terminated[row, env]
        episodes.truncated[in_block] = block.truncated[row, env]
        episodes.last_row[:] = first_row + self._last

    def _totals(self, values: Any) -> Any:
        """By episode."""
        count = len(self._all)
        return np.bincount(self._episode_at.ravel(), values.ravel(), count + 1)[:count]

    def _first_rows_with(self, is_such: Any) -> Any:
        """By episode."""
        first_rows = np.full(len(self._all), _NEVER)
        np.minimum.at(first_rows, self._episode_at[is_such], np.nonzero(is_such)[0])
        return first_rows

    def _is_before(self, rows: Any) -> Any:
        """Whether each step comes before that row of its episode."""
        return np.arange(len(self._episode_at))[:, None] < rows[self._episode_at]
