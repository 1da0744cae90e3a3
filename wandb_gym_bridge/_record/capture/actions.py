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
