"""The script's calls to `log`, as the delivery thread learns of them."""

from __future__ import annotations

import operator
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._core import training_step
from .._core.guard import is_ours
from .._wandb import internals


@dataclass(eq=False, slots=True)
class Call:
    """One of the script's to `log`: noted on its own thread, and read on the delivery thread."""

    keys: frozenset[str]
    step: int | None  # None also where wandb ignores it
    commit: bool
    axes: dict[
        str, Any
    ]  # its `global_step`, and its values for the keys that were declared as axes
    leading_axis: str | None  # the highest of those, unless it lies behind the run's step
    timestamp: Any
    video_digests: set[str]
    is_tensorboards: bool  # wandb made it, for an event that it syncs
    is_accepted: bool = False

    @property
    def global_step(self) -> Any:
        """The training step that it gives, under whichever key. None if it gives none."""
        return self.axes[self.leading_axis] if self.leading_axis else None

    @classmethod
    def of(cls, run: Any, data: Any, step: Any, commit: Any, axes: Iterable[str]) -> Call | None:
        """None for one that `wandb.watch` makes, or so odd that wandb must be left to judge it."""
        try:
            if not isinstance(data, Mapping) or internals.is_from_watch(data, step, commit):
                return None
            ignores_steps = internals.ignores_steps(run)
            step = None if step is None or ignores_steps else operator.index(step)
            values = {key: data[key] for key in axes if data.get(key) is not None}
            is_tensorboards = ignores_steps and internals.is_from_tensorboard()
            # wandb makes TensorBoard's rows late, so their steps may well lie behind.
            leading_axis = training_step.progress().leading_axis(values, is_late=is_tensorboards)
            return cls(
                keys=frozenset(data),
                step=step,
                commit=step is None if commit is None else bool(commit),
                axes=values,
                leading_axis=leading_axis,
                timestamp=data["_timestamp"] if "_timestamp" in data else time.time(),
                video_digests=internals.digests_of_videos(data.values()),
                is_tensorboards=is_tensorboards,
            )
        except Exception as error:
            if is_ours(error):
                return None
            raise


class Calls:
    """Takes no lock, as a signal's handler may log while the script does."""

    def __init__(self) -> None:
        self.under_way: set[Call] = set()
        self._ended: deque[Call] = deque(maxlen=100_000)  # bounded, should delivery hang

    def end(self, call: Call) -> None:
        self._ended.append(call)
        self.under_way.discard(call)

    def take_ended(self) -> Iterator[Call]:
        for _ in range(len(self._ended)):
            yield self._ended.popleft()
