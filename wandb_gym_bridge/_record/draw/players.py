"""The other half of each capture: from a trace, a function that draws each of its states."""

from collections.abc import Iterator

from ..traces.trace import Draw, Trace
from . import actions, own_actions, snapshots
from .request import Look


def play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    """Each function draws its state until the next one is asked for."""
    if trace.capture == "poses":
        from . import poses

        return poses.play(trace, look, warnings)
    if trace.capture == "snapshots":
        return snapshots.play(trace)
    is_own = isinstance(trace.setup.stored_maker, dict)  # format 1's is a tuple
    return own_actions.play(trace) if is_own else actions.play(trace)
