"""Hooks on the class that the script steps, which give a clip its episode and return."""

import contextlib
import functools
import inspect
from typing import Any

from ..._core import patching
from ..._core.guard import guarded
from ..._core.patching import Function
from ..._transport import status
from . import recordings, registry, writer_patches
from .adapters import Adapter
from .clip_episode import ClipEpisode
from .recordings import FOLLOW, Recording


def hook(cls: type, adapter: Adapter) -> None:
    patching.wrap(cls, adapter.step, functools.partial(_wrap_step, adapter))
    patching.wrap(cls, "reset", functools.partial(_wrap_reset, cls, adapter))
    patching.wrap(cls, "close", patching.around(_close, adapter))


def hook_legacy(cls: type, adapter: Adapter) -> None:
    """For a wrapper that makes a new `VideoRecorder` for each clip."""

    def started(wrapper: Any) -> None:
        _share_identity(adapter, wrapper)
        recording = recordings.existing(wrapper.video_recorder)
        if recording is None:
            return
        if registry.know(wrapper).is_copy:
            with recording.held():
                recording.release()
        else:
            recording.adapter = adapter
            recording.belongs_to(wrapper)

    patching.wrap(cls, "__init__", patching.around(writer_patches.init, cls, None))
    patching.wrap(cls, "start_video_recorder", patching.after(started, FOLLOW))
    hook(cls, adapter)


def _recording_of(adapter: Adapter, wrapper: Any) -> Recording | None:
    with guarded(FOLLOW):
        if not patching.active:
            return None
        registry.know(wrapper)
        if vars(wrapper).get("recording"):
            _share_identity(adapter, wrapper)
            return recordings.find(adapter, adapter.writer(wrapper))
    return None


def _share_identity(adapter: Adapter, wrapper: Any) -> None:
    """The writer of a copy is a copy too."""
    known = registry.know(wrapper)
    writer = adapter.writer(wrapper)
    if writer is not wrapper:
        known.inherited = False  # that is said of one recording, and so of its writer
        if known.is_copy:
            registry.know(writer).original = known.original


def _held(recording: Recording | None) -> contextlib.AbstractContextManager[None]:
    return recording.held() if recording else contextlib.nullcontext()


def _wrap_step(adapter: Adapter, original: Function) -> Function:
    def step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        if not wrapper.recording:
            return original(wrapper, *args, **kwargs)
        recording = _recording_of(adapter, wrapper)
        with _held(recording):
            frames = recording.frames if recording else 0
            result = original(wrapper, *args, **kwargs)
            if recording:
                _score(adapter, recording.episode, result, was_filmed=recording.frames > frames)
        return result

    def step_with_action(wrapper: Any, action: Any) -> Any:
        return step(wrapper, action) if wrapper.recording else original(wrapper, action)

    # Nearly every step of a training is idle, and there `*args` would double our cost.
    if list(inspect.signature(original, follow_wrapped=False).parameters) == ["self", "action"]:
        return step_with_action
    return step


def _score(adapter: Adapter, episode: ClipEpisode, result: Any, *, was_filmed: bool) -> None:
    if episode.ended and was_filmed:
        episode.shows_more = True
    with guarded("count a clip's return") as attempt:
        adapter.score(episode, result)
    if attempt.failed:
        episode.reward = None


def _wrap_reset(cls: type, adapter: Adapter, original: Function) -> Function:
    # Made once, as short episodes are reset every few steps.
    wrap_close = patching.around(_close, adapter)
    follow = guarded(FOLLOW)

    def reset(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        if wrapper.recording:
            with _held(_recording_of(adapter, wrapper)):
                result = original(wrapper, *args, **kwargs)
        else:
            result = original(wrapper, *args, **kwargs)
        if patching.active:
            with follow:
                # A pasted patch logs the file after `close`, which we must see before we send it.
                patching.wrap_outermost(cls, "close", wrap_close)
                if adapter.is_reset(*args, **kwargs):
                    _begin_episode(adapter, wrapper)
        return result

    return reset


def _begin_episode(adapter: Adapter, wrapper: Any) -> None:
    status.note(status.Fact.RECORDER_MADE)  # perhaps for an earlier run
    registry.know(wrapper).reset_at = wrapper.step_id
    recording = _recording_of(adapter, wrapper) if wrapper.recording else None
    if recording:
        is_fresh = recording.frames == 1 or not recording.episode.steps
        recording.episode = adapter.episode_at_reset(wrapper) if is_fresh else ClipEpisode()


def _close(original: Function, adapter: Adapter, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    recording = _recording_of(adapter, wrapper)
    with _held(recording):
        if recording:
            recording.is_cut_off = True
        return original(wrapper, *args, **kwargs)
