"""Tapes a simulator's episodes.

The hooks are on its class and the tapes in a table here, so the env itself gains no wrapper and
no attribute: it pickles and prints as before, and a copy of it is not taped.
"""

from __future__ import annotations

import copy
import math
import os
import pickle
import weakref
from collections.abc import Callable
from math import isfinite
from typing import Any

import numpy as np

from ..._core import patching
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded, is_ours
from ..._core.patching import Function
from ..._transport import status
from .capture.actions import FAMILIES
from .trace import Ending, Recipe, Trace, digest, is_plain

MAX_BYTES = 16 << 20  # of one tape
_STEP_BYTES = 104  # a reward, a digest, and a number for an action
_ARRAY_BYTES = 128  # an array without its data
_NUMBERS = frozenset({int, bool, np.int64, np.int32, np.uint8})  # immutable and finite
_CURE = "It is not taped any more. To film it, use a recorder such as RecordVideo."


class EpisodeTracker:
    """Follows one simulator, and hands each tape to `sink` as its episode ends."""

    def __init__(self, recipe: Recipe, sink: Callable[[Trace], None], limit: int | None) -> None:
        self.recipe, self.sink = recipe, sink
        self.family = FAMILIES[recipe.family]
        self.limit = limit or math.inf  # a reset after this many steps ends a whole episode
        self.trace: Trace | None = None
        self.room = 0  # bytes left on the tape
        self.plain = False  # whether the observations' digests are their sums
        self._longest = 0
        self._episodes = 0
        self._last_failure = ""
        self._origin = Origin.here()
        self._id: str | None = None  # while the run's end has to stop us

    def begin(self, start: Any, observation: Any) -> None:
        if self._id is None:
            self._id = new_id()
            name = f"the last episode of {self.recipe.env_id}"
            status.opened(self._id, status.PendingClip(name, self._origin, self.stop))
        self.trace = Trace(self.recipe, self._episodes, start, digest(observation))
        self.room, self.plain = MAX_BYTES, is_plain(observation)

    def keep(self, action: Any) -> Any:
        """A copy, as the script or the simulator may write into the original."""
        if type(action) is np.ndarray:
            self.room -= action.nbytes + _ARRAY_BYTES
            return action.copy()
        self.room -= len(pickle.dumps(action)) + _ARRAY_BYTES
        return copy.deepcopy(action)

    def look_closer(self, trace: Trace, action: Any, reward: float, check: float) -> None:
        """For a step that may have failed, or for which the tape has no room."""
        parts = {"action": digest(action), "observation": check, "reward": reward}
        for name, value in parts.items():
            if not isfinite(value):
                return self.fail(f"{'NaN' if math.isnan(value) else 'infinity'} in the {name}")
        self.room = 0
        trace.steps += 1
        trace.episode_return += reward

    def fail(self, failure: str) -> None:
        if self.trace:
            self.trace.failure = failure
            self.end("failure")

    def stop(self) -> None:
        """Until the next reset."""
        opened, self._id = self._id, None
        with guard(self.recipe):
            self.end("unfinished")
        if opened:
            status.closed(opened)

    def disown(self) -> None:
        """In a forked child, where the episode under way is the parent's."""
        self.trace = self._id = None

    def end(self, ending: Ending) -> None:
        trace, self.trace = self.trace, None
        if trace is None or not (trace.digests or trace.steps or trace.failure):
            return
        trace.steps += len(trace.digests)
        trace.episode_return += sum(trace.rewards)
        if ending == "whole":
            self._longest = max(self._longest, trace.steps)
        # We cannot see a wrapper or a loop end an episode, but a time limit makes the longest.
        elif not trace.failure and trace.steps >= min(self.limit, self._longest or math.inf):
            ending = "whole"
        trace.ending = ending
        # A broken policy fails in every episode from then on. The first one tells the story.
        repeated = trace.failure and trace.failure == self._last_failure
        leftover = self._episodes and ending == "unfinished"
        self._last_failure = trace.failure
        self._episodes += 1
        if not (repeated or leftover):
            self.sink(trace)


