"""Follows one env's episodes, step by step. Only its capture may call the env, to render."""

import inspect
import sys
import weakref
from collections import Counter
from math import isfinite
from typing import Any

import numpy as np

from ..._core import job_end, process_state, training_step
from ..._core.clip import Origin, clock, new_id
from ..._core.guard import guarded, is_ours, warn
from ..._core.ranking import success_of
from ..._transport import phase, status
from .. import apis
from ..apis.generic import Step
from ..capture import choice
from ..capture.base import explain
from ..capture.captures import Captures
from ..episodes import step_arrays
from ..episodes.episode import Ending
from ..episodes.slice import Slice
from ..episodes.tally import MAX_NUMBER
from ..traces import plain
from ..traces.observations import NUMBERS, as_float, fault_in, total, values_of
from ..traces.trace import USE_A_RECORDER
from . import endings, slicing, specs
from .endings import End, FollowedTrace
from .infos import InfoReader, Reading
from .reasons import Reasons
from .slicing import Sink
from .step_log import StepLog
from .terms import TermFinder

STEP_LOGS_BYTES = 32 << 20  # of all the episodes that are under way in a process
_REPEATED_FAILURE = "It failed as the episode before it did, and only the first of those is kept."

trackers = process_state.part(dict[int, "EpisodeTracker"])  # by the id of their env
_env_counts = process_state.part(Counter[str], per_run=True)  # by name


def guard(name: str) -> guarded:
    return guarded("record the episodes of", name, USE_A_RECORDER)


