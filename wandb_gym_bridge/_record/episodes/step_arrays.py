"""A kept episode's numbers at each step, and how they are stored."""

from __future__ import annotations

import gzip
import io
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 4 << 20  # of one episode's. A longer one keeps its last steps
_DTYPE = np.dtype("<f8")

Column = NDArray[np.float64]


class _Stored(msgspec.Struct):
    first_step: int
    terms: list[str]
    values: list[str]
    action_values: int
    columns: bytes  # one after the other: the reward, the terms, the values and the action's


_decoder = msgspec.msgpack.Decoder(_Stored)


class StepArrays(NamedTuple):
    """Row `i` is step `first_step + i + 1`. A number that a step did not have is NaN."""

    first_step: int
    rewards: Column
    terms: dict[str, Column]
    values: dict[str, Column]  # the other numbers of `info`
    actions: Column  # steps by values

    def packed(self) -> bytes:
        columns = [self.rewards, *self.terms.values(), *self.values.values(), *self.actions.T]
        stored = _Stored(
            first_step=self.first_step,
            terms=list(self.terms),
            values=list(self.values),
            action_values=self.actions.shape[1],
            columns=np.array(columns, _DTYPE).tobytes(),
        )
        return gzip.compress(msgspec.msgpack.encode(stored), 1)

    @classmethod
    def unpacked(cls, data: bytes) -> StepArrays:
        """Raises `ValueError` for what is damaged or too large."""
        try:
            stored = _decoder.decode(gzip.GzipFile(fileobj=io.BytesIO(data)).read(2 * MAX_BYTES))
            counts = np.cumsum([1, len(stored.terms), len(stored.values), stored.action_values])
            columns = np.frombuffer(stored.columns, _DTYPE).reshape(counts[-1], -1)
            rewards, terms, values, actions = np.split(columns, counts[:-1])
            return cls(
                first_step=stored.first_step,
                rewards=rewards[0],
                terms=dict(zip(stored.terms, terms, strict=True)),
                values=dict(zip(stored.values, values, strict=True)),
                actions=actions.T,
            )
        except Exception as error:
            raise ValueError(f"its steps are damaged ({error})") from None
