"""What a tracker knows for the length of a run, and of an episode."""

from collections import Counter, deque
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from ..._core import training_step
from ..._core.training_step import Progress
from ..traces import plain
from ..traces.observations import NUMBERS, fault_in, total, values_of
from .endings import End
from .infos import Reading
from .planners import Tries
from .step_log import StepLog


@dataclass(slots=True)
class InRun:
    env_counts: Counter[str] | None = None  # by name, of all the run's envs
    progress: Progress = field(default_factory=training_step.progress)
    index: int | None = None  # among the envs of its name
    episodes: int = 0
    last_failure: str = ""  # the cause, if the last episode failed
    ignored_ends: set[str] = field(default_factory=set)  # after which the script has stepped on
    # Of the last episodes that a reset ended.
    cut_lengths: deque[int] = field(default_factory=lambda: deque(maxlen=4))
    logs_in_mid_episode: bool = False  # its script has, so a row is no sign of an episode's end
    has_planner: bool = False  # which steps it inside its wrappers
    tries: Tries = field(default_factory=Tries)
    has_given_up: bool = False


@dataclass(slots=True)
class UnderWay:
    log: StepLog | None = None  # from its first step
    began: int = 0  # the clock at that step
    thread: int = 0  # that took it
    is_wrapped: bool = False  # a step has come through its wrappers
    has_bare_steps: bool = False  # before that, which did not
    seen_return: float = 0.0  # after the wrappers that have returned so far
    resetting_step: int = -1  # the latest in which the env has called its own `reset`
    # Of the latest step.
    action: Any = None  # for a replay
    action_values: Any = ()
    action_fault: str = ""
    observation: Any = None
    info: Any = None
    info_keys: int = 0  # how many there were, as the wrappers so far have returned it
    objectives: Any = None  # its reward, until a wrapper has made one number of that vector
    reading: Reading | None = None
    is_ordinary: bool = False  # no agent ended at it
    is_over_by_env: bool = False  # and not only by a wrapper
    end: End | None = None

    def take_action(self, args: Any, kwargs: Any, is_replayed: bool) -> None:
        """From the arguments of `step`, before that runs, as the env may write into it."""
        action = args[0] if args else next(iter(kwargs.values()), None)
        self.action_fault = ""
        if type(action) in NUMBERS:
            self.action = action
            self.action_values = () if action is None else action
            return
        self.action = plain.copy_of(action) if is_replayed else None
        self.action_values = values = values_of(action)
        if not isfinite(sum(values) if values else total(action)):
            self.action_fault = fault_in(action)
