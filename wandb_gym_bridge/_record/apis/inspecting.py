"""Reads an env and its classes without running any of their code, not even a property."""

import types
from typing import Any


def field(owner: Any, name: str, default: Any = None) -> Any:
    """A value that the object or its class holds. `default` stands for one that code would give."""
    kind = type(owner)
    if kind.__dictoffset__ and name in (own := owner.__dict__):
        return own[name]
    for base in kind.__mro__:
        if name in vars(base):
            value = vars(base)[name]
            if type(value) is types.MemberDescriptorType:  # a slot
                return getattr(owner, name, default)
            return default if hasattr(type(value), "__get__") else value
    return default


def path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def inherits(cls: type, *paths: str) -> bool:
    return any(path_of(base) in paths for base in cls.__mro__)
