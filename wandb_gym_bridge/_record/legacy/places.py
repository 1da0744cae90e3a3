"""Where an env can keep state beside its attributes, and how another process finds that place."""

import contextlib
import functools
from collections.abc import Mapping
from enum import Enum
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any, Literal

# The attributes of a class or a module, or a function's globals, closure or default arguments.
Kind = Literal["class", "module", "globals", "cells", "defaults"]
# From one object to the next: through a place of that kind, or by an ordinary attribute.
Step = tuple[Kind | Literal["attribute"], str]
Key = str | tuple[int, str]  # an attribute of the env, or a place's number and a name there

GONE = object()
_BOOKKEEPING = ("_abc_impl", "_is_protocol")


def label(key: Key) -> str:
    return key if isinstance(key, str) else key[1]


def follow(root: Any, steps: tuple[Step, ...]) -> Any:
    for kind, name in steps:
        root = getattr(root, name) if kind == "attribute" else contents(kind, root)[name]
    return root


def contents(kind: Kind, owner: Any) -> Mapping[str, Any]:
    if kind == "globals":
        return owner.__globals__  # type: ignore[no-any-return]
    if kind == "defaults":
        return {**_positional_defaults(owner), **(owner.__kwdefaults__ or {})}
    if kind != "cells":
        return vars(owner)  # type: ignore[no-any-return]
    found = {}
    for name, cell in _cells(owner).items():
        with contextlib.suppress(ValueError):  # it is empty
            found[name] = cell.cell_contents
    return found


def assign(kind: Kind, owner: Any, name: str, value: Any) -> None:
    """`GONE` deletes it."""
    if kind == "class":
        with contextlib.suppress(AttributeError, TypeError):  # it has none, or is read-only
            if value is GONE:
                delattr(owner, name)
            else:
                setattr(owner, name, value)
    elif kind == "cells":
        cell = _cells(owner)[name]
        cell.cell_contents = value
        if value is GONE:
            del cell.cell_contents
    elif kind == "defaults" and name in _positional_defaults(owner):
        owner.__defaults__ = tuple({**_positional_defaults(owner), name: value}.values())
    elif kind == "defaults":
        owner.__kwdefaults__[name] = value
    else:
        namespace = owner.__globals__ if kind == "globals" else vars(owner)
        namespace[name] = value
        if value is GONE:
            del namespace[name]


def is_data(value: Any) -> bool:
    """It looks only at the value's class, so it runs none of the value's code."""
    kind = type(value)
    if issubclass(kind, (MethodType, functools.partial)):
        return True
    is_code = issubclass(kind, (type, ModuleType, BuiltinFunctionType))
    return not is_code and not any("__get__" in vars(base) for base in kind.__mro__)


def attributes_of(cls: type) -> list[str]:
    """Its data."""
    if issubclass(cls, Enum):
        return []
    return [name for name, value in list(vars(cls).items()) if is_plain(name) and is_data(value)]


def is_plain(name: str) -> bool:
    """Whether it is not one of Python's own."""
    return not name.startswith("__") and name not in _BOOKKEEPING


def _cells(function: Any) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _positional_defaults(function: Any) -> dict[str, Any]:
    values = function.__defaults__ or ()
    count = function.__code__.co_argcount
    names = function.__code__.co_varnames[count - len(values) : count]
    return dict(zip(names, values, strict=False))
