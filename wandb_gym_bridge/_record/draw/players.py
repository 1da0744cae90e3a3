"""The other half of each capture: from a trace, a function that draws each of its states."""

from collections.abc import Callable, Iterator

from ..traces.trace import Draw, Trace
from . import actions, frames
from .request import Look

Play = Callable[[Trace, Look, list[str]], Iterator[Draw]]


def play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    """Each function draws its state until the next one is asked for."""
    if trace.capture == "poses":
        from . import poses

        return poses.play(trace, look, warnings)
    return frames.play(trace) if trace.capture == "frames" else actions.play(trace)
