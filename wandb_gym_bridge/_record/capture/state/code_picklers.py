"""Pickles code. The script's classes and functions go by value, with what they refer to."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import modules, pickling
from . import bytecode, large, places
from .picklers import COPY_SECONDS, NUMBERS, Reference, SafePickler
from .sources import Needs

if TYPE_CHECKING:
    from .large_values import Known
    from .survey import Survey

_MAX_LOG_BYTES = 100_000


class _NotingPickler(SafePickler):
    """It notes what its pickle takes from outside."""

    def __init__(self, survey: Survey, known: Known | None, seconds: float, needs: Needs) -> None:
        super().__init__(survey, known, seconds)
        self.needs = needs
        self._annotations: set[int] = set()  # by id. They would bring in classes that are not used

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self._annotations:
            return "empty", {}
        if type(value) is str and "'" in value:  # as a dataclass's docstring, with its defaults
            masked = self.survey.credentials.mask_in(value)
            if masked != value:
                return "text", masked
        return super().persistent_id(value)

    def refer(self, value: Any) -> Reference | None:
        kind = type(value)
        if kind is CodeType:
            self.needs.has_bytecode = True
            self.needs.names.update(value.co_names)
            for name, text in bytecode.named_strings(value):
                self.survey.credentials.note_all({name: text}, self.survey.drawn)
        elif kind is ModuleType:
            self.needs.modules.add(modules.module_of(value))
        elif (kind is FunctionType or issubclass(kind, type)) and modules.is_importable(value):
            self.needs.modules.add(value.__module__)
            self.needs.names.add(value.__qualname__.partition(".")[0])
        elif kind is FunctionType and self.reach.ownership.is_own(value):
            # Its code's constants are pickled before its globals are.
            self.survey.note_globals(value.__globals__)
            self.survey.credentials.note_all(places.contents("defaults", value), self.survey.drawn)
            self._annotations.add(id(value.__annotations__))
        elif issubclass(kind, type) and "__annotations__" in vars(value):
            self._annotations.add(id(vars(value)["__annotations__"]))
        return super().refer(value)


class CodePickler(_NotingPickler):
    """For the code in `render`'s reach, without other code or the data that states hold."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey, None, math.inf, Needs(has_bytecode=survey.has_lambdas))
        reach = survey.reach
        self.needs.names |= {name for place in reach.places for name in place.names}
        for cls in reach.env_class.__mro__:
            for name, member in vars(cls).items():
                if type(member) is FunctionType and not reach.includes(member):
                    self.needs.idle_methods.add((cls.__module__, f"{cls.__qualname__}.{name}"))
        values = survey.shared_values().items()
        self._in_states = {
            id(value)
            for (number, _name), value in values
            if reach.places[number].kind != "class" and not _may_be_a_constant(value)
        }

    def persistent_id(self, value: Any) -> Any:
        return ("omitted",) if id(value) in self._in_states else super().persistent_id(value)

    def refer(self, value: Any) -> Reference | None:
        is_function = type(value) is FunctionType
        if is_function and pickling.is_our_patch(value):
            return None
        is_code = is_function or issubclass(type(value), type)
        goes_by_value = is_code and not modules.is_importable(value)
        if goes_by_value and self.reach.ownership.is_own(value) and not self.reach.includes(value):
            return ("omitted",) if is_function else ("unused class", value.__name__)
        return super().refer(value)

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        is_class = issubclass(type(value), type) and self.reach.ownership.is_wholly_own(value)
        if is_class and reduced is not NotImplemented and self.reach.ownership.is_own(value):
            members, _slots = reduced[2]  # cloudpickle's own copy
            for name in places.attributes_of(value):
                if type(members.get(name)) not in NUMBERS:
                    del members[name]
        return reduced


class MakerPickler(_NotingPickler):
    """For what makes a second env, which needs all of its code."""

    def __init__(self, survey: Survey, needs: Needs, *, empties_logs: bool) -> None:
        """A global log, such as a replay buffer, can start empty. The replay is checked."""
        super().__init__(survey, survey.large_in_makers, COPY_SECONDS, needs)
        self.finds_large = True
        self._empties_logs = empties_logs

    def refer_to_large(self, value: Any) -> Reference | None:
        if self._empties_logs and _is_a_log(value):
            return "empty", large.emptied(value)
        is_buffer = type(value) is np.ndarray and value.nbytes >= _MAX_LOG_BYTES
        if self._empties_logs and is_buffer and self.survey.large_in_makers.is_changing(value):
            return "zeros", value.shape, value.dtype
        return super().refer_to_large(value)

    def maker_of_more(self) -> Callable[[], SafePickler]:
        survey = self.survey
        needs = self.needs
        return lambda: MakerPickler(survey, needs, empties_logs=False)


def _may_be_a_constant(value: Any) -> bool:
    """Code may hold that very object as a literal."""
    is_small = type(value) in (str, bytes, tuple, frozenset) and not large.is_large(value)
    return type(value) in NUMBERS or is_small


def _is_a_log(value: Any) -> bool:
    if type(value) not in large.LOGS or large.size_of(value) < _MAX_LOG_BYTES:
        return False
    first = next(iter(value))
    return type(first) not in NUMBERS and type(first) is not str
