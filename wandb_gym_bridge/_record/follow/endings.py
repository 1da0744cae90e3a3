"""Judges how an episode has ended, and completes its numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._core import settings
from ..episodes.episode import Ending
from ..episodes.step_arrays import StepArrays
from ..traces.trace import Trace
from .step_log import KnownWeights, StepLog


class FollowedTrace(Trace):
    """With what it takes to store its steps should it be kept."""

    arrays: Callable[[], StepArrays] | None = None
    steps_in_curves = 0  # that it had when it seemed to be over, and was offered early

    def store_steps(self) -> None:
        """From any thread, once it has ended."""
        if self.arrays:
            self.step_data = self.arrays().packed()


class End(NamedTuple):
    """What the env, or a wrapper of it, said of the latest step."""

    terminated: bool = False
    truncated: bool = False
    info: Any = None
    reason: str = ""

    @property
    def cause(self) -> str:
        return "terminated" if self.terminated else "truncated"


def judge(trace: FollowedTrace, ending: Ending, end: End) -> None:
    """`ending` is what befell it, unless the latest step had ended it already."""
    trace.ending = ending
    if ending != "failure" and (end.terminated or end.truncated):
        trace.ending = "whole"
        trace.cause = end.cause
        trace.reason = end.reason


def add_up(
    trace: FollowedTrace, log: StepLog, known: KnownWeights, seen_return: float | None
) -> None:
    total = trace.episode_return or 0.0
    trace.sums, trace.formula = log.close(known)
    trace.arrays = log.arrays
    # Wrappers that only skip frames add up the same rewards in another order.
    is_known = seen_return is not None and math.isfinite(seen_return)
    if is_known and not math.isclose(seen_return or 0.0, total, rel_tol=1e-6, abs_tol=1e-9):
        trace.seen_return = seen_return
        trace.is_ranked_by_agent = settings.value("record_return") == "agent"
