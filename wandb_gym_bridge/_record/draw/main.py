"""The render process's program: render each request, and write what came of it as JSON."""

import contextlib
import json
import os
import pickle
import sys
import threading
import traceback
from pathlib import Path

from ..._core import files
from .. import trust
from ..episodes.episode import Episode
from ..storage import slice_file
from ..traces.trace import USE_A_RECORDER, Differed, NeedsTrust, Trace, Undrawable
from . import opengl, own_actions, pictures, project, versions
from .request import Look, Rendered, RenderRequest
from .video import render_side_by_side, render_trace

_UNTRUSTED = (
    "An episode of {name} has no video, as drawing it runs code that was kept with it, and no job "
    "of this user's has signed that code. --trust lets it run, with all your rights. Add it only "
    "if you would run a script from whoever made that folder."
)


def main(parent: str, folder: str) -> None:
    if sys.platform != "win32":  # where a parent's id stays after its death
        threading.Thread(target=_leave_with, args=(int(parent),), daemon=True).start()
    pictures.prepare()
    requests, look = pickle.load(sys.stdin.buffer)
    for number, request in enumerate(requests):
        rendered = attempt(request, Path(folder, f"{number}.mp4"), request.look or look)
        files.write_whole(Path(folder, f"{number}.json"), json.dumps(rendered).encode())
    os._exit(0)  # without the env's `__del__` or its threads


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def attempt(request: RenderRequest, video: Path, look: Look) -> Rendered:
    if request.parts:
        return render_side_by_side(request.parts, video)
    with contextlib.ExitStack() as stack:
        return _attempt_episode(request, video, look, stack)


def _attempt_episode(
    request: RenderRequest, video: Path, look: Look, stack: contextlib.ExitStack
) -> Rendered:
    """Nothing that its folder says is acted on until it is known to be trusted."""
    episode = request.episode
    may_run_code = False
    try:
        pieces = request.pieces
        if isinstance(pieces, Path):
            pieces = slice_file.read_pieces(pieces, episode.piece_names)
        may_run_code = request.is_trusted or trust.is_signed(episode, pieces)
        if may_run_code:
            if refusal := versions.other_python(episode, pieces):
                return Rendered(warning=refusal, topic="python")
            stack.enter_context(project.entered(episode, pieces))
        trace = Trace.unpacked(episode, pieces, may_run_code)
    except NeedsTrust:
        return Rendered(warning=_UNTRUSTED.format(name=episode.name), topic="untrusted")
    except Exception as error:
        cause = f"its files cannot be read ({type(error).__name__}: {error})"
        cure = versions.mismatch(episode, may_run_code)
        warning = f"An episode of {episode.name} has no video, as {cause}. {cure}"
        return Rendered(warning=warning.strip(), topic="unreadable")
    if trace.capture == "poses" and (problem := opengl.set_up()):
        return Rendered(warning=f"Could not render {trace.name}. {problem}", topic="OpenGL")
    if trace.ending == "failure" and trace.first_step + len(trace.rewards) < trace.steps:
        warning = (
            f"{trace.name} met {trace.cause} after {trace.steps} steps, but only its first "
            f"{len(trace.rewards)} were kept, so there is no video of that. Give it a TimeLimit."
        )
        return Rendered(warning=warning, topic="full")
    return _render(trace, video, look, may_run_code)


def _render(trace: Trace, video: Path, look: Look, may_run_code: bool) -> Rendered:
    """By its own capture, or by the actions that it has in reserve."""
    ways = [trace]
    if trace.replay:
        # Snapshots are surer, but only the actions go back to a long episode's start.
        ways.insert(0 if trace.first_step else 1, own_actions.reserve_of(trace))
    failed = Rendered()
    for way in ways:
        try:
            return render_trace(way, video, look)
        except Exception as error:
            if way is trace:
                topic = Differed.__name__ if trace.is_in_doubt else type(error).__name__
                failed = Rendered(warning=_explain(trace, error, may_run_code), topic=topic)
    return failed


def _explain(episode: Episode, error: Exception, may_run_code: bool) -> str:
    name = episode.name
    if isinstance(error, Undrawable):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return (
            f"Could not render {name}, as a file that it needs is missing ({str(error)[:300]}). "
            "Put it back, or if the project has moved, render from the project's folder."
        )
    mismatch = versions.mismatch(episode, may_run_code)
    if isinstance(error, Differed):
        cure = mismatch or (
            "The script or a wrapper changes the env's state, physics or generator, or the env "
            f"depends on its earlier episodes or on more than its np_random. {USE_A_RECORDER}"
        )
        return f"A replay of {name} differed from the real episode {error}, so has no video. {cure}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Could not render {name} in a second process ({type(error).__name__}: "
        f"{str(error)[:300]}, at {place.filename}:{place.lineno}). {mismatch or USE_A_RECORDER}"
    )
