"""The render process's program: render one job, and write what came of it as JSON."""

from __future__ import annotations

import json
import os
import pickle
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from ..choose.render_process import RenderJob
from ..trace import USE_A_RECORDER, Differed, Trace
from . import opengl
from .video import Blank, render_side_by_side, render_trace


def main(parent: str, folder: str, max_height: str) -> None:
    if sys.platform != "win32":  # where a parent's id stays after its death
        threading.Thread(target=_leave_with, args=(int(parent),), daemon=True).start()
    job = pickle.load(sys.stdin.buffer)
    result = attempt(job, Path(folder, "video.mp4"), int(max_height) or None)
    Path(folder, "result.json").write_text(json.dumps(result))
    os._exit(0)  # without the env's `__del__` or its threads


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def attempt(job: RenderJob, video: Path, max_height: int | None) -> dict[str, Any]:
    trace, name = pickle.loads(job.trace), job.name
    clip: dict[str, Any] = {"path": name, "prefix": name.rpartition("/")[2]}
    if not isinstance(trace, Trace):
        render_side_by_side(trace, video)
        return {"clip": clip}
    if job.crash:
        trace.ending, trace.cause = "failure", job.crash
    if trace.ending == "failure" and trace.first_step + len(trace.rewards) < trace.steps:
        return _warning(
            "full",
            f"{name} met {trace.cause} after {trace.steps} steps, but only its first "
            f"{len(trace.rewards)} were kept, so there is no video of that. Give it a TimeLimit.",
        )
    if trace.capture == "poses":
        if (variables := opengl.find()) is None:
            return _warning("OpenGL", f"No OpenGL library here can render {name}. {opengl.CURE}")
        os.environ.update(variables)
    try:
        rendered = render_trace(job, trace, video, max_height)
    except Exception as error:
        return _warning(type(error).__name__, _explain(name, error))
    for field in ("episode", "episode_return", "env_index", "worker", "process_rank"):
        clip[field] = getattr(trace, field)
    clip.update(note=rendered.note, cut_short=trace.ending in ("cut", "unfinished"))
    result = {"clip": clip, "seconds": rendered.seconds, "height": rendered.height}
    if rendered.is_frozen:
        return result | _warning(
            "frozen",
            f"A video of {name} never moves, though its observations do, and its caption says so. "
            "Its render() may draw from a global variable, a window or another process. "
            + USE_A_RECORDER,
        )
    return result


def _warning(topic: str, message: str) -> dict[str, Any]:
    return {"warning": message, "topic": topic}


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, Differed):
        return (
            f"A replay of {name} differed from the real episode {error}, so it gives no video. "
            "The script or a wrapper changes the env's state, physics or generator, or the env "
            f"depends on its earlier episodes or on more than its np_random. {USE_A_RECORDER}"
        )
    if isinstance(error, Blank):
        return (
            f"A video of {name} is not sent, as {error}. Check that its render() returns an image "
            f'when render_mode is "rgb_array", with no display. {USE_A_RECORDER}'
        )
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Could not render {name} ({type(error).__name__}: {str(error)[:300]}, at "
        f"{place.filename}:{place.lineno}). Check that its render() works with no display. "
        + USE_A_RECORDER
    )
