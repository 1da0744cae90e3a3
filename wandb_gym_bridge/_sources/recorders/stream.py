"""What a streaming recorder has in place of its list of frames."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NoReturn

from ..._guard import guarded
from ..._media.encoder import Encoder
from ..._media.frames import FrameConverter

_CURE = "That clip is lost. If this repeats, turn the `stream` setting off."


class FrameStream:
    """Encodes what is appended. It has a length, which recorders use, but no contents."""

    def __init__(self, frames: list[Any], path: str, fps: float, max_height: int | None) -> None:
        """Raises if ffmpeg cannot start, and leaves `frames` as they were."""
        self._path = path
        self._convert = FrameConverter(path)
        first = self._convert(frames[0])
        self._encoder: Encoder | None = Encoder(os.path.dirname(path), first, fps, max_height)
        self._pid = os.getpid()
        self._length = 1
        self.extend(frames[1:])

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, whose ffmpeg belongs to the parent."""
        return os.getpid() != self._pid

    def append(self, frame: Any) -> None:
        self._length += 1
        if self._encoder and not self.inherited:
            with guarded("encode", self._path, _CURE) as attempt:
                self._encoder.write(self._convert(frame))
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

    def save(self, path: str) -> bool:
        """Returns whether the file is whole. If not, a warning has said why."""
        if not self._encoder or self.inherited:
            return False
        with guarded("encode", path, _CURE) as attempt:
            self._encoder.save(path)
        self.discard()
        return not attempt.failed

    def discard(self) -> None:
        if self._encoder:
            self._encoder.discard()
        self._encoder = None

    def __reduce__(self) -> tuple[type[list[Any]], tuple[()]]:
        return list, ()  # a copied or pickled env cannot share the ffmpeg process

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise RuntimeError(
            "recorded_frames holds no frames while wandb_gym_bridge encodes them as they come. "
            "To read them, use configure(stream=False) or unset WANDB_GYM_BRIDGE_STREAM."
        )

    __getitem__ = __setitem__ = __delitem__ = __iter__ = __add__ = __radd__ = _refuse
    copy = pop = insert = clear = __array__ = _refuse
