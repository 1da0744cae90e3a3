"""From frames to an mp4, for every caller. Imports numpy, so it is loaded only when needed."""

from __future__ import annotations

from typing import Any

from . import ffmpeg
from .encoder import Encoder
from .frames import Frame, FrameConverter

_ENLARGED = 256  # the most pixels on the longer side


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
        keyframe_interval: int | None = None,
    ) -> None:
        self.frames = 0
        self._keyframe_interval = keyframe_interval
        self._folder = folder
        self._fps = fps
        self._max_height = max_height
        self._held_bytes = held_bytes
        self._enlarge = enlarge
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
            if self._keyframe_interval:
                arguments += ["-g", str(self._keyframe_interval)]
            self._encoder = Encoder(self._folder, self._held[0], arguments)
        while self._held:
            self._encoder.write(self._held.pop(0))
        return self._encoder


def arguments_for(first: Frame, fps: float, max_height: int | None, enlarge: bool) -> list[str]:
    height, width, _ = first.shape
    # A browser smears a tiny video. An even factor keeps colours sharp in yuv420p too.
    times = min(_ENLARGED // max(height, width), (max_height or _ENLARGED) // height)
    times -= times % 2
    resize = []  # yuv420p needs even sizes
    if enlarge and times:
        resize = ["-vf", f"scale={width * times}:{height * times}:flags=neighbor"]
    elif max_height and height + height % 2 > max_height:
        resize = ["-vf", f"scale=-2:{max_height // 2 * 2}:flags=area"]
    elif height % 2 or width % 2:
        resize = ["-vf", f"pad={width + width % 2}:{height + height % 2}"]
    return [
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}"),
        *("-framerate", f"{fps:.6g}", "-i", "pipe:0"),
        *("-sws_flags", "neighbor", *resize, *ffmpeg.h264()),  # the cheapest way to YUV
    ]
