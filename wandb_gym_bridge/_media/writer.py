"""From frames to an mp4, for every caller. Imports numpy, so it is loaded only when needed."""

from __future__ import annotations

from typing import Any

from .encoder import Encoder, arguments_for
from .frames import Frame, FrameConverter


class VideoWriter:
    """Encodes frames as they come, into a hidden file in `folder`.

    It starts ffmpeg only past `held_bytes` of frames, for callers who discard most videos.
    """

    def __init__(
        self,
        folder: str,
        name: str,
        fps: float,
        max_height: int | None,
        held_bytes: int = 0,
        *,
        enlarge: bool = False,
    ) -> None:
        self.frames = 0
        self._folder, self._fps, self._max_height = folder, fps, max_height
        self._held_bytes, self._enlarge = held_bytes, enlarge
        self._convert = FrameConverter(name)
        self._held: list[Frame] = []
        self._encoder: Encoder | None = None

    @property
    def is_encoding(self) -> bool:
        return self._encoder is not None

    def add(self, image: Any) -> None:
        frame = self._convert(image)
        self._held.append(frame)
        self.frames += 1
        if self._encoder or self.frames * frame.nbytes > self._held_bytes:
            self._encode_held()

    def finish(self) -> str:
        """The whole file's path. Publish or move it, and then call `discard`."""
        if not self.frames:
            raise ValueError("a video needs at least one frame")
        return str(self._encode_held().finish())

    def discard(self) -> None:
        self._held = []
        if self._encoder:
            self._encoder.discard()

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *_error: object) -> None:
        self.discard()

    def _encode_held(self) -> Encoder:
        if self._encoder is None:
            arguments = arguments_for(self._held[0], self._fps, self._max_height, self._enlarge)
            self._encoder = Encoder(self._folder, self._held[0], arguments)
        while self._held:
            self._encoder.write(self._held.pop(0))
        return self._encoder
