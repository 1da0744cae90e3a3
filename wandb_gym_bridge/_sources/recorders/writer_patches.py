"""Hooks on the class that holds the frames and writes the file."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..._core import files, patching, settings
from ..._core.guard import guarded
from ..._core.patching import Function
from ..._transport import routing, status
from ..._transport.status import Fact
from . import advice, frame_checks, recordings, registry
from .adapters import Adapter
from .enlarging import enlarged
from .recordings import FOLLOW, Phase, Recording


def hook(cls: type, adapter: Adapter) -> None:
    patching.wrap(cls, "__init__", patching.around(init, cls, adapter))
    patching.wrap(cls, adapter.capture, patching.around(_capture, adapter))
    patching.wrap(cls, adapter.stop, patching.around(_stop, adapter))
    if hasattr(cls, "__del__"):
        patching.wrap(cls, "__del__", _wrap_del)


def init(
    original: Function, base: type, adapter: Adapter | None, new: Any, /, *args: Any, **kwargs: Any
) -> None:
    """`adapter` is None for a recorder that is no writer."""
    try:
        original(new, *args, **kwargs)
    except Exception as error:
        with guarded(FOLLOW):
            if "render" in str(error).lower():
                status.note(Fact.CANNOT_RENDER)
        raise
    with guarded(FOLLOW):
        status.note(Fact.RECORDER_MADE)
        _forget(new)  # a dead recorder's id can come back
        registry.know(new, is_new=True)
        state = vars(new)
        if state.get("enabled") is False and "rgb" not in str(state.get("render_mode")):
            status.note(Fact.CANNOT_RENDER)
        if adapter:
            _hook_overrides(type(new), base, adapter)


def _hook_overrides(subclass: type, base: type, adapter: Adapter) -> None:
    """A subclass may capture or write in its own way, and never call `super()`."""
    for cls in subclass.__mro__[: subclass.__mro__.index(base)]:
        if adapter.capture in vars(cls):
            patching.wrap(cls, adapter.capture, patching.around(_capture, adapter))
        if adapter.stop in vars(cls):
            patching.wrap(cls, adapter.stop, patching.around(_own_stop, adapter))


def _capture(
    original: Function, adapter: Adapter, writer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    recording = recordings.find(adapter, writer)
    if recording is None:
        return original(writer, *args, **kwargs)
    with recording.held():
        result = original(writer, *args, **kwargs)
        if recording.phase is Phase.RECORDING:
            with guarded(FOLLOW):
                recording.captured(writer)
    return result


def _stops_without_writing(adapter: Adapter, writer: Any) -> bool:
    """For a recorder that has no `Recording`."""
    with guarded(FOLLOW):
        known = registry.know(writer)
        if not adapter.is_recording(writer):
            return known.finished_early  # a second stop would raise, in a blameless script
        is_copy = known.is_copy
        known.inherited = False
        # A copy's file would replace the real one.
        if is_copy and (routing.target_for(known.origin) or settings.current().stream):
            adapter.mark_stopped(writer)
            return True
    return False


def _stop(original: Function, adapter: Adapter, writer: Any, /, *args: Any, **kwargs: Any) -> Any:
    recording = recordings.find(adapter, writer)
    if recording is None:
        if _stops_without_writing(adapter, writer):
            return None
        return original(writer, *args, **kwargs)
    result = None
    frames = vars(writer).get("recorded_frames")
    with recording.held():
        has_frames = _begin_stop(recording, writer)
        if hasattr(frames, "finish"):  # a FrameStream
            with guarded("deliver", recording.path):
                recording.save_stream()
                adapter.mark_stopped(writer)
        else:
            with _lent_frames(writer), _own_file(recording, writer) as file:
                result = original(writer, *args, **kwargs)
                if has_frames:
                    with guarded("deliver", recording.path):
                        _collect(recording, writer, file, frames)
        recording.release()
    return result


def _collect(recording: Recording, writer: Any, file: str, frames: Any) -> None:
    if isinstance(frames, list) and recording.target:
        with enlarged(recording.path, frames, writer.frames_per_sec) as substitute:
            recording.collect(file, substitute)
    else:
        recording.collect(file)


def _begin_stop(recording: Recording, writer: Any) -> bool:
    """Returns whether a file will be written."""
    with guarded("locate the video of", type(writer).__name__):
        recording.begin_stop(writer)
        if not recording.adapter.has_frames(writer):
            advice.note_no_image(recording.adapter, writer)
            return False
        frames = recordings.listed_frames(writer)
        if frames and recording.target:
            frame_checks.check_for_moviepy(recording.path, frames)
    return True


def _own_stop(
    original: Function, adapter: Adapter, writer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    recording = recordings.find(adapter, writer)
    if recording is None:
        return original(writer, *args, **kwargs)
    before = _modified(recording.path)
    with recording.held():
        with guarded(FOLLOW):
            recording.begin_stop(writer)
        result = original(writer, *args, **kwargs)
        with guarded("deliver", recording.path):
            if not adapter.is_recording(writer):
                if _modified(recording.path) != before:  # else it chose to drop the clip
                    recording.collect(recording.path)
                recording.release()
    return result


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


@contextlib.contextmanager
def _own_file(recording: Recording, writer: Any) -> Iterator[str]:
    """Where other processes may write under the same name, write under another, and rename."""
    routes = routing.routes()
    state = vars(writer)
    destination = recording.adapter.destination
    is_shared = (routes.parent or routes.has_children) and "recorded_frames" in state
    if not (is_shared and recording.target):
        yield recording.path
        return
    draft = files.draft_in(os.path.dirname(recording.path), "")
    real = state[destination]
    state[destination] = f"{draft}{recording.adapter.suffix}"
    try:
        yield f"{draft}.mp4"
    finally:
        if state[destination]:
            state[destination] = real
        with guarded("save", recording.path), contextlib.suppress(FileNotFoundError):
            files.replace(f"{draft}.mp4", recording.path)


@contextlib.contextmanager
def _lent_frames(writer: Any) -> Iterator[None]:
    """Let the stop see a copy of the list, and empty the copy afterwards.

    moviepy's clip refers to itself, so the list that it was given, and with it every frame,
    would stay in memory until the collector runs. The script may hold the original.
    """
    frames = vars(writer).get("recorded_frames")
    if type(frames) is not list:
        yield
        return
    copy = frames.copy()
    writer.recorded_frames = copy
    try:
        yield
    finally:
        if vars(writer).get("recorded_frames") is copy:
            writer.recorded_frames = frames
        copy.clear()


def _wrap_del(original: Function) -> Function:
    def finalize(writer: Any) -> None:
        # An env that is dropped without `close` would take its last clip with it.
        with guarded("finish the video of a dropped recorder"):
            recording = recordings.existing(writer)
            if recording and recording.target:
                recording.finish(writer)
        try:
            original(writer)
        finally:
            with guarded(FOLLOW):
                _forget(writer)

    return finalize


def _forget(writer: Any) -> None:
    recording = recordings.existing(writer)
    if recording:
        with recording.held():
            recording.release()