class EpisodeTracker:
    """The patches call it around each `reset` and `step`, and call `give_up` if it raises."""

    def __init__(self, env: Any, sink: Sink) -> None:
        spec = specs.spec_of(env)
        self.sink = sink
        self._file = apis.file_for(type(env))
        self.api = apis.named(self._file)
        self.name = choice.name_of(env, self.api, spec)
        self.captures = Captures(env, self.api, self.name, spec)
        self._env = weakref.ref(env)
        self._origin = Origin.here()
        self._infos = InfoReader()
        self._wrapper_infos = InfoReader()  # whose numbers are not the env's
        self._terms = TermFinder(self._infos)
        self._reasons = Reasons()
        self._pending_id: str | None = None  # while the run's end has to stop us
        self._last_failure = ""
        # Of the run.
        self._env_counts: Counter[str] | None = None
        self._progress = training_step.progress()
        self._index: int | None = None  # among the envs of its name
        self._episodes = 0
        self._has_given_up = False
        # Of the episode under way.
        self.trace: FollowedTrace | None = None
        self.resetting_step = -1  # the latest in which the env has called its own `reset`
        self._log: StepLog | None = None  # from its first step
        self.seen_return = 0.0  # after the wrappers that have returned so far
        # Of the latest step.
        self._action: Any = None  # for a replay
        self._action_values: Any = ()
        self._action_fault = ""
        self._observation: Any = None
        self._info: Any = None
        self._reading: Reading | None = None
        self._end: End | None = None

    def before_reset(self, env: Any, args: Any, kwargs: Any) -> bool:
        """Returns whether the coming episode is followed."""
        try:
            self.end("cut")
            is_new_run = self._env_counts is not _env_counts()
            if is_new_run:
                self._env_counts = _env_counts()
                self._index = None
                self._episodes = 0
                self._has_given_up = False
            self.captures.before_reset(env, args, kwargs, is_new_run)
        except Exception:
            self.give_up()
        return not (self._has_given_up or self.captures.is_planned_on)

    def was_reset(self, env: Any, result: Any) -> None:
        if self._pending_id is None:
            self._pending_id = new_id()
            name = f"the last episode of {self.name}"
            pending = status.PendingClip(name, self._origin, self._end_with_run)
            status.opened(self._pending_id, pending)
        self._observation = self.api.read_reset(env, result)
        self._info = None
        self._reading = None
        self._end = None
        self._log = None
        self.seen_return = 0.0
        self.resetting_step = -1
        self.trace = FollowedTrace(self.name, self._episodes, api=self._file)

    def before_step(self, env: Any, trace: FollowedTrace, action: Any) -> None:
        """The action is copied now, as the env may write into it."""
        if self._log is None:
            self._begin(env, trace)
        elif self.captures.is_keeping:
            self.captures.before_step(env, trace)
        self._action_fault = ""
        if type(action) in NUMBERS:
            self._action = action
            self._action_values = () if action is None else action
            return
        self._action = plain.copy_of(action) if self.captures.needs_actions else None
        self._action_values = values_of(action)
        if not isfinite(sum(self._action_values) if self._action_values else total(action)):
            self._action_fault = fault_in(action)

    def stepped(self, env: Any, trace: FollowedTrace, result: Any) -> bool:
        """Returns whether the env says that the episode is over."""
        step = self.api.read_step(env, self._action, result)
        if step is None:
            if self._action_fault:
                self.fail(f"{self._action_fault} in the action")
            return False
        observation, reward, terminated, truncated, info = step
        if type(reward) is not float:
            reward = float(reward) if type(reward) is np.float64 else as_float(reward)
        if not trace.is_evaluation:
            self._progress.env_steps += 1
        trace.steps_in_process = self._progress.env_steps
        trace.clock = clock()
        if self._action_fault or not (abs(reward) < MAX_NUMBER and isfinite(total(observation))):
            failure = self._failure_in(env, observation, reward)
            if failure:
                self.fail(failure)
                return False
        trace.steps += 1
        trace.episode_return = (trace.episode_return or 0.0) + reward
        self.seen_return += reward
        self._observation = observation
        self._info = info
        self._end = None
        if info or self._reading:
            self._read_info(trace, info)
        assert self._log
        self._log.add(self._action_values, reward, self._reading)
        is_over = bool(terminated or truncated)
        if is_over:
            self._note_end(step, self._reading)
        if is_over and self.resetting_step == trace.steps:  # the state is the next episode's
            if self.before_reset(env, (), {}):
                self.was_reset(env, (observation, {}))
            return False
        if self.captures.is_keeping:
            self.captures.keep(env, trace, self._action, observation, reward)
        return is_over

    def wrapper_stepped(
        self, trace: FollowedTrace, result: Any, earlier_return: float, is_first: bool
    ) -> bool:
        """Returns whether the wrapper says that the episode is over."""
        env = self._env()
        step = self.api.read_wrapper_step(env, result)
        if step is None:
            return False
        _, reward, terminated, truncated, info = step
        self.seen_return = earlier_return + as_float(reward)
        if not (terminated or truncated):
            if is_first and info:  # what the wrappers say at every step
                self._reasons.note_ordinary(self._wrapper_infos.read(info))
            return False
        if self._log is None:  # the wrapper has refused the first action
            self._begin(env, trace)
        # A wrapper's time limit may fall on any step, so what is new there is no reason.
        may_have_reason = terminated and info and not (self._end and self._end.reason)
        self._note_end(step, self._wrapper_infos.read(info) if may_have_reason else None)
        return True

    def end_unless_it_goes_on(self) -> None:
        """Once the env and all of its wrappers have seen the step that ended it."""
        if self._end and (self._end.truncated or not self.api.goes_on(self._env())):
            if self.trace:
                self.captures.keep_last(self._env(), self.trace, self._observation)
            self.end("whole")

    def fail(self, cause: str) -> None:
        if self.trace:
            self.trace.cause = cause
            self.trace.clock = clock()
            self.end("failure")

    def stop(self, cause: str = "") -> None:
        """Until the next reset."""
        pending_id = self._pending_id
        self._pending_id = None
        with guard(self.name):
            if self.trace and self.trace.steps:
                self.trace.cause = cause
            self.end("unfinished")
        status.closed(pending_id or "")

    def close(self) -> None:
        """An episode that is closed in good order is not the one that a later error ends."""
        self.stop("" if job_end.may_be_crashing() else "closed")

    def give_up(self) -> None:
        """Call it while handling an error. It raises one that is not ours."""
        error = sys.exc_info()[1]
        self.trace = None
        if not is_ours(error):
            raise
        self._has_given_up = True
        cause = f"{type(error).__name__}: {error}"
        message = f"Could not record the episodes of {self.name} ({cause}). {USE_A_RECORDER}"
        explain(message)
        warn(message)

    def end(self, ending: Ending) -> None:
        trace = self.trace
        self.trace = None
        if trace is None or self._log is None:
            return
        endings.judge(trace, ending, self._end or End(info=self._info))
        if self._env_counts and self._env_counts[self.name] > 1:
            trace.env_index = self._index
        self.api.describe(trace)
        # A reset inside its last step comes before the wrappers have seen that step.
        was_seen = ending == "whole" or self._end is None
        endings.add_up(trace, self._log, self.seen_return if was_seen else None)
        self._end_picture(trace)
        self._episodes += 1
        has_happened = trace.steps or trace.ending in ("whole", "failure")
        if has_happened and not self.captures.is_planned_on:
            self.sink.offer(Slice.of(trace, trace.sums))

    def _begin(self, env: Any, trace: FollowedTrace) -> None:
        """Just before the first step."""
        if self._index is None and self._env_counts is not None:
            self._index = self._env_counts[self.name]
            self._env_counts[self.name] += 1
        self._progress = training_step.progress()
        trace.steps_in_process = self._progress.env_steps
        trace.clock = clock()
        trace.is_evaluation = phase.is_evaluation()
        room = min(step_arrays.MAX_BYTES, STEP_LOGS_BYTES // max(1, len(trackers())))
        self._log = StepLog(self._infos, self._terms, room)
        self.captures.begin(env, trace, self._observation)

    def _read_info(self, trace: FollowedTrace, info: Any) -> None:
        if self._reading and self._reading.marks:  # of the step before, which was not the last
            self._reasons.note_ordinary(self._reading)
        self._reading = self._infos.read(info)
        if trace.success_step is None and success_of(info):
            trace.success_step = trace.steps

    def _note_end(self, step: Step, reading: Reading | None) -> None:
        """The env, or a wrapper of it, says that the episode is over."""
        _, _, terminated, truncated, info = step
        reason = (self._end.reason if self._end else "") or self._reasons.reason_in(reading)
        self._end = End(bool(terminated), bool(truncated), info, reason)

    def _failure_in(self, env: Any, observation: Any, reward: float) -> str:
        space = inspect.getattr_static(env, "observation_space", None)
        in_observation = fault_in(observation, space)
        if in_observation == "infinity" and hasattr(type(space), "__get__"):
            in_observation = ""  # only the env's own code could say whether that is allowed
        faults = {
            "action": self._action_fault,
            "observation": in_observation,
            "reward": fault_in(reward) or ("overflow" if abs(reward) >= MAX_NUMBER else ""),
        }
        return next((f"{fault} in the {place}" for place, fault in faults.items() if fault), "")

    def _end_picture(self, trace: FollowedTrace) -> None:
        is_failure = trace.ending == "failure"
        is_crash = is_failure or (trace.ending == "unfinished" and job_end.may_be_crashing())
        # A broken policy fails in every episode from then on. The first one tells the story.
        is_repeated = is_failure and trace.cause == self._last_failure
        self.captures.end(self._env(), trace, must_show_the_end=is_crash and not is_repeated)
        if is_repeated:
            trace.drop_picture(_REPEATED_FAILURE)
        self._last_failure = trace.cause if is_failure else ""

    def _end_with_run(self) -> None:
        pending_id = self._pending_id
        self._pending_id = None
        self.stop()
        if not any(each._pending_id for each in list(trackers().values())):
            slicing.close_all()
        status.closed(pending_id or "")  # only now, as the run's process waits for this
