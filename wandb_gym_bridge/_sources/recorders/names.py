"""Which attributes a recorder's class uses, before any instance has them."""

import inspect
from collections.abc import Iterable, Iterator
from types import CodeType


def names_used(classes: Iterable[type]) -> set[str]:
    """Those that the classes' own methods and properties set or read."""
    names: set[str] = set()
    for cls in classes:
        for member in vars(cls).values():
            function = getattr(member, "fget", member)
            if inspect.isfunction(function):
                function = inspect.unwrap(function)
            if inspect.isfunction(function):
                names.update(_names_in(function.__code__))
    return names


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for nested in filter(inspect.iscode, code.co_consts):
        yield from _names_in(nested)
