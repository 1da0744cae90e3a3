"""One episode's frames, on an env runner."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from .._media.encoder import Encoder
from .._media.frames import Frame, FrameConverter

# Most episodes lose, and a short one costs less to hold than an ffmpeg process to start.
HELD_BYTES = 16_000_000


class Film:
    """Holds frames up to `HELD_BYTES`, and from there on encodes them as they come."""

    def __init__(self, fps: float, max_height: int | None) -> None:
        self.frames = 0
        self.cut_short = False
        self._fps, self._max_height = fps, max_height
        self._convert = FrameConverter("an RLlib episode")
        self._held: list[Frame] = []
        self._encoding: tuple[Encoder, tempfile.TemporaryDirectory[str]] | None = None
        self._mp4: bytes | None = None

    def add(self, image: Any) -> None:
        self.frames += 1
        self._held.append(self._convert(image))
        if self._encoding or self.frames * self._held[0].nbytes > HELD_BYTES:
            self._encode_held()

    def end(self) -> None:
        """Let its ffmpeg process go, if it has one."""
        if self._encoding:
            self.mp4()

    def mp4(self) -> bytes:
        if self._mp4 is None:
            try:
                encoder, folder = self._encode_held()
                path = os.path.join(folder.name, "episode.mp4")
                encoder.save(path)
                self._mp4 = Path(path).read_bytes()
            finally:
                self.discard()
        return self._mp4

    def discard(self) -> None:
        if self._encoding:
            encoder, folder = self._encoding
            encoder.discard()
            folder.cleanup()
        self._encoding, self._held = None, []

    def _encode_held(self) -> tuple[Encoder, tempfile.TemporaryDirectory[str]]:
        held, self._held = self._held, []
        if self._encoding is None:
            folder = tempfile.TemporaryDirectory(prefix="wandb-gym-bridge-")
            self._encoding = Encoder(folder.name, held.pop(0), self._fps, self._max_height), folder
        for frame in held:
            self._encoding[0].write(frame)
        return self._encoding
