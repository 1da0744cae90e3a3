"""Replays actions in a second env, which is checked at each step."""

import inspect
from collections.abc import Iterator

from .. import apis
from ..capture import pickling
from ..observations import as_float
from ..trace import Differed, Draw, Trace
from .pictures import Pictures


def play(trace: Trace) -> Iterator[Draw]:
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
