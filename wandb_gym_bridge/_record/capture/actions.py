"""Keeps how an episode began, and its actions. A second env replays them, and is checked."""

import functools
import operator
import sys
import weakref
from typing import Any

import numpy as np

from ..._core import settings
from ..apis.generic import Api
from ..traces import plain, versions
from ..traces.observations import NUMBERS
from ..traces.setups import ActionSetup, ActionState, Start
from ..traces.trace import Trace
from .attributes import Attributes
from .base import Capture, explain

_ARRAY_BYTES = 128  # an array without its data


class Actions(Capture):
    """A replay is checked by each reward and observation, and by the env's attributes.

    Those are checked at the step where each is first set anew, and all of them at the end.
    """

    name = "actions"
    replays = True

    def __init__(self, api: Api, maker: functools.partial[Any]) -> None:
        super().__init__(api)
        self._maker = maker
        self._entry_point = entry_point_of(maker, api)
        self._keeps_more = type(api).after_step is not Api.after_step
        # From the first episode on.
        self._has_few_numbers = False
        self._env: weakref.ref[Any] | None = None
        self._attributes = Attributes(object, ())
        self._versions: dict[str, str] = {}
        self._rate = 0.0
        # Of the episode under way.
        self._setup = ActionSetup(Start())
        self._steady: dict[str, Any] = {}  # the attributes that are still the objects they were
        self._array_ids: dict[str, int] = {}  # numpy would not resize an array that we hold
        self._steps = -1  # that were kept
        self._is_in_step = False
        self._not_plain = ""  # what it was given that cannot be kept

    def begin(self, env: Any, trace: Trace) -> bool:
        if self._env is None:
            self._meet(env)
        start = self.api.after_reset(env, Start() if trace.setup is None else trace.setup)
        self._setup = ActionSetup(
            start=start,
            entry_point=self._entry_point,
            args=self._maker.args,
            kwargs=self._maker.keywords,
            attributes=self._attributes.values(env),
        )
        own = vars(env)
        self._steady = {name: own[name] for name in self._setup.attributes}
        arrays = [name for name, value in self._steady.items() if type(value) is np.ndarray]
        self._array_ids = {name: id(self._steady.pop(name)) for name in arrays}
        self._steps = -1
        self._not_plain = "" if plain.is_inert(start.arguments) else "its reset's options"
        trace.setup = self._setup
        trace.steps_per_second = self._rate
        return True

    def before_step(self, env: Any, trace: Trace) -> None:
        self._is_in_step = True

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        self._steps += 1
        self._is_in_step = False
        own, steady = vars(env), self._steady
        is_any_new = any(map(operator.is_not, map(own.get, steady), steady.values()))
        if is_any_new or (self._array_ids and self._arrays_set_anew(env)):
            names = self._set_anew(env)
            if self._steps > 1:  # the script cannot come between `begin` and the first step
                self._setup.checks[self._steps] = self._attributes.digests(env, names)
        size = 0
        if type(action) is np.ndarray:
            size = _ARRAY_BYTES + action.nbytes
        elif type(action) not in NUMBERS:
            try:
                size = _ARRAY_BYTES + len(plain.dumps(action))
            except plain.NotPlain as error:
                self._not_plain = f"its actions, which hold {error}"
                return None
        numbers = None
        if self._has_few_numbers:
            numbers = plain.copy_of(own["state"])
            size += _ARRAY_BYTES
        if self._keeps_more:
            action = self.api.after_step(env, action)
        state = action, self.api.checksum(observation), numbers
        return tuple.__new__(ActionState, state), size  # without a call

    def seal(self, trace: Trace) -> bool:
        if self._not_plain:
            trace.no_picture = (
                f"An episode of {trace.name} has no video, as a replay would need "
                f"{self._not_plain}. Give it only numbers, arrays and single words."
            )
            explain(trace.no_picture)
            settings.hint(trace.no_picture)
            return False
        env = self._env() if self._env else None
        if env is not None:
            self.api.find_new_generator(env, self._setup.start)
            is_at_last_state = self._steps >= max(1, trace.steps) and not self._is_in_step
            if is_at_last_state:
                later = self._set_anew(env)  # by a script that prepares the next episode
                names = vars(env).keys() - later
                self._setup.checks[self._steps] = self._attributes.digests(env, names)
        trace.versions = self._versions
        return True

    def _meet(self, env: Any) -> None:
        self._has_few_numbers = self.api.has_few_numbers(env)
        self._attributes = Attributes(type(env), self.api.unchecked)
        self._versions = versions.of_modules(base.__module__ for base in type(env).__mro__)
        self._rate = self.api.steps_per_second(env)
        self._env = weakref.ref(env)

    def _set_anew(self, env: Any) -> list[str]:
        """Those that were steady until now."""
        own = vars(env)
        names = [name for name, value in self._steady.items() if own.get(name) is not value]
        for name in names:
            del self._steady[name]
        for name in self._arrays_set_anew(env):
            del self._array_ids[name]
            names.append(name)
        return names

    def _arrays_set_anew(self, env: Any) -> list[str]:
        own = vars(env)
        return [name for name, known in self._array_ids.items() if id(own.get(name)) != known]


def entry_point_of(maker: functools.partial[Any], api: Api) -> str:
    """Of a known simulator that is made from plain arguments. Else nothing."""
    cls = maker.func
    if not (isinstance(cls, type) and api.is_replayable(f"{cls.__module__}.")):
        return ""
    is_importable = vars(sys.modules[cls.__module__]).get(cls.__name__) is cls
    if is_importable and plain.is_inert((maker.args, maker.keywords)):
        return f"{cls.__module__}:{cls.__name__}"
    return ""
