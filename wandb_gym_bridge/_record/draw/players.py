"""The other half of each capture: from a trace, a function that draws each of its states."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..capture import pickling, places
from ..follow import apis
from ..observations import as_float
from ..trace import Differed, Draw, Look, Trace
from .pictures import Pictures

_GONE = object()


def play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    """Each function draws its state until the next one is asked for."""
    if trace.capture == "poses":
        from . import scene

        return scene.play(trace, look, warnings)
    return _replay(trace) if trace.capture == "actions" else _restore(trace)


def _replay(trace: Trace) -> Iterator[Draw]:
    api, maker = apis.named(trace.api), pickling.fetch(trace, trace.setup["maker"])
    parameters = inspect.signature(maker).parameters.values()
    takes_mode = any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)
    env = maker(render_mode=api.render_modes(maker.func)[0]) if takes_mode else maker()
    draw = Pictures(api, env := env.unwrapped)
    # A restored emulator has the right state, but draws it only at its next step.
    is_same = api.checksum(api.restart(env, trace.setup["start"])) == trace.states[0][1]
    if not (is_same or trace.rewards):
        raise Differed("at its reset")
    yield draw if is_same else lambda: None
    for number, (action, check) in enumerate(trace.states[1:], 1):
        step = api.repeat(env, action)
        found = step and (as_float(step[1]), api.checksum(step[0]))
        if found != (trace.rewards[number - 1], check):
            raise Differed(f"at step {number}")
        yield draw


def _restore(trace: Trace) -> Iterator[Draw]:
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
