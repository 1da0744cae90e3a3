"""A number that changes with a value, and is the same in every process. It reads a bounded part."""

import itertools
from collections import deque
from collections.abc import Container
from enum import Enum
from typing import Any

import numpy as np

from ..traces.observations import checksum

_MAX_OBJECTS = 256
_MAX_ARRAY_BYTES = 1 << 16
_ARRAY_SAMPLES = 509
_NUMBERS = (int, float, np.number, np.bool_)
_SEQUENCES = (list, tuple, deque)


def summary(value: Any, attributes: Container[str]) -> int:
    """Of objects, it reads only those attributes. It runs none of the value's code."""
    own, parts = _split(value, attributes)
    if parts == ():
        return own
    found = [own]
    pending = deque(itertools.islice(parts, _MAX_OBJECTS))
    while pending and len(found) < _MAX_OBJECTS:
        own, parts = _split(pending.popleft(), attributes)
        found.append(own)
        pending.extend(itertools.islice(parts, max(0, _MAX_OBJECTS - len(found) - len(pending))))
    return hash(tuple(found))  # of ints, so not salted


def _split(value: Any, attributes: Container[str]) -> tuple[int, Any]:
    """A number for the value itself, and the values in it."""
    kind = type(value)
    if kind is str:
        return checksum(value[:_MAX_ARRAY_BYTES]), ()
    if issubclass(kind, Enum):
        return checksum(value._name_), ()
    if issubclass(kind, _NUMBERS):
        return checksum(value), ()
    if kind is np.ndarray and not value.dtype.hasobject:
        if value.nbytes > _MAX_ARRAY_BYTES:
            value = value.flat[:: value.size // _ARRAY_SAMPLES | 1]
        return checksum(value), ()
    if issubclass(kind, dict):
        return dict.__len__(value), itertools.chain.from_iterable(dict.items(value))
    for base in _SEQUENCES:
        if issubclass(kind, base):
            return base.__len__(value), base.__iter__(value)
    if kind in (set, frozenset):  # whose order differs between processes
        members = value if len(value) <= _MAX_OBJECTS else ()
        return len(value) + sum(summary(each, ()) for each in members), ()
    if kind.__name__ in ("Rect", "Vector2") and kind.__module__.startswith("pygame"):
        return 0, tuple(value)
    if kind.__dictoffset__ and not issubclass(kind, type):
        own = object.__getattribute__(value, "__dict__")
        return 0, [own[name] for name in sorted(name for name in own if name in attributes)]
    return 0, ()
