"""Keeps all of an env's state at each step. Only its `render` runs again, on a copy.

That is its attributes, those of its classes, and the globals that its code names. Whatever is
large is only referred to. It is stored once, if the episode is kept and it has not changed.
"""

import sys
import time
from collections import Counter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash

from ..._core import process_state, settings
from ..._core.budgets import TimeShare
from ..._core.guard import is_ours, retried_later
from ..episode import Series
from ..trace import Trace
from . import modules, pickling, places
from .base import Capture, NoCapture, explain

SHARE = 0.015  # of the wall time
BURST_SECONDS = 0.1
MAX_SECONDS = 1.0  # beyond the share, for one episode. Then the rest of it is given up
_LARGE_SHARED_BYTES = 16_000  # a global or a class attribute is seldom changed by a step
_SCALARS = frozenset(
    {int, float, bool, str, type(None), np.int64, np.float64, np.float32, np.bool_}
)
_PLAIN = _SCALARS | {tuple, list, dict, set, bytes}
_STEADY = ("spec", "action_space", "observation_space", "_np_random")  # if they are a library's
_ATTRIBUTE_BYTES = 64

Key = str | tuple[int, str]  # an attribute of the env, or a held place's number and a name there


class _Budget(TimeShare):
    """For all the envs of a process. An episode is paid for as it begins, so that it can end."""

    def __init__(self) -> None:
        super().__init__(SHARE, BURST_SECONDS)
        self.usual = BURST_SECONDS / 8  # for one episode
        self.seen: Counter[Series] = Counter()
        self.taken: Counter[Series] = Counter()
        self.changing_bytes: Counter[str] = Counter()  # by name, the most that a step has changed


_budget = process_state.part(_Budget, per_run=True)


