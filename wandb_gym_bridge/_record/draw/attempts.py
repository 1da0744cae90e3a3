"""Renders a trace, or says why it cannot be."""

import traceback
from pathlib import Path

from ..filming.renderer import NoPicture
from ..traces import versions
from ..traces.trace import USE_A_RECORDER, Differed, Trace, Undrawable
from . import opengl, players
from .players import Play
from .request import Look, Rendered
from .video import render_trace


def attempt(trace: Trace, video: Path, look: Look, play: Play = players.play) -> Rendered:
    if trace.capture == "poses" and (problem := opengl.set_up()):
        return Rendered(warning=f"Could not render {trace.name}. {problem}", topic="OpenGL")
    is_cut_off = trace.capture == "actions" and len(trace.rewards) < trace.steps
    if trace.ending == "failure" and is_cut_off:
        warning = (
            f"{trace.name} met {trace.cause} after {trace.steps} steps, but only its first "
            f"{len(trace.rewards)} were kept, so there is no video of that. Give it a TimeLimit."
        )
        return Rendered(warning=warning, topic="full")
    try:
        return render_trace(trace, video, look, play)
    except Exception as error:
        return Rendered(warning=_explain(trace, error), topic=type(error).__name__)


def _explain(trace: Trace, error: Exception) -> str:
    name = trace.name
    if isinstance(error, Undrawable):
        return str(error)
    mismatch = versions.mismatch(trace)
    if isinstance(error, Differed):
        cure = mismatch or (
            "The script or a wrapper changes the env's state, physics or generator, or the env "
            f"depends on its earlier episodes or on more than its np_random. {USE_A_RECORDER}"
        )
        return f"A replay of {name} differed from the real episode {error}, so has no video. {cure}"
    if isinstance(error, NoPicture):
        return f"Could not render {name}, as its render() {error}. {mismatch}".strip()
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Could not render {name} in a second process ({type(error).__name__}: "
        f"{str(error)[:300]}, at {place.filename}:{place.lineno}). {mismatch or USE_A_RECORDER}"
    )
