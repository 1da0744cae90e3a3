"""Finds where an env can keep state beside its attributes: in its classes, and in globals."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .. import apis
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


def globals_of(module: ModuleType) -> list[tuple[Place, str]]:
    found = list(vars(module).items()) if is_users(module.__name__) else []
    return [(module, name) for name, value in found if is_data(value) and name[:2] != "__"]


@functools.lru_cache(maxsize=256)
def search(code: Any, env_class: type, _globals: int) -> tuple[list[type], list[tuple[Place, str]]]:
    """The classes and the globals that a class or a function can reach, among the env's own code.

    `_globals` is the size of its module, so that a global which is first set later is found.
    """
    libraries = {base.__module__.partition(".")[0] for base in _env_classes(env_class)}
    classes: list[type] = []
    names: dict[tuple[int, str], tuple[Place, str]] = {}
    pending: list[Any] = [code]
    seen: set[int] = set()

    def is_own(value: Any) -> bool:
        module = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
        is_base = isinstance(value, type) and apis.path_of(value) in apis.BASES
        return not is_base and (module.partition(".")[0] in libraries or is_users(module))

    def look_up(function: FunctionType) -> None:
        """In its globals, and in each module that it names, by an alias or by its last name."""
        wanted = {name.rpartition(".")[2] for name in _names_in(function.__code__)}
        aliased = {id(function.__globals__.get(name)) for name in wanted}
        named = [m for m in modules if id(m) in aliased or m.__name__.rpartition(".")[2] in wanted]
        for place in [function, *named]:
            for name in sorted(wanted & contents(place).keys()):
                if is_data(value := contents(place)[name]) and not name.startswith("__"):
                    names.setdefault((id(contents(place)), name), (place, name))
                else:
                    pending.append(_function_of(value))

    if not is_own(code):
        return [], []
    modules = [m for m in sys.modules.copy().values() if type(m) is ModuleType and is_own(m)]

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
            look_up(value)
            with contextlib.suppress(ValueError):  # a cell is empty
                pending += [cell.cell_contents for cell in value.__closure__ or ()]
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
    if hasattr(type(member), "cache_info"):
        return member.__wrapped__
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