class Snapshots(Capture):
    """A state is the scalars, the arrays, and one pickle of the rest, which may share objects."""

    name = "snapshots"
    _is_tried = _is_taken = False

    def begin(self, env: Any, trace: Trace) -> bool:
        self._name, self._budget = trace.name, (budget := _budget())
        budget.seen[series := (trace.name, trace.is_evaluation)] += 1
        if budget.taken[series] and not budget.is_due():
            return False
        budget.taken[series] += 1
        trace.share = budget.taken[series] / budget.seen[series]
        budget.spend(budget.usual)
        began, self._paid = time.thread_time(), budget.usual
        self._survey(env, trace)
        self._spent = time.thread_time() - began
        return True

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        began = time.thread_time()
        kept = self._snapshot(env)
        self._spent += time.thread_time() - began
        if self._spent > self._paid:
            self._budget.spend(self._spent - self._paid + 0.001)
            self._paid = self._spent + 0.001
            if observation is not None and min(self._spent, self._budget.debt()) > MAX_SECONDS:
                sizes = {key: self._size(v, self._refer) for key, v in self._state(env).items()}
                settings.hint(
                    f"The videos of {self._name} may show only the start of an episode, as copying "
                    f"its state at each step takes too long. Its largest part is "
                    f"`{_label(max(sizes, key=sizes.__getitem__))}`. If that never changes, make "
                    "it a class attribute or a global."
                )
                return None
        return kept

    def last_state(self, env: Any, trace: Trace) -> Any:
        if not self._is_taken:
            self._survey(env, trace)
            self._paid = self._spent = 0.0
        return self._snapshot(env)[0]

    def seal(self, trace: Trace) -> bool:
        for number, (digest, size) in self._digests.items():
            if self._digest(self._held[number])[0] != digest:
                self._budget.changing_bytes[self._name] = size
                explain(
                    f"{self._name} changed {size:,} bytes of its state in mid-episode, which "
                    "record copies at each step only from the next episode on."
                )
                return False
        self._store(trace)
        return True

    def release(self) -> None:
        if self._is_taken:
            self._budget.spend(self._spent - self._paid)
            self._budget.usual = self._spent or self._budget.usual
            self._forget()

    def _forget(self) -> None:
        self._is_taken = False
        self._held: list[Any] = []
        self._numbers: dict[int, int] = {}  # of the held objects, by id
        self._digests: dict[int, tuple[int, int]] = {}  # with the size, by number
        self._classes: list[type] = []
        self._shared: dict[Key, tuple[Any, str]] = {}  # where to look each up
        self._left: list[Key] = []
        self._class_sizes: list[tuple[Any, int]] = []
        self._arrays: dict[Key, tuple[bytes, Any, Any]] = {}
        self._rest = b""

    def _survey(self, env: Any, trace: Trace) -> None:
        self._forget()
        self._is_taken, self._env_id = True, id(env)
        self._env_class: type = type(env)
        self._least = self._budget.changing_bytes[self._name] + 1
        for name in _STEADY:
            for owner in (env, *type(env).__mro__):
                value = vars(owner).get(name)
                if type(value).__module__.startswith(("gym.", "gymnasium.", "numpy.random")):
                    self._hold(value)
        self._hold_code(type(env))
        for value in list(vars(env).values()):
            if type(value) is ModuleType:
                self._share(places.globals_of(value))
            self._hold_if_large(value, pickling.LARGE_BYTES)
        trace.steps_per_second = self.api.steps_per_second(env)
        if not self._is_tried:  # so that what does not pickle is known at once
            self._snapshot(env)
            self._store(Trace(self._name))
            self._is_tried, self._arrays, self._rest = True, {}, b""

    def _state(self, env: Any) -> dict[Any, Any]:
        for cls, size in self._class_sizes:
            if len(vars(cls)) != size:
                self._class_sizes = [(each, len(vars(each))) for each in self._classes]
                self._share([(cls, name) for name in places.attributes_of(cls)])
        state: dict[Any, Any] = vars(env).copy()
        for key, (contents, name) in self._shared.items():
            if name in contents:
                state[key] = contents[name]
        return state

    def _snapshot(self, env: Any) -> tuple[Any, int]:
        """What has not changed is the very object of the state before, and takes no room."""
        scalars, arrays, held, rest, size = {}, {}, {}, {}, 0
        shared = len(self._shared)
        for key, value in (state := self._state(env)).items():
            if type(value) in _SCALARS:
                scalars[key] = value
            elif (number := self._refer(value)) is not None:
                held[key] = number
            elif type(value) is np.ndarray and value.dtype.kind in "biuf":
                array, before = (value.tobytes(), value.shape, value.dtype), self._arrays.get(key)
                arrays[key] = before if array == before else array
                size += 0 if arrays[key] is before else value.nbytes
            else:
                rest[key] = value
        pickled = self._dump(rest) if rest else b""
        if len(self._shared) > shared:  # it has met another class, with state of its own
            return self._snapshot(env)
        if pickled != self._rest:
            self._rest = pickled
            size += len(pickled)
        self._arrays = arrays
        return (scalars, arrays, held, self._rest), size + _ATTRIBUTE_BYTES * len(state)

    def _refer(self, value: Any) -> Any:
        number = self._numbers.get(id(value))
        if number is not None or (kind := type(value)) in _PLAIN:
            return number
        if id(value) == self._env_id:
            return "env"
        if isinstance(value, type):
            is_common = value.__module__.partition(".")[0] in ("builtins", "numpy")
            return None if is_common else self._hold_code(value)
        if kind is FunctionType and "<" not in value.__qualname__:  # else a step may have made it
            return self._hold_code(value) if modules.is_users(str(value.__module__)) else None
        is_figure = kind.__module__.startswith("matplotlib.")  # which only `render` changes
        return self._hold(value) if is_figure else None

    def _refer_to_large(self, value: Any) -> Any:
        """Only as an episode begins. What a step makes is copied, and counts against its room."""
        kind, size = type(value), 0
        if kind is np.ndarray and value.nbytes >= pickling.LARGE_BYTES:
            size = value.nbytes
        elif kind.__name__ == "Surface" and kind.__module__.startswith("pygame"):
            size = 4 * value.get_width() * value.get_height()
        return self._hold(value, is_checked=True) if size >= self._least else self._refer(value)

    def _hold(self, value: Any, is_checked: bool = False) -> int:
        if (number := self._numbers.get(id(value))) is not None:
            return number
        number = self._numbers[id(value)] = len(self._held)
        self._held.append(value)
        if is_checked:
            self._digests[number] = self._digest(value)
        return number

    def _hold_code(self, code: Any) -> int:
        """A class or a function, with the state that it can reach. cloudpickle is slow over it."""
        number, size = self._hold(code), len(vars(sys.modules.get(code.__module__, sys)))
        classes, names = places.search(code, self._env_class, size)
        for cls in (cls for cls in classes if cls not in self._classes):
            self._classes.append(cls)
            self._hold(cls)
            self._class_sizes.append((cls, len(vars(cls))))
            self._share([(cls, name) for name in places.attributes_of(cls)])
        self._share(names)
        return number

    def _share(self, names: list[tuple[places.Place, str]]) -> None:
        for place, name in names:
            contents = places.contents(place)
            # What does not pickle, such as a lock, is left as importing its module makes it.
            key = self._hold(place), name
            if self._hold_if_large(contents.get(name), _LARGE_SHARED_BYTES):
                self._shared[key] = contents, name
            else:
                self._left.append(key)

    def _hold_if_large(self, value: Any, least: int) -> bool:
        """Returns whether it pickles."""
        if type(value) in _SCALARS:
            return True
        size = self._size(value, self._refer_to_large)
        if size >= max(least, self._least):
            self._hold(value, is_checked=True)
        return size >= 0

    def _size(self, value: Any, refer: pickling.Refer) -> int:
        """What copying it at a step takes, or -1 if it does not pickle."""
        if refer(value) is not None:
            return 0
        if type(value) is np.ndarray:
            return value.nbytes
        with retried_later():
            return len(pickling.dump(value, refer))
        return -1

    def _digest(self, value: Any) -> tuple[int, int]:
        large: list[memoryview] = []
        parts: list[Any] = [pickling.dump(value, self._refer_to_code, large), *large]
        return hash(tuple(map(xxhash.xxh3_64_intdigest, parts))), sum(map(len, parts))

    def _refer_to_code(self, value: Any) -> Any:
        return self._refer(value) if isinstance(value, type) or id(value) == self._env_id else None

    def _dump(self, values: dict[Key, Any]) -> bytes:
        try:
            return pickling.dump(values, self._refer)
        except Exception as error:
            key = next((key for key, v in values.items() if self._size(v, self._refer) < 0), "")
            raise self._refusal(f"its attribute `{_label(key)}`", error) from error

    def _store(self, trace: Trace) -> None:
        mro = self._env_class.__mro__
        unused = {id(vars(c)[n]) for c in mro for n in places.NEVER_RUN_AGAIN if n in vars(c)}
        # The env comes last, with no attributes yet. Other held objects may refer to it.
        blank = pickling.Blank(self._env_class)
        swaps = {**dict.fromkeys(unused - {id(object.__init__)}), self._env_id: blank}
        try:
            held = pickling.store(trace, [*self._held, blank], swaps)
        except Exception as error:
            raise self._refusal("a global that its code uses", error) from error
        trace.setup = {
            "held": held,
            "classes": [self._numbers[id(cls)] for cls in self._classes],
            "shared": list(self._shared),
            "left": self._left,
        }
        modules.store(trace, self._env_class)

    def _refusal(self, part: str, error: Exception) -> Exception:
        if not is_ours(error):
            raise error
        return NoCapture(
            f"{self._name} has no videos, as {part} does not pickle ({error}). If only render() "
            "needs it, make it there. Else wrap the env in a recorder such as RecordVideo."
        )


def _label(key: Key) -> str:
    return key if isinstance(key, str) else key[1]
