"""From frames to an mp4, for every caller. Imports numpy, so it is loaded only when needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import ffmpeg
from .encoder import Encoder
from .frames import Frame, FrameConverter

SEEKABLE = ("-g", "10")  # to show a frame, a player decodes all since the last keyframe
_ENLARGED = 256  # the most pixels on the longer side


class VideoWriter:
    """Encodes frames as they come, into a hidden file in `folder`. `options` are x264's."""

    def __init__(
        self,
        folder: str,
        name: str,
        fps: float,
        max_height: int | None,
        *,
        enlarge: bool = False,
        options: Sequence[str] = (),
    ) -> None:
        self.frames = 0
        self._options = options
        self._folder = folder
        self._fps = fps
        self._max_height = max_height
        self._enlarge = enlarge
        self._convert = FrameConverter(name)
        self._encoder: Encoder | None = None

    def add(self, image: Any) -> None:
        frame = self._convert(image)
        if self._encoder is None:
            arguments = arguments_for(frame, self._fps, self._max_height, self._enlarge)
            self._encoder = Encoder(self._folder, frame, [*arguments, *self._options])
        self.frames += 1
        self._encoder.write(frame)

    def finish(self) -> str:
        """The whole file's path. Publish or move it, and then call `discard`."""
        if self._encoder is None:
            raise ValueError("a video needs at least one frame")
        return str(self._encoder.finish())

    def discard(self) -> None:
        if self._encoder:
            self._encoder.discard()

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *_error: object) -> None:
        self.discard()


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
    rate = f"{fps:.6g}"
    return [
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-video_size", f"{width}x{height}"),
        *("-framerate", rate, "-i", "pipe:0"),
        *("-r", rate),  # or ffmpeg guesses a common rate, and drops frames to fit it
        *("-sws_flags", "neighbor", *resize, *ffmpeg.h264()),  # the cheapest way to YUV
    ]
