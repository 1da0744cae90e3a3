"""Follows the batched CartPole that `make_vec` gives by default, which has no env per cart."""

import functools
import sys
import weakref
from typing import Any

import numpy as np

from ..._core import patching, process_state, settings, training_step
from ..._core.patching import Function
from ..apis.batched_cartpole import Api
from ..capture.actions import Actions
from ..capture.captures import MAX_BYTES
from ..observations import checksum
from ..trace import Trace
from .slicing import RunSink
from .tracker import Sink, guard

_NAME = "CartPole"
_STEP_BYTES = 21  # an observation, a reward and an action


class _BatchTracker:
    """Keeps every cart's last steps in rings, as a loop over the carts would undo the batching."""

    def __init__(self, env: Any, sink: Sink) -> None:
        kwargs = {"sutton_barto_reward": True} if vars(env).get("_sutton_barto_reward") else {}
        maker = functools.partial(sys.modules[env.__module__].CartPoleEnv, **kwargs)
        self._capture, self._sink = Actions(Api(), maker), sink
        self._size = min(env.max_episode_steps, MAX_BYTES // _STEP_BYTES)
        shape = (self._size, env.num_envs)
        self._observations = np.empty((*shape, 4), np.float32)
        self._rewards = np.empty(shape, np.float32)
        self._actions = np.empty(shape, np.int8)
        self._starts = np.empty((4, env.num_envs))
        self._returns = np.zeros(env.num_envs)
        self._episodes = np.zeros(env.num_envs, int)
        self._restarting = np.empty(0, int)
        self._clock = 0

    def was_reset(self, env: Any, *_: Any) -> None:
        self._restart(env, slice(None))
        self._restarting = np.empty(0, int)

    def stepped(self, env: Any, result: Any, action: Any) -> None:
        row = self._clock % self._size
        self._clock += 1
        training_step.progress().env_steps += env.num_envs - self._restarting.size
        self._observations[row], self._rewards[row] = result[:2]
        self._actions[row] = action
        self._returns += result[1]
        if self._restarting.size:  # for these, the step was a reset
            self._restart(env, self._restarting)
        self._restarting = (ended := env.prev_done.nonzero()[0])
        if ended.size:
            returns = self._returns[ended]
            for cart in sorted({ended[returns.argmax()], ended[returns.argmin()]}):
                self._offer(env, int(cart), int(env.steps[cart]))
            self._episodes[ended] += 1

    def _restart(self, env: Any, carts: Any) -> None:
        self._starts[:, carts] = env.state[:, carts]
        self._returns[carts] = 0

    def _offer(self, env: Any, cart: int, steps: int) -> None:
        if steps > self._size:
            return
        rows = np.arange(self._clock - steps, self._clock) % self._size
        start = self._starts[:, cart].copy()
        trace = Trace(_NAME, int(self._episodes[cart]), Actions.name, ending="whole")
        trace.api, trace.setup = "batched_cartpole", start
        self._capture.begin(env, trace)
        actions = [None, *self._actions[rows, cart].tolist()]
        observations = [start.astype(np.float32), *self._observations[rows, cart]]
        trace.states = list(zip(actions, map(checksum, observations), strict=True))
        trace.rewards = self._rewards[rows, cart].tolist()
        trace.steps, trace.episode_return = steps, float(self._returns[cart])
        trace.cause = "truncated" if steps == env.max_episode_steps else "terminated"
        trace.env_index, trace.env_steps = cart, training_step.progress().env_steps
        trace.envs = env.num_envs
        if settings.is_on("record") or not isinstance(self._sink, RunSink):
            self._capture.seal(trace)
            self._sink.offer(trace)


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
    if tracked := _trackers().get(env):
        with guard(_NAME) as attempt:
            observe(tracked, env, result, *args, *kwargs.values())
        if attempt.failed:
            del _trackers()[env]
    return result
