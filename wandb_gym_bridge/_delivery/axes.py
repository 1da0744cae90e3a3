"""Keeps the script's `global_step` and `_timestamp` as they are, in its rows and the summary.

wandb copies a row's values into the summary, and its `global_step` into later rows that lack one.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._wandb import internals
from .calls import Call


class Axes:
    def __init__(self, run: Any, tensorboard: dict[str, str]) -> None:
        self._run, self._tensorboard = run, tensorboard
        self._scripts_step: Any = None
        self._logged: dict[str, Any] = {}  # the latest, by the script or the SB3 callback
        self._ours: dict[str, Any] = {}  # the clips' steps that stand in the summary

    def follow(self, call: Call) -> None:
        if call.global_step is not None and not call.is_tensorboards:
            self._scripts_step = self._logged["global_step"] = call.global_step
        if "_timestamp" in call.keys:
            self._logged["_timestamp"] = call.timestamp

    @contextmanager
    def around_metrics(self, values: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Gives the row for SB3's values, which have a `global_step` of their own."""
        yield {**self._logged, **values}
        if self._scripts_step is None:
            self._logged["global_step"] = values["global_step"]
        else:
            self._run.summary["global_step"] = self._scripts_step

    @contextmanager
    def around_clips(self, training_step: int | None) -> Iterator[dict[str, Any]]:
        """Gives the values for a row that holds only clips."""
        if training_step is None or "global_step" in self._logged:
            yield self._logged.copy()
            return
        steps = dict.fromkeys(internals.step_keys(self._tensorboard.copy()), training_step)
        summary = internals.read_summary(self._run)  # from TensorBoard, or from an earlier job
        theirs = {k: summary[k] for k in steps if k in summary and summary[k] != self._ours.get(k)}
        yield {**self._logged, **steps}
        self._ours = dict.fromkeys(steps.keys() - theirs.keys(), training_step)
        if theirs:
            self._run.summary.update(theirs)
