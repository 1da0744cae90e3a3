"""Hooks on the class that the script steps, which give a clip its episode and return."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

from ..._core import patching
from ..._core.guard import guarded
from ..._core.patching import Function
from . import recordings, registry, writers
from .adapters import Shape
from .episode import Episode
from .recordings import Take
from .writers import FOLLOW


def hook(cls: type, shape: Shape) -> None:
    def stay_outermost(*_args: Any, **_kwargs: Any) -> None:
        # A pasted patch logs the file after `close`, and we must see that before we send it.
        patching.wrap_outermost(cls, "close", wrap_close)

    def wrap_reset(original: Function) -> Function:
        return patching.after(stay_outermost, FOLLOW)(_wrap_reset(shape, original))

    wrap_close = functools.partial(_wrap_close, shape)
    patching.wrap(cls, shape.step, functools.partial(_wrap_step, shape))
    patching.wrap(cls, "reset", wrap_reset)
    patching.wrap(cls, "close", wrap_close)


def hook_legacy(cls: type, shape: Shape) -> None:
    """For a wrapper that makes a new `VideoRecorder` for each clip."""

    def started(wrapper: Any) -> None:
        _share_identity(shape, wrapper)
        if take := recordings.existing(wrapper.video_recorder):
            if registry.know(wrapper).is_copy:
                with take.held():
                    return take.release()
            take.shape = shape
            take.belongs_to(wrapper)

    patching.wrap(cls, "__init__", writers.wrap_init)
    patching.wrap(cls, "start_video_recorder", patching.after(started, FOLLOW))
    hook(cls, shape)


def _take_of(shape: Shape, wrapper: Any) -> Take | None:
    with guarded(FOLLOW):
        if patching.active and registry.know(wrapper) and vars(wrapper).get("recording"):
            _share_identity(shape, wrapper)
            return writers.find_take(shape, shape.writer(wrapper))
    return None


def _share_identity(shape: Shape, wrapper: Any) -> None:
    """The writer of a copy is a copy too."""
    known, writer = registry.know(wrapper), shape.writer(wrapper)
    if writer is not wrapper:
        known.inherited = False  # that is said of one recording, and so of its writer
        if known.is_copy:
            registry.know(writer).original = known.original


def _held(take: Take | None) -> contextlib.AbstractContextManager[None]:
    return take.held() if take else contextlib.nullcontext()


def _wrap_step(shape: Shape, original: Function) -> Function:
    def step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        if not wrapper.recording:
            return original(wrapper, *args, **kwargs)
        take = _take_of(shape, wrapper)
        with _held(take):
            frames = take.frames if take else 0
            result = original(wrapper, *args, **kwargs)
            if take:
                take.episode.shows_more |= take.episode.ended and take.frames > frames
                with guarded("count a clip's return") as attempt:
                    shape.score(take.episode, result)
                if attempt.failed:
                    take.episode.reward = None
        return result

    def step_with_action(wrapper: Any, action: Any) -> Any:
        return step(wrapper, action) if wrapper.recording else original(wrapper, action)

    # Nearly every step of a training is idle, and there `*args` would double our cost.
    if list(inspect.signature(original, follow_wrapped=False).parameters) == ["self", "action"]:
        return step_with_action
    return step


def _wrap_reset(shape: Shape, original: Function) -> Function:
    def reset(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        with _held(_take_of(shape, wrapper)):
            result = original(wrapper, *args, **kwargs)
        if wrapper.recording and (take := _take_of(shape, wrapper)):
            with guarded("count a clip's return"):
                if shape.is_reset(*args, **kwargs):
                    is_fresh = take.frames == 1 or not take.episode.steps
                    take.episode = Episode(seen_from_reset=is_fresh)
        return result

    return reset


def _wrap_close(shape: Shape, original: Function) -> Function:
    def close(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        take = _take_of(shape, wrapper)
        with _held(take):
            if take:
                take.is_cut_off = True
            return original(wrapper, *args, **kwargs)

    return close
