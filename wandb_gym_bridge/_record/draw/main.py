"""The render process's program: render each job, and write what came of it as JSON."""

import contextlib
import importlib
import json
import os
import pickle
import sys
import threading
import traceback
from pathlib import Path

from ..._core import files
from .. import slice_file
from ..capture import modules
from ..episode import Episode
from ..job import Look, Rendered, RenderJob
from ..trace import USE_A_RECORDER, Differed, Trace, Undrawable
from . import opengl, pictures
from .video import render_side_by_side, render_trace


def main(parent: str, folder: str) -> None:
    if sys.platform != "win32":  # where a parent's id stays after its death
        threading.Thread(target=_leave_with, args=(int(parent),), daemon=True).start()
    pictures.prepare()
    jobs, look = pickle.load(sys.stdin.buffer)
    for number, job in enumerate(jobs):
        rendered = attempt(job, Path(folder, f"{number}.mp4"), job.look or look)
        files.write_whole(Path(folder, f"{number}.json"), json.dumps(rendered).encode())
    os._exit(0)  # without the env's `__del__` or its threads


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def attempt(job: RenderJob, video: Path, look: Look) -> Rendered:
    if job.parts:
        return render_side_by_side(job.parts, video)
    episode = job.episode
    if episode.capture == "poses" and (problem := opengl.set_up()):
        return Rendered(warning=f"Could not render {episode.name}. {problem}", topic="OpenGL")
    sys.path += [folder for folder in episode.folders if folder not in sys.path]
    with contextlib.suppress(OSError, IndexError):
        os.chdir(episode.folders[0])
    try:
        pieces = job.pieces
        if isinstance(pieces, Path):
            pieces = slice_file.read_pieces(pieces, episode.piece_names)
        if episode.sources:
            modules.restore(b"".join(pieces[name] for name in episode.sources))
        trace = Trace.unpacked(episode, pieces, may_run_code=True)
    except Exception as error:
        cause = f"its files cannot be read ({type(error).__name__}: {error})"
        warning = f"An episode of {episode.name} has no video, as {cause}. {_mismatch(episode)}"
        return Rendered(warning=warning.strip(), topic="unreadable")
    if trace.ending == "failure" and trace.first_step + len(trace.rewards) < trace.steps:
        warning = (
            f"{trace.name} met {trace.cause} after {trace.steps} steps, but only its first "
            f"{len(trace.rewards)} were kept, so there is no video of that. Give it a TimeLimit."
        )
        return Rendered(warning=warning, topic="full")
    try:
        return render_trace(trace, video, look)
    except Exception as error:
        failed = Rendered(warning=_explain(trace, error), topic=type(error).__name__)
    if trace.replay:  # a copy cannot draw if the env set that up in `__init__`, or outside Python
        trace.capture, (trace.setup, trace.states) = "actions", trace.replay
        with contextlib.suppress(Exception):
            return render_trace(trace, video, look)
    return failed


def _explain(episode: Episode, error: Exception) -> str:
    name, mismatch = episode.name, _mismatch(episode)
    if isinstance(error, Differed):
        return f"A replay of {name} differed from the real episode {error}, so has no video. " + (
            mismatch
            or "The script or a wrapper changes the env's state, physics or generator, or the env "
            f"depends on its earlier episodes or on more than its np_random. {USE_A_RECORDER}"
        )
    if isinstance(error, Undrawable):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Could not render {name} in a second process ({type(error).__name__}: "
        f"{str(error)[:300]}, at {place.filename}:{place.lineno}). {mismatch or USE_A_RECORDER}"
    )


def _mismatch(episode: Episode) -> str:
    """A sentence on the libraries that are not as they were when the episode ran."""
    for module in episode.versions.keys() - {"python"}:
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    here = modules.versions(episode.versions)
    changed = [
        f"{module} {then} (here: {now})"
        for module, then in episode.versions.items()
        if (now := here.get(module, "none")) != then
    ]
    return f"It ran with {', '.join(changed)}. Render it with those versions." if changed else ""
