"""Loads the pickles that were kept. They refer to some objects by a persistent id."""

import io
import pickle
from collections.abc import Callable, Iterable
from types import MemberDescriptorType
from typing import Any

from ..traces.trace import Trace

Resolve = Callable[[Any], Any]  # gives the object that a reference stands for

_SET_ATTRIBUTES = "set attributes"


def load(data: bytes | bytearray, resolve: Resolve, buffers: Iterable[bytearray] = ()) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return _set_attributes if reference == _SET_ATTRIBUTES else resolve(reference)

    return Unpickler(io.BytesIO(data), buffers=buffers).load()


def fetch(trace: Trace, stored: tuple[list[str], list[list[str]]]) -> Any:
    """Format 1 kept a value as the pieces of its pickle, and those of each large array."""
    pickled, buffers = stored
    return load(trace.load(pickled), lambda _: None, map(trace.load, buffers))


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    kind: Any = type(value)
    slots = _slots_of(kind)
    for name, attribute in attributes.items():
        if name in slots:
            slots[name].__set__(value, attribute)
        else:
            object.__getattribute__(value, "__dict__")[name] = attribute


def _slots_of(kind: type) -> dict[str, Any]:
    slots = {}
    for base in reversed(kind.__mro__):
        if "__slots__" in vars(base):
            members = vars(base).items()
            slots.update({n: each for n, each in members if type(each) is MemberDescriptorType})
    return slots
