"""Finds where an env can keep state beside its attributes: in its classes, and in globals."""

import functools
import inspect
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..follow import apis
from .modules import is_users

NEVER_RUN_AGAIN = ("__init__", "reset", "step", "close")  # of the env itself
_BOOKKEEPING = ("_abc_impl", "_is_protocol")

Place = Any  # a class, a module, or a function, which stands for its globals


def contents(place: Place) -> Any:
    return place.__globals__ if isinstance(place, FunctionType) else vars(place)


def is_data(value: Any) -> bool:
    is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType)
    return not (is_code or hasattr(type(value), "__get__"))


def attributes_of(cls: type) -> list[str]:
    """Its data, and any method that the script has put in."""
    return [
        name
        for name, value in list(vars(cls).items())
        if not name.startswith("__") and name not in _BOOKKEEPING and not issubclass(cls, Enum)
        if is_data(value) or getattr(value, "__module__", None) == "__main__" != cls.__module__
    ]


@functools.lru_cache(maxsize=256)
def search(cls: type, env_class: type, _globals: int) -> tuple[list[type], list[tuple[Place, str]]]:
    """The classes and the globals that the code of `cls` can reach, among the env's own code.

    `_globals` is the size of its module, so that a global which is first set later is found.
    """
    libraries = {base.__module__.partition(".")[0] for base in _env_classes(env_class)}
    classes: list[type] = []
    names: dict[tuple[int, str], tuple[Place, str]] = {}
    pending: list[Any] = [cls]
    seen: set[int] = set()

    def is_own(value: Any) -> bool:
        module = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
        is_base = isinstance(value, type) and apis.path_of(value) in apis.BASES
        return not is_base and (module.partition(".")[0] in libraries or is_users(module))

    def look_up(place: Place, wanted: set[str]) -> None:
        for name in sorted(wanted & contents(place).keys()):
            value = contents(place)[name]
            if is_data(value) and not name.startswith("__"):
                names.setdefault((id(contents(place)), name), (place, name))
            elif type(value) is ModuleType and is_own(value) and place is not value:
                if not isinstance(place, ModuleType):
                    look_up(value, wanted)
            else:
                pending.append(value)

    while pending:
        value = pending.pop()
        if id(value) in seen or not isinstance(value, type | FunctionType) or not is_own(value):
            continue
        seen.add(id(value))
        if isinstance(value, type):
            classes.append(value)
            skipped = NEVER_RUN_AGAIN if value in env_class.__mro__ else ()
            members = [each for name, each in vars(value).items() if name not in skipped]
            pending += [*value.__bases__, *map(_function_of, members)]
        else:
            look_up(value, set(_names_in(value.__code__)))
            pending.append(getattr(value, "__wrapped__", None))
    return classes, list(names.values())


def _env_classes(env_class: type) -> list[type]:
    """Without the bases that its library and Python give it."""
    known = (base for base in env_class.__mro__ if apis.path_of(base) in apis.BASES)
    bases = {each for base in known for each in base.__mro__}
    helpers = ("builtins", "abc", "typing", "gymnasium.utils", "gym.utils")
    return [c for c in env_class.__mro__ if c not in bases and not c.__module__.startswith(helpers)]


def _function_of(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
