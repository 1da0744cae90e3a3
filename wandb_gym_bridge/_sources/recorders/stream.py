"""What a streaming recorder has in place of its list of frames."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NoReturn

from ..._core.guard import guarded
from ..._media.writer import VideoWriter
from .enlarging import is_tiny

_CURE = "That clip is lost. If this repeats, turn the `stream` setting off."


class FrameStream:
    """Encodes what is appended. It has a length, which recorders use, but no contents."""

    def __init__(self, frames: list[Any], path: str, fps: float, max_height: int | None) -> None:
        """Raises if ffmpeg cannot start, and leaves `frames` as they were."""
        self._path = path
        self._length = len(frames)
        self.last_frame = frames[-1]
        self._pid = os.getpid()
        folder = os.path.dirname(path)
        video = VideoWriter(folder, path, fps, max_height, enlarge=is_tiny(frames[0]))
        for frame in frames:
            video.add(frame)
        self._video: VideoWriter | None = video

    def append(self, frame: Any) -> None:
        self._length += 1
        self.last_frame = frame
        video = self._video
        if video and os.getpid() == self._pid:  # else its ffmpeg belongs to the parent process
            with guarded("encode", self._path, _CURE) as attempt:
                video.add(frame)
            if attempt.failed:
                self.discard()

    def extend(self, frames: Iterable[Any]) -> None:
        for frame in frames:
            self.append(frame)

    def __iadd__(self, frames: Iterable[Any]) -> FrameStream:  # type: ignore[misc]
        self.extend(frames)
        return self

    def __len__(self) -> int:
        return self._length

    def finish(self) -> str | None:
        """The whole file, under a hidden name. If there is none, a warning has said why."""
        video = self._video
        if video:
            with guarded("encode", self._path, _CURE):
                return video.finish()
        return None

    def discard(self) -> None:
        video = self._video
        self._video = None
        if video:
            video.discard()

    def __reduce__(self) -> tuple[type[list[Any]], tuple[()]]:
        return list, ()  # a copied or pickled env cannot share the ffmpeg process

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise RuntimeError(
            "recorded_frames holds no frames while wandb_gym_bridge encodes them as they come. "
            "To read them, use configure(stream=False) or unset WANDB_GYM_BRIDGE_STREAM."
        )

    __getitem__ = __setitem__ = __delitem__ = __iter__ = __add__ = __radd__ = _refuse
    copy = pop = insert = clear = __array__ = _refuse
