"""Hooks on the class that holds the frames and writes the file."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from ..._core import files, patching, settings
from ..._core.guard import guarded
from ..._core.patching import Function
from ..._transport import publishing
from ..._transport.publishing import Fact
from . import advice, recordings, registry
from .adapters import Shape
from .recordings import Phase, Take

FOLLOW = "follow a recorder"


def hook(cls: type, shape: Shape) -> None:
    patching.wrap(cls, "__init__", functools.partial(wrap_init, base=cls, shape=shape))
    patching.wrap(cls, shape.capture, functools.partial(_wrap_capture, shape))
    patching.wrap(cls, shape.stop, functools.partial(_wrap_stop, shape))
    if hasattr(cls, "__del__"):
        patching.wrap(cls, "__del__", _wrap_del)


def wrap_init(original: Function, base: type | None = None, shape: Shape | None = None) -> Function:
    def init(recorder: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(recorder, *args, **kwargs)
        except Exception as error:
            if "render" in str(error).lower():
                _note(Fact.CANNOT_RENDER)
            raise
        _note(Fact.RECORDER_MADE)
        if not patching.active:
            return
        with guarded(FOLLOW):
            _forget(recorder)  # a dead recorder's id can come back
            registry.know(recorder, is_new=True)
            state = vars(recorder)
            if state.get("enabled") is False and "rgb" not in str(state.get("render_mode")):
                _note(Fact.CANNOT_RENDER)
            if base and shape:
                _hook_overrides(type(recorder), base, shape)

    return init


def _note(fact: Fact) -> None:
    if patching.active:
        with guarded(FOLLOW):
            publishing.note(fact)


def _hook_overrides(subclass: type, base: type, shape: Shape) -> None:
    """A subclass may capture or write in its own way, and never call `super()`."""
    for cls in subclass.__mro__[: subclass.__mro__.index(base)]:
        if shape.capture in vars(cls):
            patching.wrap(cls, shape.capture, functools.partial(_wrap_capture, shape))
        if shape.stop in vars(cls):
            patching.wrap(cls, shape.stop, functools.partial(_wrap_overriding_stop, shape))


def find_take(shape: Shape, writer: Any) -> Take | None:
    with guarded(FOLLOW):
        return recordings.find(shape, writer)
    return None


def _wrap_capture(shape: Shape, original: Function) -> Function:
    def capture(writer: Any, *args: Any, **kwargs: Any) -> Any:
        take = find_take(shape, writer)
        if take is None:
            return original(writer, *args, **kwargs)
        with take.held():
            result = original(writer, *args, **kwargs)
            if take.phase is Phase.RECORDING:
                with guarded(FOLLOW):
                    take.captured(writer)
        return result

    return capture


def _stops_without_writing(shape: Shape, writer: Any) -> bool:
    """For a recorder that has no take."""
    if not patching.active:
        return False
    with guarded(FOLLOW):
        known = registry.know(writer)
        if not shape.is_recording(writer):
            return known.finished_early  # a second stop would raise, in a blameless script
        is_copy, known.inherited = known.is_copy, False
        # A copy's file would replace the real one.
        if is_copy and (publishing.target_for(known.origin) or settings.current().stream):
            shape.mark_stopped(writer)
            return True
    return False


def _wrap_stop(shape: Shape, original: Function) -> Function:
    def stop(writer: Any, *args: Any, **kwargs: Any) -> Any:
        take, result = find_take(shape, writer), None
        frames = vars(writer).get("recorded_frames")
        if take is None and _stops_without_writing(shape, writer):
            return None
        if take is None:
            return original(writer, *args, **kwargs)
        with take.held():
            has_frames = _begin_stop(take, writer)
            if hasattr(frames, "finish"):  # a FrameStream
                with guarded("deliver", take.path):
                    take.save_stream()
                    shape.mark_stopped(writer)
            else:
                with _lent_frames(writer), _own_file(take, writer) as file:
                    result = original(writer, *args, **kwargs)
                    if has_frames:
                        with guarded("deliver", take.path):
                            take.collect(file)
            take.release()
        return result

    return stop


def _begin_stop(take: Take, writer: Any) -> bool:
    """Returns whether a file will be written."""
    with guarded("locate the video of", type(writer).__name__):
        take.begin_stop(writer)
        if not take.shape.has_frames(writer):
            advice.note_no_image(take.shape, writer)
            return False
        if type(frames := vars(writer).get("recorded_frames")) is list and take.target:
            advice.check_frames(take.path, frames)
    return True


def _wrap_overriding_stop(shape: Shape, original: Function) -> Function:
    def stop(writer: Any, *args: Any, **kwargs: Any) -> Any:
        take = find_take(shape, writer)
        if take is None:
            return original(writer, *args, **kwargs)
        before = _modified(take.path)
        with take.held():
            with guarded(FOLLOW):
                take.begin_stop(writer)
            result = original(writer, *args, **kwargs)
            with guarded("deliver", take.path):
                if not shape.is_recording(writer):
                    if _modified(take.path) != before:  # else it chose to drop the clip
                        take.collect(take.path)
                    take.release()
        return result

    return stop


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


@contextlib.contextmanager
def _own_file(take: Take, writer: Any) -> Iterator[str]:
    """Where other processes may write under the same name, write under another, and rename."""
    desk, state, name = publishing.desk(), vars(writer), take.shape.destination
    is_shared = (desk.parent or desk.has_children) and "recorded_frames" in state
    if not (is_shared and take.target):
        yield take.path
        return
    draft = files.draft_in(os.path.dirname(take.path), "")
    real, state[name] = state[name], f"{draft}{take.shape.suffix}"
    try:
        yield f"{draft}.mp4"
    finally:
        if state[name]:
            state[name] = real
        with guarded("save", take.path), contextlib.suppress(FileNotFoundError):
            files.replace(f"{draft}.mp4", take.path)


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
    copy = writer.recorded_frames = frames.copy()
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
            take = recordings.existing(writer)
            if take and take.target:
                take.finish(writer)
        try:
            original(writer)
        finally:
            with guarded(FOLLOW):
                _forget(writer)

    return finalize


def _forget(writer: Any) -> None:
    if take := recordings.existing(writer):
        with take.held():
            take.release()
