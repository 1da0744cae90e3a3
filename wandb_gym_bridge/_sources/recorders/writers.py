"""Hooks on the class that holds the frames and writes the file."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from ... import _outlet, _patching
from ..._guard import guarded
from ..._outlet import Fact
from ..._patching import Function
from . import takes
from .shapes import Shape
from .takes import Take

FOLLOW = "follow a recorder"


def hook(cls: type, shape: Shape) -> None:
    _patching.wrap(cls, "__init__", functools.partial(wrap_init, base=cls, shape=shape))
    _patching.wrap(cls, shape.capture, functools.partial(_wrap_capture, shape))
    _patching.wrap(cls, shape.stop, functools.partial(_wrap_stop, shape))
    if hasattr(cls, "__del__"):
        _patching.wrap(cls, "__del__", _wrap_del)


def wrap_init(original: Function, base: type | None = None, shape: Shape | None = None) -> Function:
    def init(recorder: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(recorder, *args, **kwargs)
        except Exception as error:
            if "render" in str(error).lower():
                _note(Fact.CANNOT_RENDER)
            raise
        _note(Fact.RECORDER_MADE)
        if not _patching.active:
            return
        with guarded(FOLLOW):
            takes.origin_of(recorder)
            _forget(recorder)  # a dead recorder's id can come back
            state = vars(recorder)
            if state.get("enabled") is False and "rgb" not in str(state.get("render_mode")):
                _note(Fact.CANNOT_RENDER)
            if base and shape:
                _hook_overrides(type(recorder), base, shape)

    return init


def _note(fact: Fact) -> None:
    if _patching.active:
        with guarded(FOLLOW):
            _outlet.current().note(fact)


def _hook_overrides(subclass: type, base: type, shape: Shape) -> None:
    """A subclass may capture or write in its own way, and never call `super()`."""
    for cls in subclass.__mro__[: subclass.__mro__.index(base)]:
        if shape.capture in vars(cls):
            _patching.wrap(cls, shape.capture, functools.partial(_wrap_capture, shape))
        if shape.stop in vars(cls):
            _patching.wrap(cls, shape.stop, functools.partial(_wrap_overriding_stop, shape))


def find_take(shape: Shape, writer: Any) -> Take | None:
    with guarded(FOLLOW):
        known = takes.existing(writer)
        take = takes.find(shape, writer)
        if take and take is not known:
            _leave_inherited_stream(writer)
            if hasattr(type(writer), shape.step):
                take.belongs_to(writer)
        return take
    return None


def _leave_inherited_stream(writer: Any) -> None:
    if getattr(vars(writer).get("recorded_frames"), "inherited", False):
        writer.recorded_frames = []


def _wrap_capture(shape: Shape, original: Function) -> Function:
    def capture(writer: Any, *args: Any, **kwargs: Any) -> Any:
        take = find_take(shape, writer)
        if take is None:
            return original(writer, *args, **kwargs)
        with take.held():
            result = original(writer, *args, **kwargs)
            if not take.stopped:
                with guarded(FOLLOW):
                    take.captured(writer)
        return result

    return capture


def _stopped_for_the_script(shape: Shape, writer: Any) -> bool:
    """A second stop would raise, in a script that did nothing wrong."""
    with guarded(FOLLOW):
        return id(writer) in takes.finished_early and not shape.is_recording(writer)
    return False


def _wrap_stop(shape: Shape, original: Function) -> Function:
    def stop(writer: Any, *args: Any, **kwargs: Any) -> Any:
        if _stopped_for_the_script(shape, writer):
            return None
        take = find_take(shape, writer)
        frames = vars(writer).get("recorded_frames")
        if take is None:
            return original(writer, *args, **kwargs)
        path = None
        with guarded("locate the video of", type(writer).__name__):
            take.frames = take.frames if frames is None else len(frames)
            path = shape.path(writer) if shape.has_frames(writer) else ""
        with _stopping(take):
            if path and frames is not None and hasattr(frames, "inherited"):  # a FrameStream
                result, written = None, frames.save(path)
                shape.mark_stopped(writer)
            else:
                with _lent_frames(writer):
                    result, written = original(writer, *args, **kwargs), True
            with guarded("deliver", take.path):
                take.close()
                if path and written:
                    take.collect(path)
                elif path == "":
                    _note(Fact.CANNOT_RENDER)
                else:
                    _outlet.current().lose(take.origin)
        return result

    return stop


def _wrap_overriding_stop(shape: Shape, original: Function) -> Function:
    def stop(writer: Any, *args: Any, **kwargs: Any) -> Any:
        take = find_take(shape, writer)
        if take is None:
            return original(writer, *args, **kwargs)
        before = _modified(take.path)
        with _stopping(take):
            result = original(writer, *args, **kwargs)
            with guarded("deliver", take.path):
                if not take.stopped and not shape.is_recording(writer):
                    take.close()
                    if _modified(take.path) != before:  # else it chose to drop the clip
                        take.collect(take.path)
        return result

    return stop


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


@contextlib.contextmanager
def _stopping(take: Take) -> Iterator[None]:
    with take.held():
        take.stopping = True
        try:
            yield
        finally:
            take.stopping = False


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
            take = takes.existing(writer)
            if take and _outlet.current().wants(take.origin):
                take.finish(writer)
        try:
            original(writer)
        finally:
            with guarded(FOLLOW):
                _forget(writer)

    return finalize


def _forget(writer: Any) -> None:
    takes.finished_early.discard(id(writer))
    if take := takes.existing(writer):
        with take.held():
            take.close()
