"""From frames to an mp4, for every caller. Imports numpy, so it is loaded only when needed."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from .._core import files
from . import ffmpeg
from .frames import Frame, FrameConverter

# Enough to hide jitter; the stop has to wait for all of them.
MIN_QUEUE_FRAMES, MAX_QUEUE_FRAMES, QUEUE_BYTES = 4, 24, 10_000_000
STALL_SECONDS = 60.0
_ENLARGED = 256  # the most pixels on the longer side
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default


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
            if self._keyframe_interval:
                arguments += ["-g", str(self._keyframe_interval)]
            self._encoder = Encoder(self._folder, self._held[0], arguments)
        while self._held:
            self._encoder.write(self._held.pop(0))
        return self._encoder


class Encoder:
    """One ffmpeg process, fed frames from a bounded queue.

    `SimpleQueue` is the only means of waiting here, because a signal's handler may come back in.
    """

    def __init__(self, folder: str, first: Frame, arguments: list[str]) -> None:
        self._ffmpeg = ffmpeg.Ffmpeg(arguments, files.draft_in(folder), subprocess.PIPE)
        self._frames: SimpleQueue[Frame | None] = SimpleQueue()
        self._room: SimpleQueue[None] = SimpleQueue()
        for _ in range(min(max(QUEUE_BYTES // first.nbytes, MIN_QUEUE_FRAMES), MAX_QUEUE_FRAMES)):
            self._room.put(None)
        # Also runs if the encoder is dropped, or still open at exit.
        self.discard = weakref.finalize(self, _release, self._ffmpeg, self._frames)
        self._feeder = threading.Thread(
            target=_feed,
            args=(self._frames, self._room, self._ffmpeg.process),
            name="wandb-gym-bridge-encoder",
            daemon=True,
        )
        assert self._ffmpeg.process.stdin
        _pipes.add(self._ffmpeg.process.stdin)
        self._feeder.start()

    def write(self, frame: Frame) -> None:
        """Waits while the queue is full, so no frame is dropped."""
        if self._ffmpeg.process.returncode:
            raise self._ffmpeg.failure()
        try:
            self._room.get(timeout=STALL_SECONDS)
        except Empty:
            raise _stalled() from None
        self._frames.put(frame)

    def finish(self) -> Path:
        """The whole file, which is there until `discard`."""
        self._frames.put(None)
        self._feeder.join(STALL_SECONDS)
        if self._feeder.is_alive():
            raise _stalled()
        if self._ffmpeg.process.returncode:
            raise self._ffmpeg.failure()
        return self._ffmpeg.output


def _stalled() -> ffmpeg.FfmpegError:
    return ffmpeg.FfmpegError(f"ffmpeg made no progress for {STALL_SECONDS:g} s")


def arguments_for(first: Frame, fps: float, max_height: int | None, enlarge: bool) -> list[str]:
    height, width, _ = first.shape
    # A browser smears a tiny video. An even factor keeps colours sharp in yuv420p too.
    times = min(_ENLARGED // max(height, width), (max_height or _ENLARGED) // height) // 2 * 2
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


def _feed(
    frames: SimpleQueue[Frame | None], room: SimpleQueue[None], process: subprocess.Popen[bytes]
) -> None:
    assert process.stdin
    with process.stdin as pipe:
        _widen(pipe)
        while (frame := frames.get()) is not None:
            room.put(None)
            try:
                rest = frame.data.cast("B")
                while rest:
                    rest = rest[pipe.write(rest) :]
            except OSError:  # ffmpeg is gone. Keep emptying the queue, until `write` reports it.
                process.wait()
    room.put(None)  # for a `write` that a signal's handler interrupted with `finish`
    process.wait()  # here, as `wait` with a timeout polls, adding up to 50 ms to every stop


def _release(process: ffmpeg.Ffmpeg, frames: SimpleQueue[Frame | None]) -> None:
    frames.put(None)
    process.release()


def _widen(pipe: IO[bytes]) -> None:
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


_pipes: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    """ffmpeg sees the end of its input only when every copy of the pipe is closed."""
    for pipe in list(_pipes):
        pipe.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)
