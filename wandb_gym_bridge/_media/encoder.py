"""One ffmpeg process, fed from a bounded queue."""

from __future__ import annotations

import contextlib
import os
import queue
import subprocess
import sys
import tempfile
import threading
import uuid
import weakref
from pathlib import Path
from typing import IO

from .frames import Frame

QUEUE_FRAMES = 4  # enough to hide jitter; the stop has to wait for all of them
STALL_SECONDS = 60.0
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default
# The fastest preset whose files are about as small as moviepy's: see docs/performance.md.
_X264 = ["-preset", "veryfast", "-crf", "24"]
_X264 += ["-x264-params", "weightp=0:scenecut=0:trellis=1:b-adapt=0"]


class EncoderError(RuntimeError):
    """ffmpeg died or stalled."""


def ffmpeg_path() -> str:
    import imageio_ffmpeg

    return str(imageio_ffmpeg.get_ffmpeg_exe())


class Encoder:
    """Writes a hidden file in `folder`, which only `save` gives a name."""

    def __init__(self, folder: str, first: Frame, fps: float, max_height: int | None) -> None:
        self._part = Path(folder, f".{uuid.uuid4().hex}.part").absolute()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `_release` closes it
        try:
            self._process = subprocess.Popen(
                _command(first, fps, max_height, self._part),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C must leave it time to finish the clip
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except BaseException:
            self._log.close()
            raise
        pipe = self._process.stdin
        assert pipe
        _pipes.add(pipe)
        _widen(pipe)
        self._queue: queue.Queue[Frame | None] = queue.Queue(QUEUE_FRAMES)
        self._feeder = threading.Thread(
            target=_feed,
            args=(self._queue, pipe, self._process),
            name="wandb-gym-bridge-encoder",
            daemon=True,
        )
        # Also runs if the encoder is dropped, or still open at exit.
        self.discard = weakref.finalize(
            self, _release, os.getpid(), self._process, self._queue, self._log, self._part
        )
        self._feeder.start()
        self.write(first)

    def write(self, frame: Frame) -> None:
        """Waits while the queue is full, so no frame is dropped."""
        if self._process.poll() is not None:
            raise self._failure()
        self._put(frame)

    def save(self, path: str) -> None:
        self._put(None)
        self._feeder.join(STALL_SECONDS)
        if self._feeder.is_alive():
            raise self._stalled()
        if self._process.returncode:
            raise self._failure()
        self._part.replace(path)
        self.discard()

    def _put(self, item: Frame | None) -> None:
        try:
            self._queue.put(item, timeout=STALL_SECONDS)
        except queue.Full:
            raise self._stalled() from None

    def _stalled(self) -> EncoderError:
        self.discard()
        return EncoderError(f"ffmpeg made no progress for {STALL_SECONDS:g} s")

    def _failure(self) -> EncoderError:
        self._log.seek(0)
        message = " ".join(self._log.read().decode(errors="replace").split())[:500]
        self.discard()
        return EncoderError(f"ffmpeg exited with {self._process.returncode}: {message}")


def _command(first: Frame, fps: float, max_height: int | None, output: Path) -> list[str]:
    height, width, _ = first.shape
    resize = []  # yuv420p needs even sizes
    if max_height and height + height % 2 > max_height:
        resize = ["-vf", f"scale=-2:{max_height // 2 * 2}:flags=area"]
    elif height % 2 or width % 2:
        resize = ["-vf", f"pad={width + width % 2}:{height + height % 2}"]
    return [
        *(ffmpeg_path(), "-loglevel", "error", "-f", "rawvideo", "-pix_fmt", "rgb24"),
        *("-video_size", f"{width}x{height}", "-framerate", f"{fps:.6g}", "-i", "pipe:0"),
        *(*resize, "-c:v", "libx264", *_X264, "-pix_fmt", "yuv420p"),
        *("-movflags", "+faststart", "-f", "mp4", f"file:{output}"),
    ]


def _feed(
    frames: queue.Queue[Frame | None], pipe: IO[bytes], process: subprocess.Popen[bytes]
) -> None:
    with pipe:
        while (frame := frames.get()) is not None:
            # If ffmpeg is gone, keep emptying the queue: `write` reports it, and never waits.
            with contextlib.suppress(OSError):
                rest = frame.data.cast("B")
                while rest:
                    rest = rest[pipe.write(rest) :]
    process.wait()  # here, as `wait` with a timeout polls, adding up to 50 ms to every stop


def _release(
    owner: int,
    process: subprocess.Popen[bytes],
    frames: queue.Queue[Frame | None],
    log: IO[bytes],
    part: Path,
) -> None:
    if os.getpid() != owner:
        return
    process.kill()
    process.wait()
    with contextlib.suppress(queue.Full):
        frames.put(None, timeout=1)
    log.close()
    with contextlib.suppress(OSError):
        part.unlink()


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
