"""All that the bridge knows of this process, so that a fork or an uninstall replaces it whole."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_instances: dict[object, Any] = {}
PER_RUN: list[object] = []  # the parts to forget when the last live run ends


def part(make: Callable[[], T], *, per_run: bool = False) -> Callable[[], T]:
    """A function that gives this process's one instance, made when it is first asked for."""

    def get() -> T:
        instance: T = _instances[get] if get in _instances else _instances.setdefault(get, make())
        return instance

    if per_run:
        PER_RUN.append(get)
    return get


def renew(*kept: Callable[[], object]) -> dict[object, Any]:
    """Start afresh, with only the parts given. Returns the old state."""
    global _instances
    old = _instances
    _instances = {each: each() for each in kept}
    return old


def forget(*parts: object) -> None:
    for each in parts:
        _instances.pop(each, None)
