"""Converts our copy of a video to what every browser plays."""

from __future__ import annotations

import signal
import time
from pathlib import Path

from .._core import files
from . import ffmpeg
from .probe import Probe, probe

MAX_SECONDS = 600.0
_EVEN = "scale=out_range=tv,format=yuv444p,pad=ceil(iw/2)*2:ceil(ih/2)*2"


class Conversion:
    def __init__(self, file: Path, found: Probe) -> None:
        self._file = file
        self._start = time.monotonic()
        video = ["-c:v", "copy"] if found.playable_pictures else ["-vf", _EVEN, *ffmpeg.h264()]
        # Left to guess, ffmpeg would take a playlist for one, and read what that points to.
        source = ["-protocol_whitelist", "file", "-f", found.container, "-i", f"file:{file}"]
        streams = ["-map", "0:v:0", "-map", "0:a:0?", "-map_metadata", "-1", "-c:a", "aac"]
        self._arguments = [*source, *streams, *video]
        self._ffmpeg = ffmpeg.Ffmpeg(self._arguments, files.draft_in(file.parent))

    @property
    def age(self) -> float:
        return time.monotonic() - self._start

    def is_over(self) -> bool:
        if self._ffmpeg.process.poll() == -signal.SIGINT:  # before it left our process group
            self._ffmpeg.release()
            self._ffmpeg = ffmpeg.Ffmpeg(self._arguments, self._ffmpeg.output)
        return self._ffmpeg.process.returncode is not None or self.age > MAX_SECONDS

    def apply(self) -> Probe:
        """Put the result in the file's place, or raise and leave the file as it was."""
        try:
            if self._ffmpeg.process.returncode is None:
                raise ffmpeg.FfmpegError(f"ffmpeg took over {MAX_SECONDS:g} s")
            if self._ffmpeg.process.returncode:
                raise self._ffmpeg.failure()
            found = probe(self._ffmpeg.output)
            files.replace(self._ffmpeg.output, self._file)
            return found
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._ffmpeg.release()
