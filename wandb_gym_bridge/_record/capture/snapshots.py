"""Keeps an env's attributes at each step. Only its `render` runs again, on a copy."""

from __future__ import annotations

import functools
import inspect
import io
import pickle
import time
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from ..._core import process_state, settings
from ..._core.budgets import TimeShare
from ..._core.guard import is_ours, retried_later
from ..trace import Draw, Trace
from .base import Capture, CodePickler, NoCapture, script_by_value, setup_of, steps_per_second

SHARE = 0.02  # of the wall time, which leaves room under 3% for the rest of `record`
BURST_SECONDS = 0.1
_MAX_DEBT_SECONDS = 1.0  # then even the episode under way is given up
_SCALARS = frozenset(
    {int, float, bool, str, type(None), np.int64, np.float64, np.float32, np.bool_}
)
_STEADY = frozenset({"spec", "action_space", "observation_space", "_np_random"})  # kept seldom
_ATTRIBUTE_BYTES = 64


class _Budget(TimeShare):
    """For all the envs of a process."""

    def __init__(self) -> None:
        super().__init__(SHARE, BURST_SECONDS)


class Snapshots(Capture):
    """A state is the scalars, the arrays, and one pickle of the rest, which may share objects."""

    name = "snapshots"

    def __init__(self) -> None:
        self._classes: list[type] = []
        self._steady: tuple[list[int], bytes] = [], b""
        self._arrays: dict[str, tuple[bytes, Any, Any]] = {}
        self._rest = b""
        self._seen = self._taken = 0
        self._is_slow = False

    def begin(self, env: Any, trace: Trace) -> bool:
        self._name, self._budget = trace.name, process_state.of(_Budget)
        self._seen += 1
        steady = {name: vars(env)[name] for name in _STEADY if name in vars(env)}
        identities = [id(type(env)), *map(id, steady.values())]
        if identities != self._steady[0]:
            self._steady = identities, self._dump(env, {"__class__": type(env), **steady})
        trace.start, trace.steps_per_second = self._steady[1], steps_per_second(env)
        is_due = self._budget.is_due() or not self._taken
        self._taken += is_due
        trace.share = self._taken / self._seen
        return is_due

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        began = time.perf_counter()
        kept = self._snapshot(env)
        self._budget.spend(time.perf_counter() - began)
        if self._budget.debt() < _MAX_DEBT_SECONDS:
            return kept
        if not self._is_slow:
            self._is_slow = True
            largest = max(vars(env), key=lambda name: _size(env, vars(env)[name]))
            settings.hint(
                f"The videos of {self._name} may show only the start of an episode, as copying its "
                f"attributes at each step takes too long. Its largest is `{largest}`. If that "
                "never changes, make it a class attribute or a global."
            )
        return None

    def last_state(self, env: Any) -> Any:
        return self._snapshot(env)[0]

    def _snapshot(self, env: Any) -> tuple[Any, int]:
        """What has not changed is the very object of the state before, and takes no room."""
        scalars, arrays, rest, size = {}, {}, {}, 0
        for name, value in vars(env).copy().items():
            if type(value) in _SCALARS:
                scalars[name] = value
            elif type(value) is np.ndarray and value.dtype.kind in "biuf":
                array, before = (value.tobytes(), value.shape, value.dtype), self._arrays.get(name)
                arrays[name] = before if array == before else array
                size += 0 if arrays[name] is before else value.nbytes
            elif name not in _STEADY:
                rest[name] = value
        pickled = self._dump(env, rest) if rest else b""
        if pickled != self._rest:
            self._rest = pickled
            size += len(pickled)
        self._arrays = arrays
        return (scalars, arrays, self._rest), size + _ATTRIBUTE_BYTES * len(vars(env))

    def _dump(self, env: Any, attributes: dict[str, Any]) -> bytes:
        file, known = io.BytesIO(), len(self._classes)
        try:
            _Pickler(file, env, self._classes).dump(attributes)
            if len(self._classes) > known:
                self.setup = setup_of(_Copy(self._classes))
        except Exception as error:
            if not is_ours(error):
                raise
            name = next((n for n, value in attributes.items() if _size(env, value) < 0), None)
            part = f"its attribute `{name}`" if name else "a global that its code uses"
            raise NoCapture(
                f"{self._name} has no videos, as {part} does not pickle ({error}). "
                "Make that inside render(), or wrap the env in a recorder such as RecordVideo."
            ) from error
        return file.getvalue()


def _size(env: Any, value: Any) -> int:
    """As a pickle, or -1 if it has none."""
    with retried_later():
        _Pickler(file := io.BytesIO(), env, []).dump(value)
        return file.tell()
    return -1


class _Pickler(CodePickler):
    """Leaves out the env and all classes, as cloudpickle takes milliseconds over a script's."""

    def __init__(self, file: io.BytesIO, env: Any, classes: list[type]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._env, self._classes = env, classes

    def reducer_override(self, value: Any) -> Any:
        if value is self._env:
            return _the_env, ()
        if isinstance(value, type):
            if value.__module__.partition(".")[0] in ("builtins", "numpy"):
                return super().reducer_override(value)
            if value not in self._classes:
                self._classes.append(value)
            return _class_number, (self._classes.index(value),)
        if hasattr(type(value), "__del__"):  # its copy would lack that thing, or might close it
            raise TypeError(f"a {type(value).__name__} holds something outside Python")
        if isinstance(value, (EzPickle, gymnasium.Env)):  # loading one must not run `__init__`
            return _blank, (type(value),), vars(value), None, None, _restore
        if isinstance(value, types.FunctionType) and value.__module__ != __name__:
            with script_by_value():
                return super().reducer_override(value)
        return super().reducer_override(value)


class _Copy:
    """The one copy of the env in a render process."""

    env: Any
    classes: list[type]

    def __init__(self, classes: list[type]) -> None:
        self._classes = classes

    def play(self, trace: Trace) -> Iterator[Draw]:
        _Copy.classes = self._classes
        env = _Copy.env = _blank(self._classes[0])
        steady = pickle.loads(trace.start)
        del steady["__class__"]
        mode = {"mode": "rgb_array"} if "mode" in inspect.signature(env.render).parameters else {}

        def draw(scalars: Any, arrays: Any, rest: bytes) -> Any:
            state = {**steady, **scalars, **(pickle.loads(rest) if rest else {})}
            for name, (content, shape, dtype) in arrays.items():
                state[name] = np.frombuffer(content, dtype).reshape(shape).copy()
            _restore(env, state)
            return env.render(**mode)

        return (functools.partial(draw, *state) for state in trace.states)


def _the_env() -> Any:
    return _Copy.env


def _class_number(number: int) -> type:
    return _Copy.classes[number]


def _blank(cls: type) -> Any:
    return object.__new__(cls)


def _restore(env: Any, state: dict[str, Any]) -> None:
    vars(env).update(state)
    if isinstance(env, gymnasium.Env):
        vars(env)["render_mode"] = "rgb_array"
