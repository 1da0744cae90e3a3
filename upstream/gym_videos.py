"""Logs the videos that gymnasium's and Stable-Baselines3's recorders write.

It can stand in for `wandb.integration.gym`, and needs nothing but wandb.
"""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import wandb
from wandb.sdk.lib.import_hooks import register_post_import_hook

_open_row: tuple[str, int] | None = None  # the run's id and step, as of the last video
_videos_in_row = 0


def _video_recorder_path(recorder: Any) -> str | None:
    is_open = recorder.enabled and not recorder._closed
    return recorder.path if is_open and recorder.recorded_frames else None


def _record_video_path(recorder: Any) -> str | None:
    path = os.path.join(recorder.video_folder, f"{recorder._video_name}.mp4")
    return path if recorder.recorded_frames else None


def _vec_video_recorder_path(recorder: Any) -> str | None:
    return recorder.video_path if recorder.recorded_frames else None


class _Recorder(NamedTuple):
    class_name: str
    capture: str  # the method that takes a frame
    write: str  # the method that writes a video
    path_of: Callable[[Any], str | None]  # the file that it is about to write


_RECORD_VIDEO = _Recorder("RecordVideo", "_capture_frame", "stop_recording", _record_video_path)
# By module. Before 2.4, SB3 lacks these methods and records through gymnasium's VideoRecorder.
_RECORDERS = {
    "gymnasium.wrappers.monitoring.video_recorder": _Recorder(
        "VideoRecorder", "capture_frame", "close", _video_recorder_path
    ),
    "gymnasium.wrappers.rendering": _RECORD_VIDEO,
    "gymnasium.wrappers.vector.rendering": _RECORD_VIDEO,
    "stable_baselines3.common.vec_env.vec_video_recorder": _Recorder(
        "VecVideoRecorder", "_capture_frame", "_stop_recording", _vec_video_recorder_path
    ),
}


def monitor() -> None:
    """Log each video that a recorder finishes to `wandb.run`, under the key `videos`."""
    for module in _RECORDERS:
        # Not imported here: a library may be missing, and SB3 takes seconds to load.
        register_post_import_hook(_patch, __name__, module)


def _patch(module: ModuleType) -> None:
    class_name, capture, write, path_of = _RECORDERS[module.__name__]
    cls = getattr(module, class_name, None)
    patch: Any = [f"{module.__name__}.{class_name}", write]
    if hasattr(cls, capture) and hasattr(cls, write) and patch not in wandb.patched["gym"]:
        setattr(cls, capture, _copying(getattr(cls, capture)))
        setattr(cls, write, _logging(getattr(cls, write), path_of))
        wandb.patched["gym"].append(patch)


def _copying(capture: Callable[..., Any]) -> Callable[..., Any]:
    """A recorder keeps the env's own array, into which the env may paint its next frame."""

    @functools.wraps(capture)
    def capture_and_copy(recorder: Any, *args: Any, **kwargs: Any) -> Any:
        result = capture(recorder, *args, **kwargs)
        frames = vars(recorder).get("recorded_frames")
        if frames and isinstance(frames, list):
            frames[-1] = copy.copy(frames[-1])
        return result

    return capture_and_copy


def _logging(write: Callable[..., Any], path_of: Callable[[Any], str | None]) -> Callable[..., Any]:
    @functools.wraps(write)
    def write_and_log(recorder: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            path = path_of(recorder)  # first, as writing clears the name and the frames
        except AttributeError as error:
            wandb.termwarn(f"This recorder's videos are not logged: {error}", repeat=False)
            path = None
        result = write(recorder, *args, **kwargs)
        # A forked worker inherits the run, but logging there would lose the parent's rows.
        if path and wandb.run and wandb.run._init_pid == os.getpid():
            try:
                _log(wandb.run, path)
            except Exception as error:  # a video must not end a training
                wandb.termwarn(f"Could not log {path}: {error}")
        return result

    return write_and_log


def _log(run: Any, path: str) -> None:
    video = wandb.Video(path, caption=os.path.basename(path), format="mp4")
    if run._settings._shared or wandb.patched["tensorboard"]:
        # wandb ignores `step=` here, so one more row discards none, and `run.step` tells nothing.
        run.log({"videos": video})
    else:
        _add_to_open_row(run, video)


def _add_to_open_row(run: Any, video: wandb.Video) -> None:
    """To commit the row would advance the step under the script."""
    global _open_row, _videos_in_row
    _videos_in_row = _videos_in_row + 1 if _open_row == (run.id, run.step) else 1
    key = "videos" if _videos_in_row == 1 else f"videos_{_videos_in_row}"  # a row has a key once
    run.log({key: video}, commit=False)
    _open_row = run.id, run.step  # only now, as a resumed run learns its step by logging