class _Trackers(dict[int, EpisodeTracker]):
    """By the simulator's id."""

    def __reduce__(self) -> str:
        return "_trackers"  # cloudpickle copies a script's classes, with our hooks' globals


_trackers = _Trackers()


def attach(env: Any, recipe: Recipe, sink: Callable[[Trace], None]) -> None:
    """Tape `env` from its next reset. `sink` is called inside its `step`, `reset` or `close`."""
    simulator = env.unwrapped
    cls = type(simulator)
    patching.wrap(cls, "step", _wrap_step)
    patching.wrap(cls, "reset", _wrap_reset)
    patching.wrap(cls, "close", patching.before(_closing, "end the last tape"))
    weakref.finalize(simulator, _drop, id(simulator)).atexit = False
    _drop(id(simulator))
    _trackers[id(simulator)] = EpisodeTracker(recipe, sink, env.spec and env.spec.max_episode_steps)


def tracker_of(env: Any) -> EpisodeTracker | None:
    return _trackers.get(id(env.unwrapped))


def guard(recipe: Recipe) -> guarded:
    return guarded("tape", recipe.env_id, _CURE)


def _closing(simulator: Any, *_args: Any, **_kwargs: Any) -> None:
    if tracked := tracker_of(simulator):
        tracked.stop()


def _drop(key: int) -> None:
    if tracked := _trackers.pop(key, None):
        tracked.stop()


def _after_fork() -> None:
    for tracked in list(_trackers.values()):
        tracked.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _give_up(simulator: Any, tracked: EpisodeTracker) -> None:
    """Call it while handling an error. These hooks are too hot for a guard around each."""
    tracked.trace = None
    with guard(tracked.recipe):
        raise
    _drop(id(simulator))


# During a call there is no tape. So a `reset` that steps, or a method that calls its hooked
# parent's, is taped once.


def _wrap_reset(original: Function) -> Function:
    def reset(simulator: Any, *args: Any, **kwargs: Any) -> Any:
        if tracked := _trackers.get(id(simulator)):
            try:
                if tracked.trace:
                    tracked.end("cut")
                start = tracked.family.before_reset(simulator, *args, **kwargs)
            except Exception:
                _give_up(simulator, tracked)
        result = original(simulator, *args, **kwargs)
        if tracked and id(simulator) in _trackers:
            try:
                tracked.begin(tracked.family.after_reset(simulator, start), result[0])
            except Exception:
                _give_up(simulator, tracked)
        return result

    return reset


def _wrap_step(original: Function) -> Function:
    def step(simulator: Any, *args: Any, **kwargs: Any) -> Any:
        tracked = _trackers.get(id(simulator))
        if tracked is None or (trace := tracked.trace) is None:
            return original(simulator, *args, **kwargs)
        try:
            (given,) = args or kwargs.values()
            if type(given) in _NUMBERS:
                action, doubt = given, 0.0
            else:
                action, doubt = tracked.keep(given), digest(given)
        except Exception:
            _give_up(simulator, tracked)
        if tracked.trace is None:
            return original(simulator, *args, **kwargs)
        tracked.trace = None
        try:
            result = original(simulator, *args, **kwargs) if kwargs else original(simulator, given)
        except BaseException as error:
            tracked.trace = trace
            with guard(tracked.recipe):  # Ctrl-C is no failure of the env's
                tracked.fail(f"{type(error).__name__} in step") if is_ours(
                    error
                ) else tracked.stop()
            raise
        tracked.trace = trace
        try:
            reward = float(result[1])
            check = sum(result[0].tolist()) if tracked.plain else digest(result[0])
            tracked.room -= _STEP_BYTES
            if tracked.room >= 0 and isfinite(reward + check + doubt):
                trace.actions.append(action)
                trace.rewards.append(reward)
                trace.digests.append(check)
            else:
                tracked.look_closer(trace, action, reward, check)
            if result[2] or result[3]:
                tracked.end("whole")
        except Exception:
            _give_up(simulator, tracked)
        return result

    return step
