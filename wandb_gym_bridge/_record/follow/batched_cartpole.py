"""Follows the batched CartPole that `make_vec` gives by default, which has no env per cart."""

import functools
import sys
import weakref
from typing import Any

import numpy as np

from ..._core import patching, process_state, settings, training_step
from ..._core.clip import clock
from ..._core.patching import Function
from ..._transport import phase
from ..apis.batched_cartpole import Api
from ..capture.actions import Actions
from ..capture.captures import MAX_BYTES
from ..episodes.episode import Ending, new_episode_id
from ..episodes.slice import Slice
from ..episodes.step_arrays import StepArrays
from ..episodes.table import Table
from ..traces.observations import checksum
from .endings import FollowedTrace
from .sinks import RunSink, Sink
from .tracker import guard

_NAME = "CartPole"
_STEP_BYTES = 21  # an observation, a reward and an action


class _BatchTracker:
    """Keeps every cart's last steps in rings, as a loop over the carts would undo the batching."""

    def __init__(self, env: Any, sink: Sink) -> None:
        kwargs = {"sutton_barto_reward": True} if vars(env).get("_sutton_barto_reward") else {}
        maker = functools.partial(sys.modules[env.__module__].CartPoleEnv, **kwargs)
        self._capture = Actions(Api(), maker)
        self._sink = sink
        self._size = min(env.max_episode_steps, MAX_BYTES // _STEP_BYTES)
        shape = (self._size, env.num_envs)
        self._observations = np.empty((*shape, 4), np.float32)
        self._rewards = np.empty(shape, np.float32)
        self._actions = np.empty(shape, np.int8)
        self._starts = np.empty((4, env.num_envs))
        self._returns = np.zeros(env.num_envs)
        self._lengths = np.zeros(env.num_envs, int)
        self._episodes = np.zeros(env.num_envs, int)
        self._restarting = np.empty(0, int)
        self._batch_steps = 0
        self._clock = 0  # of the latest
        self._is_evaluation = False

    def was_reset(self, env: Any, *_: Any) -> None:
        self._lengths[self._restarting] = 0  # those had ended
        if self._lengths.any():
            self._end(env, np.flatnonzero(self._lengths), "cut")
        self._restart(env, slice(None))
        self._restarting = np.empty(0, int)

    def stepped(self, env: Any, result: Any, action: Any) -> None:
        observations, rewards, terminated, *_ = result
        row = self._batch_steps % self._size
        self._batch_steps += 1
        self._clock = clock()
        self._is_evaluation = phase.is_evaluation()
        if not self._is_evaluation:
            training_step.progress().env_steps += env.num_envs - self._restarting.size
        self._observations[row] = observations
        self._rewards[row] = rewards
        self._actions[row] = action
        self._returns += rewards
        self._lengths += 1
        if self._restarting.size:  # for these, the step was a reset
            self._restart(env, self._restarting)
        self._restarting = env.prev_done.nonzero()[0]
        if self._restarting.size:
            self._end(env, self._restarting, "whole", terminated)

    def _restart(self, env: Any, carts: Any) -> None:
        self._starts[:, carts] = env.state[:, carts]
        self._returns[carts] = 0
        self._lengths[carts] = 0

    def _end(self, env: Any, carts: Any, ending: Ending, terminated: Any = None) -> None:
        """Each gets a row, and the best and the worst a trace."""
        if settings.is_on("record") or not isinstance(self._sink, RunSink):
            causes = np.full(env.num_envs, "", object)
            if terminated is not None:
                causes[carts] = np.where(terminated[carts], "terminated", "truncated").tolist()
            returns = self._returns[carts]
            extremes = sorted({int(returns.argmax()), int(returns.argmin())})
            others = np.delete(carts, extremes)
            if len(others):
                self._sink.offer_rows(self._rows(others, ending, causes[others]))
            for cart in carts[extremes].tolist():
                trace = self._trace(env, cart, ending)
                trace.cause = causes[cart]
                self._sink.offer(trace)
        self._episodes[carts] += 1

    def _rows(self, carts: Any, ending: Ending, causes: Any) -> Slice:
        table = Table.made(
            len(carts),
            id=[new_episode_id() for _ in carts],
            episode=self._episodes[carts],
            steps=self._lengths[carts],
            episode_return=self._returns[carts],
            ending=ending,
            is_cut_with_others=ending == "cut",
            cause=causes,
            clock=self._clock,
            steps_in_process=training_step.progress().env_steps,
            env_index=carts,
        )
        return Slice(_NAME, self._is_evaluation, table)

    def _trace(self, env: Any, cart: int, ending: Ending) -> FollowedTrace:
        steps = int(self._lengths[cart])
        trace = FollowedTrace(
            name=_NAME,
            episode=int(self._episodes[cart]),
            is_evaluation=self._is_evaluation,
            steps=steps,
            episode_return=float(self._returns[cart]),
            ending=ending,
            is_cut_with_others=ending == "cut",
            clock=self._clock,
            steps_in_process=training_step.progress().env_steps,
            env_index=cart,
        )
        if steps > self._size:
            trace.no_picture = "It is too long for its actions to be kept."
            return trace
        rows = np.arange(self._batch_steps - steps, self._batch_steps) % self._size
        start = self._starts[:, cart].copy()
        actions = self._actions[rows, cart]
        rewards = self._rewards[rows, cart].astype(float)
        trace.capture = Actions.name
        trace.api = "batched_cartpole"
        trace.setup = start
        self._capture.begin(env, trace)
        seen = [start.astype(np.float32), *self._observations[rows, cart]]
        checks = map(checksum, seen)
        trace.states = list(zip([None, *actions.tolist()], checks, seen, strict=True))
        trace.rewards = rewards.tolist()
        trace.arrays = lambda: StepArrays(0, rewards, {}, {}, actions[:, None].astype(float))
        self._capture.seal(trace)
        return trace


_trackers = process_state.part(weakref.WeakKeyDictionary[Any, _BatchTracker])  # by env


def watch(cls: type) -> None:
    """Under `record`, follow the class's instances from their next reset."""
    patching.wrap(cls, "reset", patching.around(_reset, cls))
    patching.wrap(cls, "step", patching.around(_follow, _BatchTracker.stepped))


def attach(env: Any, sink: Sink) -> None:
    """Follow `env` from its next reset, whatever the settings."""
    watch(type(env))
    _trackers()[env] = _BatchTracker(env, sink)


def _reset(original: Function, cls: type, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    with guard(_NAME):
        is_known = type(env) is cls and hasattr(env, "prev_done")  # before gymnasium 1, it differed
        if is_known and env not in _trackers() and settings.is_on("record"):
            attach(env, RunSink())
    return _follow(original, _BatchTracker.was_reset, env, *args, **kwargs)


def _follow(original: Function, observe: Function, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = original(env, *args, **kwargs)
    tracker = _trackers().get(env)
    if tracker:
        with guard(_NAME) as attempt:
            observe(tracker, env, result, *args, *kwargs.values())
        if attempt.failed:
            del _trackers()[env]
    return result
