"""Decides what a state's pickle holds, and what it only refers to.

`draw/references.py` resolves those references.
"""

from __future__ import annotations

import abc
import functools
import math
import os
import time
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import modules, pickling
from . import arrays, large, scenery
from .large import CONTAINERS, LARGE_BYTES, MAX_COPY_BYTES, MIN_ITEMS, Copy, TooCostly
from .large_values import Known, identity

if TYPE_CHECKING:
    from .survey import Survey

Reference = tuple[Any, ...]  # its first item says what kind it is

OMITTED = object()  # in place of a value that `render` does not read
NUMBERS = frozenset({int, float, bool, type(None), np.int64, np.float64, np.float32, np.bool_})
COPY_SECONDS = 0.04  # for one pickle. A step takes two
_OBJECTS_BETWEEN_LOOKS = 256  # at the clock
_MAX_SEARCHED_ITEMS = 500  # of a dict, for credentials
_INNER_CONTAINER_BYTES = 1 << 20  # from which one inside a large one is kept apart
_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_SPECIAL = {*_HOOKS, "__setstate__", "__getattr__", "__getattribute__", "__slots__", "__del__"}
_SPACES = ("gym.spaces.", "gymnasium.spaces.")


class SafePickler(pickling.Pickler):
    """It masks credentials, runs none of the user's code, and has a deadline.

    It refers to the large values that are `known`, and with `finds_large` to new ones too.
    """

    def __init__(self, survey: Survey, known: Known | None, seconds: float) -> None:
        super().__init__()
        self.survey = survey
        self.reach = survey.reach
        self.copy = Copy()
        self.finds_large = False
        self.least_container = LARGE_BYTES
        self.passed_hooks: set[type] = set()  # the classes whose own way to pickle was not used
        self._known = known
        self._masks = survey.credentials.masks
        self._root: Any = None
        self._count = 0
        self._seconds = seconds
        self._began: float | None = None  # most pickles are over before the clock is first read

    def dumps(self, value: Any) -> bytes:
        self._root = value
        self.copy.data = super().dumps(value)
        return self.copy.data

    def persistent_id(self, value: Any) -> Any:
        self._count += 1
        if not self._count % _OBJECTS_BETWEEN_LOOKS:
            self.check_cost()
        kind = type(value)
        if kind in NUMBERS or kind is BuiltinFunctionType:
            return None
        if kind is tuple and len(value) < MIN_ITEMS:
            return None
        if kind is str and len(value) < LARGE_BYTES:
            if value in self._masks:
                return "text", self._masks[value]
            is_path = value.startswith(os.sep) or value[1:3] == ":\\"
            return ("path", value.encode(errors="surrogatepass")) if is_path else None
        if kind is dict and len(value) <= _MAX_SEARCHED_ITEMS:
            self.survey.credentials.note_all(value, self.survey.drawn)
        if kind is np.ndarray and value.nbytes < LARGE_BYTES // 16:  # also if it holds objects
            return None
        if kind in CONTAINERS or kind is np.ndarray or kind is np.memmap:
            is_large = value is not self._root and large.is_large(value)
            return self.refer_to_large(value) if is_large else None
        if value is OMITTED:
            return ("omitted",)
        return super().persistent_id(value) or self.refer(value)

    def refer(self, value: Any) -> Reference | None:
        """For what is no number, text, array or container."""
        if pickling.is_surface(type(value)) and value is not scenery.window():
            return self.refer_to_large(value) if large.is_large(value) else None
        if issubclass(type(value), np.ndarray):
            self.check_cost(large.size_of(value))
        return None

    def refer_to_large(self, value: Any) -> Reference | None:
        is_container = type(value) in CONTAINERS
        if issubclass(type(value), np.ndarray) and (mapped := arrays.in_file(value)):
            file, layout = mapped
            return "mapped", os.fsencode(file.path), file.size, file.modified_ns, tuple(layout)
        found = self._known.values.get(identity(value)) if self._known else None
        if found is None and self._known and self.finds_large:
            is_too_small = is_container and large.size_of(value) < self.least_container
            may_be_resized = self.survey.resizes_arrays and _is_resizable(value)
            if not (is_too_small or may_be_resized or self._known.is_changing(value)):
                found = self._known.add(value, functools.partial(_dump_part, self.maker_of_more()))
        if found is None:
            self.check_cost(len(value) if is_container else large.size_of(value))
            return None
        self.copy.large.append(found)
        return "large", found.number

    def check_cost(self, more_bytes: int = 0) -> None:
        """The search for code has to be done only once, so its time does not count."""
        now = time.thread_time() - self.reach.seconds
        self._began = now if self._began is None else self._began
        is_too_large = self.file.tell() + more_bytes > MAX_COPY_BYTES
        if now - self._began > self._seconds or (is_too_large and self._seconds < math.inf):
            raise TooCostly

    def reduce_instance(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in self.survey.hooked or not self.reach.ownership.is_plain(kind):
            return super().reduce_instance(value)
        self.copy.instances.add(id(value))
        if _has_hooks(kind):
            self.passed_hooks.add(kind)
        if issubclass(kind, dict) and dict.__len__(value) <= _MAX_SEARCHED_ITEMS:
            self.survey.credentials.note_all(dict(dict.items(value)), self.survey.drawn)
        return pickling.by_attributes(value, self.attributes_of(value))

    def attributes_of(self, value: Any) -> dict[str, Any]:
        return pickling.attributes_of(value)

    def maker_of_more(self) -> Callable[[], SafePickler]:
        """What makes another like it, for each part of a large value."""
        raise NotImplementedError


class Held:
    """The objects that an episode keeps only once, as it ends: spaces, and matplotlib's."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.figures = scenery.Figures()
        self.window: scenery.Window | None = None
        self._numbers: dict[int, int] = {}  # by id

    def refer(self, value: Any) -> Reference:
        if value is scenery.window():
            self.window = self.window or scenery.Window(value)
            return ("window",)
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
            if type(value).__module__.startswith("matplotlib."):
                self.figures.watch(value)
        return "held", self._numbers[id(value)]

    def look(self) -> None:
        self.figures.look()
        if self.window:
            self.window.look()


class StatePickler(SafePickler):
    """It refers to code, and leaves out the attributes that `render` does not read."""

    def __init__(self, survey: Survey, env_id: int, held: Held | None) -> None:
        """Without `held`, it pickles those objects themselves."""
        if held is None:
            super().__init__(survey, None, math.inf)
        else:
            super().__init__(survey, survey.large, COPY_SECONDS)
        self._env_id = env_id
        self._held = held
        self._ordinary: dict[type, bool] = {}
        self._code: dict[int, Reference] = {}  # by id

    def refer(self, value: Any) -> Reference | None:
        kind = type(value)
        if id(value) == self._env_id:
            self.reach.note_env_reference()
            return ("env",)
        if id(value) in self._code or self._ordinary.get(kind):
            return self._code.get(id(value))
        if kind is FunctionType and "<" in value.__qualname__:  # a step may have made it
            if self.reach.ownership.is_own(value):
                self.reach.add_names(value.__code__)
            self.survey.has_lambdas |= not modules.is_importable(value)
            return None
        if kind is FunctionType or kind is ModuleType or issubclass(kind, type):
            is_common = modules.module_of(value).partition(".")[0] in ("builtins", "numpy")
            if not is_common:
                self._code[id(value)] = "code", self.reach.add(value)
            return self._code.get(id(value))
        if self._held and _is_held(value):
            self.copy.has_held = True
            return self._held.refer(value)
        return super().refer(value)

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if self._is_ordinary(kind):  # a short way, as a grid may hold thousands of them
            self.copy.instances.add(id(value))
            is_open = hasattr(kind, "__dataclass_fields__")
            return object.__new__, (kind,), self._without_unread(vars(value).copy(), is_open)
        return super().reducer_override(value)

    def attributes_of(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        self.reach.add(kind)  # first, as its methods name attributes
        is_open = hasattr(kind, "__dataclass_fields__") or issubclass(kind, dict)
        return self._without_unread(pickling.attributes_of(value), is_open)

    def _is_ordinary(self, kind: Any) -> bool:
        if kind not in self._ordinary:
            self._ordinary[kind] = self.reach.ownership.is_plain(kind) and _has_only_a_dict(kind)
            if self._ordinary[kind]:
                self.reach.add(kind)
        return self._ordinary[kind]

    def _without_unread(self, attributes: dict[str, Any], is_open: bool) -> dict[str, Any]:
        for name in attributes.keys() - self.reach.attributes:
            if not self.survey.keeps(name, attributes[name], is_open):
                attributes[name] = OMITTED
        return attributes

    def maker_of_more(self) -> Callable[[], SafePickler]:
        survey = self.survey
        env_id = self._env_id
        return lambda: StatePickler(survey, env_id, Held())


def _is_resizable(value: Any) -> bool:
    return type(value) is np.ndarray and value.base is None and value.nbytes <= MAX_COPY_BYTES


def _dump_part(make: Callable[[], SafePickler], part: Any) -> Copy:
    pickler = make()
    pickler.finds_large = True
    pickler.least_container = _INNER_CONTAINER_BYTES
    pickler.dumps(part)
    return pickler.copy


def _is_held(value: Any) -> bool:
    """A space's generator changes as the script samples it, and a figure is slow to pickle."""
    module = str(type(value).__module__)
    if module.startswith("pygame"):
        return value is scenery.window()
    return module.startswith(("matplotlib.", *_SPACES))


@functools.lru_cache(maxsize=512)
def _has_only_a_dict(kind: type) -> bool:
    """Whether its instances are just their `__dict__`, with no say in how they are pickled."""
    bases = [base for base in kind.__mro__ if base not in (object, abc.ABC)]
    members = {name for base in bases for name in vars(base)}
    return bool(kind.__dictoffset__) and not members & _SPECIAL


@functools.lru_cache(maxsize=512)
def _has_hooks(kind: type) -> bool:
    return any(name in vars(base) for base in kind.__mro__[:-1] for name in _HOOKS)
