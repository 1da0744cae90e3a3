"""Keeps how an episode began, and its actions. A second env replays them, and is checked."""

import functools
import pickle
from typing import Any

import numpy as np

from ..apis.generic import Api
from ..observations import NUMBERS
from ..trace import Trace
from . import modules, pickling
from .base import Capture

_ARRAY_BYTES = 128  # an array without its data


class Actions(Capture):
    name = "actions"
    replays = True

    def __init__(self, api: Api, maker: functools.partial[Any]) -> None:
        super().__init__(api)
        self._maker = maker
        self._rate = 0.0

    def begin(self, env: Any, trace: Trace) -> bool:
        if not self._rate:
            pickling.dump(self._maker)  # so that one which does not pickle is known at once
            modules.source_for(type(env))  # before its files can be edited
            self._rate, self._class = self.api.steps_per_second(env), type(env)
        trace.setup, trace.steps_per_second = self.api.after_reset(env, trace.setup), self._rate
        return True

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        size = 0
        if type(action) not in NUMBERS:
            is_array = type(action) is np.ndarray
            size = _ARRAY_BYTES + (action.nbytes if is_array else len(pickle.dumps(action)))
        return (self.api.after_step(env, action), self.api.checksum(observation)), size

    def seal(self, trace: Trace) -> bool:
        trace.setup = {"start": trace.setup, "maker": pickling.store(trace, self._maker)}
        modules.store(trace, self._class)
        return True


class WithActions(Capture):
    """Another capture, and the actions beside it, for an env that turns out not to draw that."""

    name = "snapshots"

    def __init__(self, first: Capture, actions: Actions) -> None:
        self._first, self._actions = first, actions
        self._spare: Trace | None = None

    def begin(self, env: Any, trace: Trace) -> bool:
        self._trace, self._spare = trace, Trace(trace.name, setup=trace.setup)
        return self._first.begin(env, trace) and self._actions.begin(env, self._spare)

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        kept = self._first.keep(env, action, observation)
        if kept is None or self._spare is None or self._trace.first_step:
            return kept
        state, size = self._actions.keep(env, action, observation)
        self._spare.states.append(state)
        return kept[0], kept[1] + size

    def last_state(self, env: Any, trace: Trace) -> Any:
        self._spare = None
        return self._first.last_state(env, trace)

    def seal(self, trace: Trace) -> bool:
        is_true = self._first.seal(trace)
        if is_true and self._spare and not trace.first_step:
            self._spare.pieces = trace.pieces
            self._actions.seal(self._spare)
            trace.replay = self._spare.setup, self._spare.states
        return is_true

    def release(self) -> None:
        self._first.release()
