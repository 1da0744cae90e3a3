"""Renders the videos that a page asks for, and keeps them for next time."""

import contextlib
import os
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from .._core import files
from .._record.draw.request import RenderRequest
from .._record.run_process.render_process import RenderProcess
from . import cache, data
from .live_runs import LiveRuns
from .previews import Preview, Previews

MAX_PROCESSES = 4  # as many as play side by side
FORGET_SECONDS = 3.0  # after a page last asked
STALLED_SECONDS = 4.0  # without a frame, until the page offers normal priority


class Status(msgspec.Struct, omit_defaults=True):
    """A video, a problem, or else the progress."""

    video: str = ""  # its name in `OnDemand.folder`
    timing: data.Timing | None = None
    problem: str = ""
    has_begun: bool = False
    share: float = 0.0
    is_stalled: bool = False


@dataclass(eq=False)
class _Wanted:
    request: RenderRequest
    name: str  # of its files
    status: Status
    asked: float = 0.0
    is_hurried: bool = False
    process: RenderProcess | None = None


class OnDemand:
    """`status` is for any thread. One thread calls `poll` often, and `close` at the end."""

    def __init__(self, runs: LiveRuns, is_trusted: bool) -> None:
        self._runs = runs
        self._is_trusted = is_trusted
        self._lock = threading.Lock()
        self._wanted: dict[tuple[str, str], _Wanted] = {}  # by episode and camera
        self._previews = Previews()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = _cache_folder() or Path(self._scratch.name)

    def status(self, key: str, camera: str, is_hurried: bool) -> Status:
        """A render lasts only while it is asked for. Raises as `LiveRuns.render_request` does."""
        with self._lock:
            wanted = self._asked_for(key, camera)
            wanted.is_hurried |= is_hurried
            return wanted.status

    def preview(self, key: str, camera: str, step: int) -> Preview | None:
        """The frame nearest to that step, with no wait for the video. Raises as `status` does."""
        with self._lock:
            request = self._asked_for(key, camera).request
        needs_none = request.episode.kept_code or request.episode.capture == "frames"
        return None if needs_none else self._previews.frame(request, step)

    def poll(self) -> None:
        self._previews.poll()
        with self._lock:
            for key, wanted in list(self._wanted.items()):
                try:
                    self._advance(wanted)
                except OSError as error:
                    _stop(wanted)
                    wanted.status = Status(problem=f"Could not write its video: {error}.")
                if time.monotonic() - wanted.asked > FORGET_SECONDS:
                    _stop(wanted)
                    del self._wanted[key]

    def close(self) -> None:
        self._previews.close()
        with self._lock:
            for wanted in self._wanted.values():
                _stop(wanted)
            self._scratch.cleanup()

    def _asked_for(self, key: str, camera: str) -> _Wanted:
        wanted = self._wanted.get((key, camera))
        is_removed = (
            wanted and wanted.status.video and not (self.folder / wanted.status.video).exists()
        )
        if wanted is None or is_removed:
            wanted = self._wanted[key, camera] = self._want(key, camera)
        wanted.asked = time.monotonic()
        return wanted

    def _want(self, key: str, camera: str) -> _Wanted:
        request = self._runs.render_request(key, data.player_look(camera), self._is_trusted)
        name = cache.name_for(f"{key} {camera}".encode() + request.episode.data)
        try:
            os.utime(self.folder / f"{name}.mp4")  # it is in use, so it is the last to go
            text = (self.folder / f"{name}.json").read_bytes()
            status = Status(f"{name}.mp4", msgspec.json.decode(text, type=data.Timing))
        except (OSError, msgspec.DecodeError):
            status = Status()
        return _Wanted(request, name, status)

    def _advance(self, wanted: _Wanted) -> None:
        if wanted.status.video or wanted.status.problem:
            return
        if wanted.request.rendered:
            wanted.status = self._keep(wanted)
            return
        if wanted.process and wanted.process.idle and wanted.is_hurried:
            _stop(wanted)  # a priority once lowered stays low
        if not wanted.process:
            if sum(bool(each.process) for each in self._wanted.values()) >= MAX_PROCESSES:
                return
            look = data.player_look(None)
            is_idle = not wanted.is_hurried
            wanted.process = RenderProcess([wanted.request], look, self._scratch.name, is_idle)
        process = wanted.process
        if list(process.collect()):
            _stop(wanted)
            wanted.status = self._keep(wanted)
        else:
            wanted.status = Status(
                has_begun=True,
                is_stalled=process.idle and process.stalled_seconds() >= STALLED_SECONDS,
                share=process.states_seen / (wanted.request.episode.steps + 1),
            )

    def _keep(self, wanted: _Wanted) -> Status:
        rendered = wanted.request.rendered
        assert rendered
        if not wanted.request.video:
            return Status(problem=rendered.warning)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)  # a cache may be removed at any time
        cache.trim(self.folder, cache.MAX_BYTES - len(wanted.request.video))
        timing = data.timing(rendered)
        files.write_whole(self.folder / f"{wanted.name}.mp4", wanted.request.video)
        files.write_whole(self.folder / f"{wanted.name}.json", msgspec.json.encode(timing))
        return Status(f"{wanted.name}.mp4", timing)


def _stop(wanted: _Wanted) -> None:
    if wanted.process:
        wanted.process.close()
        wanted.process = None


def _cache_folder() -> Path | None:
    """None if the home folder cannot be written."""
    folder = cache.folder() / "videos"
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    return None
