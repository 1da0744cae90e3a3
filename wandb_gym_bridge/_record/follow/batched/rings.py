"""Keeps the latest steps of all of a batch's envs, where their arrays lie."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .devices import Array, Device

MIN_ROWS = 8
_RECENT_SHARE = 0.85  # of the memory
_WHOLE_SHARE = 0.1  # which leaves some for a block on its way to the host
_BLOCKS_IN_A_RING = 5  # at least, as an episode's steps must outlast the block in which it ends
_MAX_BLOCK_ROWS = 1024
_MAX_BLOCK_STEPS = 200_000  # of all the envs


class Rings:
    """A row is one step of every env. Rows are numbered from the batch's first.

    All envs have a ring of their recent rows. If that is too short for a whole episode, the first
    few envs have a longer one too. Each ring is rows by columns by envs.
    """

    def __init__(
        self,
        device: Device,
        envs: int,
        widths: Mapping[Hashable, int],
        first_row: int,
        longest_episode: int,
        room: float,
    ) -> None:
        self.widths = widths  # of each part of a row, in columns
        self.rows = first_row
        self.block_start = first_row  # the first row that has not been taken
        self._device = device
        self._oldest = first_row
        edges = list(itertools.accumulate(widths.values(), initial=0))
        self._columns = dict(zip(widths, map(slice, edges, edges[1:]), strict=True))
        step_bytes = edges[-1] * device.itemsize
        fitting = max(MIN_ROWS, int(_RECENT_SHARE * room / step_bytes / envs))
        self._block_rows = max(
            1, min(fitting // _BLOCKS_IN_A_RING, _MAX_BLOCK_ROWS, _MAX_BLOCK_STEPS // envs)
        )
        needed = longest_episode + self._block_rows
        self._recent = device.zeros(min(fitting, needed), edges[-1], envs)
        whole_envs = 0 if fitting >= needed else int(_WHOLE_SHARE * room / step_bytes / needed)
        self._whole = device.zeros(needed, edges[-1], min(whole_envs, envs))

    @property
    def has_full_block(self) -> bool:
        """A block also ends where the ring does, so that it lies in one piece."""
        is_full = self.rows - self.block_start >= self._block_rows
        return is_full or self.rows % len(self._recent) == 0

    @property
    def recent_steps(self) -> int:
        """That any episode is sure to have kept."""
        return len(self._recent) - self._block_rows

    def append(self, parts: list[Array]) -> None:
        """One for each of `widths`, as columns by envs."""
        self._device.xp.concatenate(parts, 0, out=self._recent[self.rows % len(self._recent)])
        self.rows += 1

    def take_block(self) -> Array:
        """The rows since the last call."""
        start = self.block_start % len(self._recent)
        block = self._recent[start : start + self.rows - self.block_start]
        if whole_envs := self._whole.shape[2]:
            places = np.arange(self.block_start, self.rows) % len(self._whole)
            self._whole[self._device.array(places)] = block[:, :, :whole_envs]
        self.block_start = self.rows
        return block

    def columns(self, part: Hashable) -> slice:
        return self._columns.get(part, slice(0, 0))

    def first_kept_rows(self, envs: Any) -> Any:
        lengths = np.where(envs < self._whole.shape[2], len(self._whole), len(self._recent))
        return np.maximum(self.rows - lengths, self._oldest)

    def history(self, env: int, first_row: int, last_row: int) -> Any:
        """Of one env, those rows that it still has, on the host. Take the block first."""
        ring = self._whole if env < self._whole.shape[2] else self._recent
        rows = np.arange(max(first_row, self.first_kept_rows(env)), last_row + 1)
        history = ring[:, :, env][self._device.array(rows % len(ring))]
        return self._device.to_host(history).astype(np.float64)
