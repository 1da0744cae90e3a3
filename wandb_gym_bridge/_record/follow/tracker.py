"""Follows one env's episodes: their steps, returns and endings, and what a capture keeps."""

import math
import sys
import weakref
from collections import Counter
from math import isfinite
from typing import Any, Protocol

import numpy as np

from ..._core import job_end, process_state, training_step
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded, is_ours, warn
from ..._core.ranking import success_of
from ..._transport import status
from .. import apis
from ..apis.generic import Step
from ..capture import choice
from ..capture.base import explain
from ..capture.captures import Captures
from ..episode import Ending
from ..observations import NUMBERS, as_float, checksum, copy_of, fault_in, total
from ..trace import USE_A_RECORDER, Trace
from . import slicing


class Sink(Protocol):
    def offer(self, trace: Trace, /) -> None:
        """Called as each episode ends, whether or not it has a picture."""


trackers = process_state.part(dict[int, "EpisodeTracker"])  # by the id of their env
_env_counts = process_state.part(Counter[str], per_run=True)  # by name


def guard(name: str) -> guarded:
    return guarded("record the episodes of", name, USE_A_RECORDER)


class EpisodeTracker:
    def __init__(self, env: Any, sink: Sink, spec: Any = None) -> None:
        spec = spec or getattr(env, "spec", None)
        self._file, self.sink = apis.file_for(type(env)), sink
        self.api = apis.named(self._file)
        self.name = choice.name_of(env, self.api, spec)
        self.captures = Captures(env, self.api, self.name, spec)
        self._has_failed = self._has_begun = False
        self.trace: Trace | None = None
        self._env = weakref.ref(env)
        self._origin = Origin.here()
        self._id: str | None = None  # while the run's end has to stop us
        self._counts: Counter[str] | None = None
        self._longest = self._last_cut = 0
        self._last_failure = ""

    def before_reset(self, env: Any, args: Any, kwargs: Any) -> bool:
        """Returns whether the coming episode is followed."""
        try:
            self.end("cut")
            is_new_run = self._counts is not _env_counts()
            if is_new_run:
                self._counts, self._episodes = _env_counts(), 0
                self._index: int | None = None
            self._has_failed &= not is_new_run
            self.captures.before_reset(env, args, kwargs, is_new_run)
        except Exception:
            self.give_up()
        return not self._has_failed

    def was_reset(self, env: Any, result: Any) -> None:
        if self._id is None:
            self._id = new_id()
            name = f"the last episode of {self.name}"
            status.opened(self._id, status.PendingClip(name, self._origin, self._end_with_run))
        observation = self.api.read_reset(env, result)
        self._first_check = checksum(observation, sampled=True)
        self._last: Step = observation, 0.0, False, False, None
        self._has_begun = False
        self.resetting_step = -1  # the latest in which the env has called its own `reset`
        self.trace = Trace(self.name, self._episodes, api=self._file)

    def before_step(self, env: Any, trace: Trace, action: Any) -> tuple[Any, str]:
        """The action as the env is given it, and what is wrong with it."""
        if not self._has_begun:
            self._begin(env, trace)
        elif self.captures.is_keeping:
            self.captures.before_step(trace)
        if type(action) in NUMBERS:
            return action, ""
        fault = "" if isfinite(total(action)) else fault_in(action)
        return copy_of(action) if self.captures.needs_actions else None, fault

    def stepped(self, env: Any, trace: Trace, action: Any, fault: str, result: Any) -> Step | None:
        if (step := self.api.read_step(env, action, result)) is None:
            if fault:
                self.fail(f"{fault} in the action")
            return None
        observation, reward, _, _, info = step
        if type(reward) is not float:
            reward = float(reward) if type(reward) is np.float64 else as_float(reward)
        self._progress.env_steps = trace.env_steps = self._progress.env_steps + self._counted
        if fault or not isfinite(reward + total(observation)):
            faults = {
                "action": fault,
                "observation": fault_in(observation, getattr(env, "observation_space", None)),
                "reward": fault_in(reward),
            }
            if failure := next((f"{v} in the {k}" for k, v in faults.items() if v), ""):
                self.fail(failure)
                return None
        trace.steps += 1
        trace.episode_return += reward  # type: ignore[operator]
        self._last = step
        if info and trace.success_step is None and success_of(info):
            trace.success_step = trace.steps
        if self.resetting_step == trace.steps and (step[2] or step[3]):
            if self.before_reset(env, (), {}):  # the state is the next episode's already
                self.was_reset(env, (observation, {}))
            return None
        if self.captures.is_keeping:
            self.captures.keep(env, trace, action, observation, reward)
        return step

    def saw_end(self, env: Any, step: Step, is_final: bool) -> None:
        """The env, or a wrapper of it, says that the episode is over."""
        self._last = self._last[0], *step[1:]
        if is_final and (step[3] or not self.api.goes_on(env)):
            self.end("whole")

    def fail(self, cause: str) -> None:
        if self.trace:
            self.trace.cause = cause
            self.end("failure")

    def stop(self, cause: str = "") -> None:
        """Until the next reset."""
        opened, self._id = self._id, None
        with guard(self.name):
            if self.trace and self.trace.steps:
                self.trace.cause = cause
            self.end("unfinished")
        status.closed(opened or "")

    def close(self) -> None:
        """An episode that is closed in good order is not the one that a later error ends."""
        self.stop("" if job_end.may_be_crashing() else "closed")

    def give_up(self) -> None:
        """Call it while handling an error. It raises one that is not ours."""
        error = sys.exc_info()[1]
        self.trace = None
        if not is_ours(error):
            raise
        self._has_failed = True
        cause = f"{type(error).__name__}: {error}"
        message = f"Could not record the episodes of {self.name} ({cause}). {USE_A_RECORDER}"
        explain(message)
        warn(message)

    def end(self, ending: Ending) -> None:
        trace, self.trace = self.trace, None
        if trace is None or not self._has_begun:
            return
        observation, _, terminated, truncated, info = self._last
        trace.success = success_of(info)
        trace.moved = checksum(observation, sampled=True) != self._first_check
        if ending != "failure" and (terminated or truncated):
            ending, trace.cause = "whole", "terminated" if terminated else "truncated"
            self._longest = max(self._longest, trace.steps if terminated else 0)
        elif ending == "cut":
            # A loop of the script's can end an episode unseen: at the goal, or at a time limit,
            # which makes the longest episodes and makes them alike.
            is_limit = trace.steps >= (self._longest or math.inf) or trace.steps == self._last_cut
            ending, self._last_cut = "whole" if trace.success or is_limit else "cut", trace.steps
        trace.ending = ending
        trace.env_index = self._index if self._counts and self._counts[self.name] > 1 else None
        trace.envs = max(1, len(trackers()))
        self.api.describe(trace)
        is_crash = ending == "failure" or (ending == "unfinished" and job_end.may_be_crashing())
        self.captures.end(self._env(), trace, must_show_the_end=is_crash)
        # A broken policy fails in every episode from then on. The first one tells the story.
        failure = trace.cause if ending == "failure" else ""
        is_repeat, self._last_failure = failure and failure == self._last_failure, failure
        self._episodes += 1
        if (trace.steps or failure) and not is_repeat:
            self.sink.offer(trace)

    def _end_with_run(self) -> None:
        opened, self._id = self._id, None
        self.stop()
        if not any(each._id for each in list(trackers().values())):
            slicing.close_all()
        status.closed(opened or "")  # only now, as the run's process waits for this

    def _begin(self, env: Any, trace: Trace) -> None:
        """Just before the first step, when every wrapper has made its changes to the env."""
        if self._index is None and self._counts is not None:
            self._index = self._counts[self.name]
            self._counts[self.name] += 1
        self._progress = training_step.progress()
        trace.env_steps = self._progress.env_steps
        trace.is_evaluation = slicing.is_evaluation(self.name)
        self._counted = int(not trace.is_evaluation)
        self._has_begun = True
        self.captures.begin(env, trace, self._last[0])
