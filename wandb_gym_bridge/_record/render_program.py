"""The render process's program: render each request, and write what came of it as JSON."""

import json
import os
import pickle
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wrapt

from .._core import files
from .draw import attempts
from .draw.request import Look, Rendered, RenderRequest
from .draw.video import render_side_by_side
from .storage import picture_file, slice_file
from .traces import versions
from .traces.trace import Trace

_UNTRUSTED = (
    "An episode of {name} has no video, as an older release kept it as code. --trust lets it run. "
    "Add that only if you would run a script from whoever made the folder."
)


def main(parent: str, folder: str) -> None:
    prepare(parent)
    requests, look = pickle.load(sys.stdin.buffer)
    for number, request in enumerate(requests):
        rendered = attempt(request, Path(folder, f"{number}.mp4"), request.look or look)
        files.write_whole(Path(folder, f"{number}.json"), json.dumps(rendered).encode())
    os._exit(0)  # without the env's `__del__` or its threads


def prepare(parent: str) -> None:
    if sys.platform != "win32":  # where a parent's id stays after its death
        threading.Thread(target=_leave_with, args=(int(parent),), daemon=True).start()
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ["PYGLET_HEADLESS"] = "True"  # with which gym 0.21 draws
    # An env may leave this to an `__init__` that has a render mode, or that does not run here.
    wrapt.register_post_import_hook(lambda pygame: pygame.init(), "pygame")


def trace_of(request: RenderRequest) -> Trace:
    """Of an episode that holds no code."""
    return picture_file.unpacked(request.episode, _pieces_of(request))


def _pieces_of(request: RenderRequest) -> Mapping[str, Any]:
    if isinstance(request.pieces, Path):
        return slice_file.read_pieces(request.pieces, request.episode.piece_names)
    return request.pieces


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def attempt(request: RenderRequest, video: Path, look: Look) -> Rendered:
    if request.parts:
        return render_side_by_side(request.parts, video)
    episode = request.episode
    if episode.kept_code and not request.is_trusted:
        return Rendered(warning=_UNTRUSTED.format(name=episode.name), topic="untrusted")
    try:
        if episode.kept_code:
            from .legacy import reader

            return reader.attempt(episode, _pieces_of(request), video, look)
        trace = trace_of(request)
    except Exception as error:
        cause = f"its files cannot be read ({type(error).__name__}: {error})"
        warning = f"An episode of {episode.name} has no video, as {cause}. "
        return Rendered(warning=(warning + versions.mismatch(episode)).strip(), topic="unreadable")
    return attempts.attempt(trace, video, look)
