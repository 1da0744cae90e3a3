"""`log_video`: a file or frames that the script hands over. Imports numpy."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, SupportsFloat

import numpy as np

from .._core import process_state, settings
from .._core.clip import Clip
from .._core.guard import guarded, warn
from .._media.darkness import Darkness
from .._media.frames import CHANNELS, as_array, is_channel_first, is_image
from .._media.writer import VideoWriter
from .._transport import phase, publishing, routing, status
from .recorders.frame_checks import are_one_array

_SHAPES = "(frames, height, width), with or without 1, 3 or 4 channels before or after the size"
_numbers = process_state.part(itertools.count, per_run=True)  # name the videos that have no file


def log_video(video: Any, key: str | None, fps: float, score: SupportsFloat | None) -> None:
    settings.KEY.check("key", key)
    settings.frame_rate(1000).check("fps", fps)
    known: dict[str, Any] = {"key": key, "episode_return": None if score is None else float(score)}
    if phase.is_evaluation():
        known["evaluation"] = True
    if isinstance(video, str | os.PathLike):
        path = os.path.abspath(os.path.expanduser(os.fsdecode(video)))
        publishing.publish(Clip.named(path, source="given", **known), asked=True)
        return
    if isinstance(video, bytes) or not isinstance(video, Iterable):
        raise TypeError(f"video must be a path, an array or frames, not {type(video).__name__}")
    frames = _frames_of_array(video) if hasattr(video, "shape") else _checked(video)
    name = f"video-{next(_numbers())}.mp4"
    _encode(frames, float(fps), Clip(name, prefix="video", source="elsewhere", **known))
    if isinstance(video, list | tuple) and are_one_array(video) and _has_picture(video[0]):
        warn(
            f"All the frames of {name} are one array, so it shows one picture. If render() paints "
            "that array in place, collect frame.copy() at each step.",
            topic="one array",
        )


def _has_picture(frame: Any) -> bool:
    return bool((frame != frame[:1, :1]).any())


def _encode(frames: Iterator[Any], fps: float, clip: Clip) -> None:
    """The script's iterator runs outside `guarded`, and to its end, whatever becomes of us."""
    target = routing.target_for(asked=True)
    if target is None:
        routing.explain_no_run(clip, asked=True)
        for _ in frames:
            pass
        return
    height = settings.current().max_height
    darkness = Darkness()
    attempt = guarded("encode", clip.path)
    with contextlib.ExitStack() as stack:
        with attempt:
            writer = VideoWriter(target.outbox.make(), clip.path, fps, height, enlarge=True)
            stack.enter_context(writer)
        for frame in frames:
            if not attempt.failed:
                with attempt:
                    writer.add(frame)
                    darkness.add(frame)
        if not attempt.failed:
            with attempt:
                publishing.publish(clip, file=writer.finish(), asked=True)
    if attempt.failed:
        status.count(target)
    elif darkness.hides_picture:
        message = f"The frames of {clip.path} have {darkness.fault}. Pass each as {darkness.cure}."
        warn(message, topic="frame format")


def _frames_of_array(video: Any) -> Iterator[Any]:
    shape = tuple(video.shape)
    if len(shape) == 3 and shape[2] in CHANNELS:
        raise ValueError(
            f"The shape {shape} could be read two ways: as one image, or as grey frames. "
            "Pass video[None] for the first, or video[..., None] for the second."
        )
    if len(shape) not in (3, 4, 5):
        raise ValueError(f"video must have the shape {_SHAPES}, or be a batch of such, not {shape}")
    # One frame at a time, so that no copy of the whole is made.
    frames = _checked(video) if len(shape) < 5 else _checked(_tiled(video))
    is_float = "float" in str(video.dtype) and 0 not in shape
    if is_float and any(np.nanmax(as_array(frame), initial=0) > 1.5 for frame in video):
        return (np.nan_to_num(f).clip(0, 255).round().astype(np.uint8) for f in frames)
    return frames


def _tiled(batch: Any) -> Iterator[Any]:
    """Each frame shows all of the batch's videos, in a grid that is as square as it can be."""
    columns = math.ceil(math.sqrt(len(batch)))
    for time in range(batch.shape[1]):
        frames = _checked(batch[:, time])
        tiles = [np.moveaxis(f, 0, 2) if is_channel_first(f.shape) else f for f in frames]
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
        rows = [tiles[first : first + columns] for first in range(0, len(tiles), columns)]
        yield np.vstack([np.hstack(row) for row in rows])


def _checked(frames: Iterable[Any]) -> Iterator[Any]:
    is_empty = True
    for frame in map(as_array, frames):
        is_empty = False
        shape = frame.shape
        if len(shape) == 3 and shape[0] in CHANNELS and shape[2] in CHANNELS:
            raise ValueError(
                f"A frame of the shape {shape} could be read two ways: with its channels first "
                "or last. Scale it up, so that its height and width are over 4."
            )
        if not is_image(shape) or frame.dtype.kind not in "biuf":
            raise ValueError(f"video must be numbers in the shape {_SHAPES}; a frame has {shape}")
        yield frame
    if is_empty:
        raise ValueError("video has no frames")
