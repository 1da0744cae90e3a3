"""Gives a copy of the env each of its snapshots, and has it draw."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import apis
from ..capture import pickling, places
from ..trace import Draw, Trace
from .pictures import Pictures

_GONE = object()


def play(trace: Trace) -> Iterator[Draw]:
    held = pickling.fetch(trace, trace.setup["held"])
    env = held[-1]
    pictures = Pictures(apis.named(trace.api), env)
    # Class attributes that importing has made, and that the episode may have been without.
    made = [(n, name) for n in trace.setup["classes"] for name in places.attributes_of(held[n])]
    keys = {*made, *trace.setup["shared"]} - {*trace.setup["left"]}
    before: dict[Any, Any] = dict.fromkeys(keys, _GONE)

    def resolve(reference: Any) -> Any:
        return env if reference == "env" else held[reference]

    def assign(key: Any, value: Any) -> None:
        place, name = (env, key) if isinstance(key, str) else (held[key[0]], key[1])
        with contextlib.suppress(AttributeError, TypeError):  # as an enum's members refuse
            if isinstance(place, type):
                delattr(place, name) if value is _GONE else setattr(place, name, value)
            elif value is _GONE:
                places.contents(place).pop(name, None)
            else:
                places.contents(place)[name] = value

    def draw(scalars: Any, arrays: Any, references: Any, rest: bytes) -> Any:
        """Only what the episode changed is set, so what `render` itself keeps, stays."""
        nonlocal before
        values = {key: resolve(each) for key, each in references.items()} | scalars
        marks: dict[Any, Any] = {key: (id(value),) for key, value in values.items()}
        marks |= {key: (type(value), value) for key, value in scalars.items()} | arrays
        for key, (content, shape, dtype) in arrays.items():
            values[key] = np.frombuffer(content, dtype).reshape(shape).copy()
        for key, value in (pickling.load(rest, resolve) if rest else {}).items():
            values[key], marks[key] = value, rest
        for key in before.keys() | marks.keys():
            if key not in marks or marks[key] != before.get(key):
                assign(key, values.get(key, _GONE))
        before = marks
        return pictures()

    return (functools.partial(draw, *state) for state in trace.states)
