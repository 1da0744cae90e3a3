"""Finds and starts ffmpeg, and converts files with it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import imageio_ffmpeg

from .._core import files
from .probe import Probe, probe

# The fastest preset whose files are about as small as moviepy's: see docs/performance.md.
X264 = ["-preset", "veryfast", "-crf", "24"]
X264 += ["-x264-params", "weightp=0:scenecut=0:trellis=1:b-adapt=0"]
CONVERSION_SECONDS = 600.0
_EVEN = "scale=out_range=tv,format=yuv444p,pad=ceil(iw/2)*2:ceil(ih/2)*2"
# Each frame keeps its own time. Else ffmpeg guesses one rate, and drops frames to fit it.
_OWN_TIMES = ["-fps_mode", "passthrough", "-enc_time_base", "1:90000"]


class FfmpegError(RuntimeError):
    """ffmpeg died or stalled."""


class NoFfmpeg(FfmpegError):
    CURE = "Point FFMPEG_BINARY at a working ffmpeg."


def path() -> str:
    """The one that moviepy would use."""
    chosen = os.environ.get("FFMPEG_BINARY") or "ffmpeg-imageio"
    if chosen == "ffmpeg-imageio":
        return str(imageio_ffmpeg.get_ffmpeg_exe())
    return "ffmpeg" if chosen == "auto-detect" else chosen


def h264() -> list[str]:
    return ["-c:v", "libx264", *X264, "-pix_fmt", "yuv420p"]


class Ffmpeg:
    """One process, which writes an mp4 with its index at the front."""

    def __init__(self, arguments: list[str], output: Path, stdin: int = subprocess.DEVNULL) -> None:
        self.output = output
        self._owner = os.getpid()
        self._log = tempfile.TemporaryFile(dir=output.parent)  # noqa: SIM115 - see `release`
        ending = ["-movflags", "+faststart", "-f", "mp4", f"file:{output}"]
        try:
            self.process = subprocess.Popen(
                [path(), "-loglevel", "error", *arguments, *ending],
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C must leave it time to finish the clip
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            self._log.close()
            raise NoFfmpeg(error) from None

    def failure(self) -> FfmpegError:
        self._log.seek(0)
        message = " ".join(self._log.read(2000).decode(errors="replace").split())[:500]
        return FfmpegError(f"ffmpeg exited with {self.process.returncode}: {message}")

    def release(self) -> None:
        """End it, and remove its output unless that was moved. A forked child does neither."""
        if os.getpid() == self._owner:
            self.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self._log.close()
            with contextlib.suppress(OSError):
                self.output.unlink()


class Conversion:
    """Of our copy of a video, to what every browser plays."""

    def __init__(self, file: Path, found: Probe) -> None:
        self._file = file
        self._start = time.monotonic()
        encoding = ["-vf", _EVEN, *_OWN_TIMES, *h264()]
        video = ["-c:v", "copy"] if found.playable_pictures else encoding
        # Left to guess, ffmpeg would take a playlist for one, and read what that points to.
        source = ["-protocol_whitelist", "file", "-f", found.container, "-i", f"file:{file}"]
        streams = ["-map", "0:v:0", "-map", "0:a:0?", "-map_metadata", "-1", "-c:a", "aac"]
        self._arguments = [*source, *streams, *video]
        self._ffmpeg = Ffmpeg(self._arguments, files.draft_in(file.parent))

    @property
    def age(self) -> float:
        return time.monotonic() - self._start

    def is_over(self) -> bool:
        status = self._ffmpeg.process.poll()
        if status == -signal.SIGINT:  # before it left our process group
            self._restart()
        elif status and "Unrecognized option 'fps_mode'" in str(self._ffmpeg.failure()):
            # It is older than 5.1, and its own `-vsync` would lose the last frame.
            self._arguments = [each for each in self._arguments if each not in _OWN_TIMES]
            self._restart()
        return self._ffmpeg.process.returncode is not None or self.age > CONVERSION_SECONDS

    def apply(self) -> Probe:
        """Put the result in the file's place, or raise and leave the file as it was."""
        try:
            if self._ffmpeg.process.returncode is None:
                raise FfmpegError(f"ffmpeg took over {CONVERSION_SECONDS:g} s")
            if self._ffmpeg.process.returncode:
                raise self._ffmpeg.failure()
            found = probe(self._ffmpeg.output)
            files.replace(self._ffmpeg.output, self._file)
            return found
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._ffmpeg.release()

    def _restart(self) -> None:
        self._ffmpeg.release()
        self._ffmpeg = Ffmpeg(self._arguments, self._ffmpeg.output)
