"""Renders an episode that holds code."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..._media import ffmpeg
from ..draw import attempts, opengl, players
from ..draw.request import Look, Rendered
from ..episodes.episode import Episode
from ..storage import picture_file
from ..traces.trace import Draw, Trace
from . import confinement, own_actions, project, snapshots, traces
from .traces import OldTrace

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_BYTECODE = b"CodeType"  # as cloudpickle names it


def attempt(episode: Episode, pieces: Mapping[str, Any], video: Path, look: Look) -> Rendered:
    """From then on, this process can write only in the video's folder."""
    if refusal := _other_python(episode, pieces):
        return Rendered(warning=refusal, topic="python")
    copy = video.with_name("project")
    if not copy.exists():
        _prepare(episode, pieces, copy)
    trace = traces.unpickled(episode, pieces)
    ways = [trace]
    if trace.replay:
        # Snapshots are surer, but only the actions go back to a long episode's start.
        ways.insert(0 if trace.first_step else 1, own_actions.reserve_of(trace))
    results = {}
    for way in ways:
        results[way] = attempts.attempt(way, video, look, _play)
        if results[way].frames:
            return results[way]
    return results[trace]


def _prepare(episode: Episode, pieces: Mapping[str, Any], copy: Path) -> None:
    assert episode.kept_code
    # These start processes, which is not allowed later.
    ffmpeg.path()
    if episode.capture == "poses" and not opengl.set_up():
        importlib.import_module("mujoco")
    confinement.confine_to(copy.parent)
    project.enter(episode.kept_code, pieces, copy)


def _play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    assert isinstance(trace, OldTrace)
    if trace.capture == "snapshots":
        return snapshots.play(trace)
    if trace.capture == "actions" and trace.setup.stored_maker is not None:
        return own_actions.play(trace)
    return players.play(trace, look, warnings)


def _other_python(episode: Episode, pieces: Mapping[str, Any]) -> str:
    """A sentence, if it holds bytecode that would crash this Python."""
    needed = episode.versions.get("python", _PYTHON)
    if needed == _PYTHON:
        return ""
    # Format 1 names its Python whether or not that matters.
    pickles = [picture_file.decompressed(episode.data), *pieces.values()]
    if not any(_BYTECODE in each for each in pickles):
        return ""
    return (
        f"An episode of {episode.name} has no video, as it holds code of its script's that only "
        f"Python {needed} can run, and this is {_PYTHON}. Render it with Python {needed}."
    )
