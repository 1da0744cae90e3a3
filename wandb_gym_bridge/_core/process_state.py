"""All that the bridge knows of this process, so that a fork or an uninstall replaces it whole."""

from typing import Any, TypeVar

T = TypeVar("T")

_parts: dict[type, Any] = {}


class PerRun:
    """A part that is forgotten when the last live run ends, so the next run starts afresh."""


def of(kind: type[T]) -> T:
    """This process's one instance of `kind`, made when it is first asked for."""
    part: T = _parts[kind] if kind in _parts else _parts.setdefault(kind, kind())
    return part


def renew(*kept: object) -> dict[type, Any]:
    """Start afresh, with only the parts given. Returns the old state."""
    global _parts
    old, _parts = _parts, {type(part): part for part in kept}
    return old


def forget(kind: type) -> None:
    """Drop the instance of `kind`, and those of its subclasses."""
    for each in list(_parts):
        if issubclass(each, kind):
            _parts.pop(each, None)
