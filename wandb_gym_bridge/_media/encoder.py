"""Feeds frames to ffmpeg from a thread, so that the caller seldom waits for it."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import sys
import weakref
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from .._core import files
from .._core.threads import OurThread
from . import ffmpeg
from .frames import Frame

# Enough to hide jitter; the stop has to wait for all of them.
MIN_QUEUE_FRAMES = 4
MAX_QUEUE_FRAMES = 24
QUEUE_BYTES = 10_000_000
STALL_SECONDS = 60.0
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default


class Encoder:
    """One ffmpeg process, fed frames from a bounded queue.

    `SimpleQueue` is the only means of waiting here, because a signal's handler may come back in.
    """

    def __init__(self, folder: str, first: Frame, arguments: list[str]) -> None:
        self._ffmpeg = ffmpeg.Ffmpeg(arguments, files.draft_in(folder), subprocess.PIPE)
        self._frames: SimpleQueue[Frame | None] = SimpleQueue()
        self._room: SimpleQueue[None] = SimpleQueue()
        capacity = min(max(QUEUE_BYTES // first.nbytes, MIN_QUEUE_FRAMES), MAX_QUEUE_FRAMES)
        for _ in range(capacity):
            self._room.put(None)
        # Also runs if the encoder is dropped, or still open at exit.
        self.discard = weakref.finalize(self, _release, self._ffmpeg, self._frames)
        feed = functools.partial(_feed, self._frames, self._room, self._ffmpeg.process)
        self._feeder = OurThread("encoder", feed)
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
