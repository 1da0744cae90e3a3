"""What a tracker knows for the length of a run, and of an episode."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..._core import training_step
from ..._core.training_step import Progress
from .endings import End
from .infos import Reading
from .step_log import StepLog


@dataclass(slots=True)
class InRun:
    env_counts: Counter[str] | None = None  # by name, of all the run's envs
    progress: Progress = field(default_factory=training_step.progress)
    index: int | None = None  # among the envs of its name
    episodes: int = 0
    last_failure: str = ""  # the cause, if the last episode failed
    ends_at_reset: bool = False  # the script has stepped on after an end, and so decides
    has_given_up: bool = False


@dataclass(slots=True)
class UnderWay:
    log: StepLog | None = None  # from its first step
    seen_return: float = 0.0  # after the wrappers that have returned so far
    resetting_step: int = -1  # the latest in which the env has called its own `reset`
    # Of the latest step.
    action: Any = None  # for a replay
    action_values: Any = ()
    action_fault: str = ""
    observation: Any = None
    info: Any = None
    reading: Reading | None = None
    is_ordinary: bool = False  # no agent ended at it
    is_over_by_env: bool = False  # and not only by a wrapper
    end: End | None = None
