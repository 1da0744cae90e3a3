"""Hooks on the class that the script steps, which give a clip its episode and return."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

from ... import _patching
from ..._guard import guarded
from ..._patching import Function
from . import takes, writers
from .episode import Episode
from .shapes import Shape
from .takes import Take
from .writers import FOLLOW


def hook(cls: type, shape: Shape) -> None:
    _patching.wrap(cls, shape.step, functools.partial(_wrap_step, shape))
    _patching.wrap(cls, "reset", functools.partial(_wrap_reset, shape))
    _patching.wrap(cls, "close", functools.partial(_wrap_close, shape))


def hook_legacy(cls: type, shape: Shape) -> None:
    """For a wrapper that makes a new `VideoRecorder` for each clip."""

    def started(wrapper: Any) -> None:
        if take := takes.existing(wrapper.video_recorder):
            take.belongs_to(wrapper)
            take.shape = shape

    _patching.wrap(cls, "__init__", writers.wrap_init)
    _patching.wrap(cls, "start_video_recorder", _patching.after(started, FOLLOW))
    hook(cls, shape)


def _take_of(shape: Shape, wrapper: Any) -> Take | None:
    with guarded(FOLLOW):
        if vars(wrapper).get("recording"):
            return writers.find_take(shape, shape.writer(wrapper))
    return None


def _held(take: Take | None) -> contextlib.AbstractContextManager[None]:
    return take.held() if take else contextlib.nullcontext()


def _wrap_step(shape: Shape, original: Function) -> Function:
    def step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        if not wrapper.recording:
            return original(wrapper, *args, **kwargs)
        take = _take_of(shape, wrapper)
        with _held(take):
            result = original(wrapper, *args, **kwargs)
            if take:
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
        if wrapper.recording:
            with _held(_take_of(shape, wrapper)):
                result = original(wrapper, *args, **kwargs)
        else:
            result = original(wrapper, *args, **kwargs)
        if wrapper.recording and (take := _take_of(shape, wrapper)) and take.frames == 1:
            take.episode = Episode(seen_from_reset=True)
        return result

    return reset


def _wrap_close(shape: Shape, original: Function) -> Function:
    def close(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        with _held(_take_of(shape, wrapper)):
            return original(wrapper, *args, **kwargs)

    return close
