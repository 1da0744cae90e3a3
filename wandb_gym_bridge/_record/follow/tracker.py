"""Follows one env's episodes: their steps, returns and endings, and what a capture keeps."""

from __future__ import annotations

import functools
import math
import weakref
from collections import Counter
from math import isfinite
from typing import Any, Protocol

from ..._core import job_end, process_state
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded, is_ours, warn
from ..._core.success import success_of
from ..._core.training_step import Progress
from ..._transport import status
from ..capture import actions
from ..capture.base import Capture, NoCapture
from ..observations import as_float, checksum, fault_in, total
from ..trace import USE_A_RECORDER, Ending, Trace
from . import phase
from .slicing import Seal

MAX_BYTES = 16 << 20  # of one trace
_STEP_BYTES = 160  # a reward, and a state without its data


class Sink(Protocol):
    def offer(self, trace: Trace, seal: Seal, /) -> None:
        """Called as an episode ends. To keep one that has states, call `seal` at once."""

    def flush(self) -> None: ...


class _EnvCounts(Counter[str]):
    """By name."""


def guard(name: str) -> guarded:
    return guarded("record the episodes of", name, USE_A_RECORDER)


class EpisodeTracker:
    def __init__(self, env: Any, name: str, captures: list[Capture], sink: Sink) -> None:
        self.name, self.captures, self.sink = name, captures, sink
        self.trace: Trace | None = None
        self.is_busy = False  # in `step` or `reset`, which may call each other or their parents'
        self._env = weakref.ref(env)
        self._origin = Origin.here()
        self._id: str | None = None  # while the run's end has to stop us
        counts = process_state.of(_EnvCounts)
        self._index = counts[name]
        counts[name] += 1
        self._episodes = self._longest = self._last_cut = self._began = 0
        self._last_failure = ""

    def before_reset(self, env: Any, args: Any, kwargs: Any) -> Any:
        self.end("cut")
        return actions.before_reset(env, *args, **kwargs) if self.captures[-1].replays else None

    def begin(self, env: Any, start: Any, observation: Any) -> None:
        if self._id is None:
            self._id = new_id()
            name = f"the last episode of {self.name}"
            status.opened(self._id, status.PendingClip(name, self._origin, self._end_with_run))
        self._progress = process_state.of(Progress)
        self._first_check = checksum(observation, sampled=True)
        self._last: Any = observation, 0.0, False, False, None  # as `step` returns them
        while self.captures:
            self._capture = capture = self.captures[0]
            trace = Trace(self.name, self._episodes, capture.name, start=start)
            try:
                kept = capture.keep(env, None, observation) if capture.begin(env, trace) else None
            except Exception as error:
                self._drop_capture(error)
            else:
                trace.states += kept[:1] if kept else ()
                # A replay needs its first steps. The others forget the older half when full.
                self._room = (MAX_BYTES if capture.replays else MAX_BYTES // 2) if kept else 0
                self._older = 0
                self.trace = trace
                return

    def before_step(self, action: Any) -> tuple[Any, str]:
        """The action as the env is given it, and what is wrong with it."""
        is_sound = type(action) is int or isfinite(total(action))
        kept = actions.copy_of(action) if self._capture.replays else None
        return kept, "" if is_sound else fault_in(action)

    def stepped(self, env: Any, trace: Trace, action: Any, fault: str, result: Any) -> None:
        observation, reward = result[0], result[1]
        if type(reward) is not float:
            reward = as_float(reward)
        if not trace.steps:
            trace.is_evaluation = phase.is_evaluation(self.name)
            self._began = self._progress.env_steps
        trace.env_steps = self._progress.env_steps + (not trace.is_evaluation)
        self._progress.env_steps = trace.env_steps
        if fault:
            return self.fail(f"{fault} in the action")
        if not isfinite(reward + total(observation)):
            if fault := fault_in(observation, getattr(env, "observation_space", None)):
                return self.fail(f"{fault} in the observation")
            if fault := fault_in(reward):
                return self.fail(f"{fault} in the reward")
        trace.steps += 1
        trace.episode_return += reward  # type: ignore[operator]
        self._last = result
        if self._room > 0:
            try:
                kept = self._capture.keep(env, action, observation)
            except Exception as error:
                return self._drop_capture(error)
            if kept is None:
                self._room = 0
                return
            trace.states.append(kept[0])
            trace.rewards.append(reward)
            self._room -= kept[1] + _STEP_BYTES
            if self._room <= 0 and not self._capture.replays:
                self._forget_older(trace)

    def saw_end(self, result: Any, is_final: bool) -> None:
        """The env, or a wrapper of it, says that the episode is over."""
        self._last = self._last[0], *result[1:]
        # To a wrapper, a lost life may end the episode. The game goes on, and so does the trace.
        is_atari = getattr(self._capture, "family", None) is actions.ATARI
        if is_final and (result[3] or not is_atari or self._env().ale.game_over()):  # type: ignore[union-attr]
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
        if opened:
            status.closed(opened)

    def close(self) -> None:
        """An episode that is closed in good order is not the one that a later error ends."""
        self.stop("" if job_end.crash() else "closed")

    def _end_with_run(self) -> None:
        opened, self._id = self._id, None
        self.stop()
        self.sink.flush()
        status.closed(opened or "")

    def disown(self) -> None:
        """In a forked child, where the episode under way is the parent's."""
        self.trace = self._id = None

    def end(self, ending: Ending) -> None:
        trace, self.trace = self.trace, None
        if trace is None or not (trace.steps or trace.cause):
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
        trace.env_index = self._index if process_state.of(_EnvCounts)[self.name] > 1 else None
        if ending in ("failure", "unfinished"):
            self._show_the_end(trace)
        trace.envs = max(1, -((self._began - trace.env_steps) // max(1, trace.steps)))
        # A broken policy fails in every episode from then on. The first one tells the story.
        failure = trace.cause if ending == "failure" else ""
        is_repeat, self._last_failure = failure and failure == self._last_failure, failure
        self._episodes += 1
        if not is_repeat:
            self.sink.offer(trace, functools.partial(self._capture.seal, trace))

    def _show_the_end(self, trace: Trace) -> None:
        is_missing = trace.first_step + len(trace.states) <= trace.steps
        if is_missing and (env := self._env()) and (state := self._capture.last_state(env)):
            trace.states, trace.rewards = [state], []
            trace.first_step, trace.earlier_return = trace.steps, trace.episode_return or 0

    def _forget_older(self, trace: Trace) -> None:
        older = self._older
        trace.first_step += older
        trace.earlier_return += sum(trace.rewards[:older])
        del trace.states[:older], trace.rewards[:older]
        self._older, self._room = len(trace.rewards), MAX_BYTES // 2

    def _drop_capture(self, error: Exception) -> None:
        """The next one takes over, from a reset."""
        if not is_ours(error):
            raise error
        self.trace = None
        del self.captures[0]
        if not self.captures:
            cause = f"{type(error).__name__}: {error}"
            message = f"Could not record the episodes of {self.name} ({cause}). {USE_A_RECORDER}"
            message = str(error) if isinstance(error, NoCapture) else message
            warn(message)
            status.note(status.Fact.REPLAY, message)
