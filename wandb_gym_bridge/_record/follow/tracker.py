"""Follows one env's episodes: their steps, returns and endings, and what a capture keeps."""

import functools
import math
import sys
import weakref
from collections import Counter
from math import isfinite
from typing import Any, Protocol

import numpy as np

from ..._core import job_end, process_state, settings, training_step
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded, is_ours, warn
from ..._core.ranking import success_of
from ..._transport import status
from .. import apis
from ..apis.generic import Step
from ..capture import choice
from ..capture.base import Capture, NoCapture, explain
from ..episode import Ending
from ..observations import NUMBERS, as_float, checksum, copy_of, fault_in, total
from ..trace import USE_A_RECORDER, Trace
from . import slicing
from .slicing import Seal

MAX_BYTES = 16 << 20  # of one trace
PROCESS_BYTES = 128 << 20  # of all that are under way, if they can forget their older steps
_STEP_BYTES = 160  # a reward, and a state without its data


class Sink(Protocol):
    def offer(self, trace: Trace, seal: Seal, /) -> None:
        """Called as an episode ends. To keep one that has states, call `seal` at once."""


trackers = process_state.part(dict[int, "EpisodeTracker"])  # by the id of their env
_env_counts = process_state.part(Counter[str], per_run=True)  # by name


def guard(name: str) -> guarded:
    return guarded("record the episodes of", name, USE_A_RECORDER)


class EpisodeTracker:
    def __init__(self, env: Any, sink: Sink, spec: Any = None) -> None:
        spec = spec or getattr(env, "spec", None)
        self._file, self.sink = apis.file_for(type(env)), sink
        self.api = apis.named(self._file)
        self.name, self.maker = choice.name_of(env, self.api, spec), self.api.maker(env, spec)
        # Best first. They are chosen at the first step, as a reset may make the env's model.
        self.captures: list[Capture] | None = None
        self.trace: Trace | None = None
        self._env = weakref.ref(env)
        self._origin = Origin.here()
        self._id: str | None = None  # while the run's end has to stop us
        self._counts: Counter[str] | None = None
        self._named: str | None = None  # `record_envs`, when the captures were chosen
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
            was_refused = self.captures == []
            if was_refused and (is_new_run or self._named != settings.current().record_envs):
                self.captures = None
            self._replays = bool(self.maker) and (not self.captures or self.captures[-1].replays)
            self._start = self.api.before_reset(env, *args, **kwargs) if self._replays else None
        except Exception:
            self.give_up()
        return self.captures != []

    def was_reset(self, env: Any, result: Any) -> None:
        if self._id is None:
            self._id = new_id()
            name = f"the last episode of {self.name}"
            status.opened(self._id, status.PendingClip(name, self._origin, self._end_with_run))
        observation = self.api.read_reset(env, result)
        self._first_check = checksum(observation, sampled=True)
        self._last: Step = observation, 0.0, False, False, None
        self._capture: Capture | None = None
        self.resetting_step = -1  # the latest in which the env has called its own `reset`
        self.trace = Trace(self.name, self._episodes, api=self._file)

    def before_step(self, env: Any, trace: Trace, action: Any) -> tuple[Any, str]:
        """The action as the env is given it, and what is wrong with it."""
        if self._capture is None:
            self._begin(env, trace)
        elif self._room > 0:
            self._capture.before_step(trace)
        if type(action) in NUMBERS:
            return action, ""
        fault = "" if isfinite(total(action)) else fault_in(action)
        return copy_of(action) if self._replays else None, fault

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
        if self._room > 0:
            self._keep(env, trace, action, observation, reward)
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
        self.stop("" if job_end.crash() else "closed")

    def give_up(self) -> None:
        """Call it while handling an error. It raises one that is not ours."""
        error = sys.exc_info()[1]
        self.trace, self.captures, self._named = None, [], settings.current().record_envs
        if not is_ours(error):
            self.captures = None
            raise
        message = str(error)
        if not isinstance(error, NoCapture):
            cause = f"{type(error).__name__}: {error}"
            message = f"Could not record the episodes of {self.name} ({cause}). {USE_A_RECORDER}"
        explain(message)
        (settings.hint if isinstance(error, choice.NotNamed) else warn)(message)

    def end(self, ending: Ending) -> None:
        trace, self.trace = self.trace, None
        if trace is None or self._capture is None:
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
        if ending == "failure" or (ending == "unfinished" and job_end.crash()):
            self._show_the_end(trace, self._capture)
        # A broken policy fails in every episode from then on. The first one tells the story.
        failure = trace.cause if ending == "failure" else ""
        is_repeat, self._last_failure = failure and failure == self._last_failure, failure
        self._episodes += 1
        if (trace.steps or failure) and not is_repeat:
            self.sink.offer(trace, functools.partial(self._capture.seal, trace))
        self._capture.release()

    def _end_with_run(self) -> None:
        opened, self._id = self._id, None
        self.stop()
        if not any(each._id for each in list(trackers().values())):
            slicing.close_all()
        status.closed(opened or "")  # only now, as the run's process waits for this

    def _begin(self, env: Any, trace: Trace) -> None:
        """Just before the first step, when every wrapper has made its changes to the env."""
        if self.captures is None:
            self.captures = choice.captures_for(env, self.api, self.name, self.maker)
        if self._index is None and self._counts is not None:
            self._index = self._counts[self.name]
            self._counts[self.name] += 1
        self._progress = training_step.progress()
        trace.env_steps = self._progress.env_steps
        trace.is_evaluation = slicing.is_evaluation(self.name)
        self._counted = int(not trace.is_evaluation)
        while self._capture is None:
            capture = self.captures[0]
            trace.capture, trace.setup = capture.name, self._start
            try:
                is_taken = capture.begin(env, trace)
                if is_taken and (first := capture.keep(env, None, self._last[0])):
                    trace.states.append(first[0])
                self._capture = capture
            except Exception as error:
                self._drop_capture(error)
        # A replay needs its first steps. The others forget the older half when full.
        share = PROCESS_BYTES // max(1, len(trackers()))
        self._half = min(MAX_BYTES, share) // 2
        room = MAX_BYTES if capture.replays else self._half
        self._room, self._older = room if is_taken else 0, 0

    def _keep(self, env: Any, trace: Trace, action: Any, observation: Any, reward: float) -> None:
        assert self._capture
        try:
            kept = self._capture.keep(env, action, observation)
        except Exception as error:
            self.trace = None
            return self._drop_capture(error)
        if kept is None:
            self._room = 0
            return
        trace.states.append(kept[0])
        trace.rewards.append(reward)
        self._room -= kept[1] + _STEP_BYTES
        if self._room <= 0 and not self._capture.replays:
            trace.first_step += (older := self._older)
            trace.earlier_return += sum(trace.rewards[:older])
            del trace.states[:older], trace.rewards[:older]
            self._older, self._room = len(trace.rewards), self._half

    def _show_the_end(self, trace: Trace, capture: Capture) -> None:
        is_missing = trace.first_step + len(trace.states) <= trace.steps
        if is_missing and (env := self._env()) and (state := capture.last_state(env, trace)):
            trace.states, trace.rewards = [state], []
            trace.first_step, trace.earlier_return = trace.steps, trace.episode_return or 0

    def _drop_capture(self, error: Exception) -> None:
        """The next one takes over."""
        if not (is_ours(error) and self.captures and self.captures[1:]):
            raise error
        del self.captures[0]
