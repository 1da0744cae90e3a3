"""Finds and starts ffmpeg."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import imageio_ffmpeg

# The fastest preset whose files are about as small as moviepy's: see docs/performance.md.
X264 = ["-preset", "veryfast", "-crf", "24"]
X264 += ["-x264-params", "weightp=0:scenecut=0:trellis=1:b-adapt=0"]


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
