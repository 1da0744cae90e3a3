"""The values that place a row of ours on the script's x axes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._core import training_step
from .._wandb import internals
from .calls import Call


class Axes:
    """Keeps the script's x values and `_timestamp` as they are, in its rows and the summary.

    wandb copies a row's values into the summary, and its `global_step` into later rows without one.
    """

    def __init__(self, run: Any, tensorboard: dict[str, str]) -> None:
        self._run = run
        self._tensorboard = tensorboard
        self._scripts_step: Any = None
        self._logged: dict[str, Any] = {}  # the latest, by the script or the SB3 callback
        self._reached: dict[str, Any] = {}  # the leading axis, as it was before any going back
        self._ours: dict[str, Any] = {}  # the clips' steps that stand in the summary

    @property
    def syncs_tensorboard(self) -> bool:
        return bool(self._tensorboard)

    def are_in(self, call: Call) -> bool:
        """Whether it gives the axis that leads, if the script has one."""
        return bool(call.leading_axis) or self._reached.keys() <= call.axes.keys()

    def follow(self, call: Call) -> None:
        if not call.is_tensorboards:
            self._scripts_step = call.axes.get("global_step", self._scripts_step)
            self._logged.update(call.axes)
            if call.leading_axis:
                self._reached = {call.leading_axis: call.global_step}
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
    def around_clips(self, step: int | None) -> Iterator[dict[str, Any]]:
        """Gives the values for a row that holds only clips or curves."""
        with self._key_for(step) as steps:
            yield {**self._logged, **self._reached, **steps}
        # By identity, as a comparison of tensors gives no bool.
        gone_back = {
            k: self._logged[k] for k, v in self._reached.items() if self._logged[k] is not v
        }
        if gone_back:
            self._run.summary.update(gone_back)

    @contextmanager
    def _key_for(self, step: int | None) -> Iterator[dict[str, int]]:
        """Gives a `global_step` of ours, unless the script's own rows have the step."""
        is_given = "global_step" in self._logged or training_step.progress().is_given_to_log
        if step is None or is_given:
            yield {}
            return
        steps = dict.fromkeys(internals.step_keys(self._tensorboard.copy()), step)
        summary = internals.read_summary(self._run)  # from TensorBoard, or from an earlier job
        theirs = {k: summary[k] for k in steps if k in summary and summary[k] != self._ours.get(k)}
        yield steps
        self._ours = dict.fromkeys(steps.keys() - theirs.keys(), step)
        if theirs:
            self._run.summary.update(theirs)
