"""Writes the page into a folder, from which it opens with no server."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from .._core.clip import new_id
from .._record.draw.request import RenderRequest
from .._record.episodes.episode import Episode
from .._record.episodes.slice import Slice
from . import data, page_files
from .kept_runs import KeptRun, NoRun, find_runs
from .lines import Line, line_of
from .out_folder import OWN, OutFolder

DEFAULT_FOLDER = "episodes"
_CONTENTS = "contents.json"
_DATA_TAG = '<script id="exported" type="application/json">'
_WAITING = "Reading the runs"
_NO_SCRIPTS = f"If this stays, the folder {OWN} is missing beside this page. Copy them together."
_ASSET = re.compile(r'(?<=src=")(?=\w)|(?<=stylesheet" href=")')

# A page on disk may load a script, but may not fetch a file, nor read the pixels of a video file.
Script = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\.js\Z")]


class _Job(data.Job):
    script: Script  # that holds its lines


class _Recorded(Struct):
    run: str
    job: str
    line: Line  # of its row alone, which stays though its job's rows may merge or go
    script: Script  # that holds its `_Recording`
    has_video: bool
    cameras: str


class _Contents(Struct):
    """All that is on the page. It outlasts the runs' own folders."""

    # If this file is lost, the next has another id, and so leaves the earlier page as it is.
    id: str = msgspec.field(default_factory=new_id)
    runs: dict[str, data.Run] = {}  # by id
    jobs: dict[str, _Job] = {}  # by their script
    recorded: dict[str, _Recorded] = {}  # by the episode's key


class _Exported(Struct):
    runs: list[data.Run]
    jobs: list[_Job]
    recorded: dict[str, _Recorded]
    playing: list[str]
    commands: dict[str, str]  # that add an episode, given its id. By run


class _Recording(Struct):
    opened: data.Opened
    timing: data.Timing | None = None
    video: bytes = b""  # as base64
    problem: str = ""


class Export:
    """Adds `runs` to the folder's page, which opens with the episodes whose keys are `playing`."""

    def __init__(
        self, out: OutFolder, runs: Sequence[KeptRun], playing: list[str], is_one_file: bool
    ) -> None:
        self._out = out
        self._is_one_file = is_one_file  # in the end, for which `out` is only scratch
        self._playing = playing
        self._earlier = out.read_own(_CONTENTS, _Contents)
        # The folder holds only the config values that differed, so earlier runs are read again.
        others = self._earlier.runs.keys() - {run.id for run in runs}
        self._runs = [*runs, *(run for run_id in others for run in _reopened(run_id))]
        self._jobs: dict[str, _Job] | None = None  # once their scripts are written

    def has_video(self, key: str, cameras: str | None) -> bool:
        known = self._earlier.recorded.get(key)
        is_same = known and known.has_video and known.cameras == (cameras or "")
        return bool(known and is_same and self._out.has_own(known.script))

    def add(self, run: KeptRun, episode: Episode, request: RenderRequest | None) -> None:
        """With the video that came of `request`, or why none did. It is on the page at once."""
        key = data.key_of(run, episode)
        recording = _recording(run, episode, request)
        with self._out.locked():
            contents = self._contents()
            known = contents.recorded.get(key)
            if recording.video or not (known and known.has_video):  # a failure replaces no video
                contents.recorded[key] = _Recorded(
                    run=run.id,
                    job=episode.job,
                    line=_line_of_one(episode),
                    script=self._write_script(key, recording),
                    has_video=bool(recording.video),
                    cameras=(request and request.look and request.look.cameras) or "",
                )
            self._write(contents)

    def finish(self) -> Path:
        """Returns the page's path."""
        with self._out.locked():
            return self._write(self._contents())

    def _contents(self) -> _Contents:
        """What the folder has by now, which another command may have added to, and our runs."""
        contents = self._out.read_own(_CONTENTS, _Contents)
        if self._jobs is None:
            self._jobs = {job.script: job for run in self._runs for job in self._write_jobs(run)}
            for name, path in page_files.assets().items():
                self._out.write_own(name, path.read_bytes())
        contents.jobs.update(self._jobs)
        contents.runs = _compared(contents.runs, list(map(data.described, self._runs)))
        return contents

    def _write_jobs(self, run: KeptRun) -> list[_Job]:
        jobs = []
        for name, job in run.jobs.items():
            lines = list(map(line_of, job.series.values()))
            jobs.append(_Job(run.id, name, "", self._write_script(f"{run.id}/{name}", lines)))
        return jobs

    def _write_script(self, key: str, content: object) -> str:
        name = f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.js"
        self._out.write_own(name, b'scripts.set("%s", %s);' % (name.encode(), _encoded(content)))
        return name

    def _write(self, contents: _Contents) -> Path:
        self._out.write_own(_CONTENTS, msgspec.json.encode(contents))
        exported = _Exported(
            runs=list(contents.runs.values()),
            jobs=list(contents.jobs.values()),
            recorded=contents.recorded,
            playing=self._playing,
            commands={run_id: self._command(run_id) for run_id in contents.runs},
        )
        page = _ASSET.sub(f"{OWN}/", page_files.INDEX.read_text(encoding="utf-8"))
        page = page if self._is_one_file else page.replace(_WAITING, _NO_SCRIPTS)
        page = page.replace(_DATA_TAG, _DATA_TAG + _encoded(exported).decode())
        return self._out.write(f"page {contents.id}", "index.html", page.encode())

    def _command(self, run_id: str) -> str:
        """It names no folder above the working one, as the page may be sent to others."""
        folder = self._out.folder.absolute()
        is_below = folder.is_relative_to(Path.cwd()) and ".." not in folder.parts
        out = str(folder.relative_to(Path.cwd())) if is_below else folder.name
        options = [] if out == DEFAULT_FOLDER else ["--out", out]
        options = ["--one-file"] if self._is_one_file else options
        return shlex.join(["wandb-gym-bridge", "render", run_id, *options, "--id"])


def _compared(earlier: dict[str, data.Run], read_now: list[data.Run]) -> dict[str, data.Run]:
    """With only the config values that differ, or that were shown of a run that is gone."""
    runs = {**earlier, **{run.id: run for run in read_now}}
    gone = earlier.keys() - {run.id for run in read_now}
    configs = [run.config for run in read_now if run.config]  # format 1 kept none
    keys = {key for one in configs for key in one if any(c.get(key) != one[key] for c in configs)}
    keys.update(key for run_id in gone for key in earlier[run_id].config)
    return {
        run.id: data.Run(run.id, run.name, {k: v for k, v in run.config.items() if k in keys})
        for run in runs.values()
    }


def _reopened(run_id: str) -> list[KeptRun]:
    try:
        runs = find_runs([run_id], lambda _text: None)
    except (NoRun, OSError, ValueError):
        return []
    return [run for run in runs if run.id == run_id and run.refresh() and run.series]


def _line_of_one(episode: Episode) -> Line:
    """Its count is 0, so that it is in no mean."""
    line = line_of(Slice.of([episode]))
    line.columns["count"] = bytes(1)
    return line


def _recording(run: KeptRun, episode: Episode, request: RenderRequest | None) -> _Recording:
    try:
        opened = data.opened(episode, run.steps(episode))
    except (OSError, ValueError):  # it was merged away while it was rendered
        opened = data.opened(episode, None)
    if request is None or request.rendered is None:
        return _Recording(opened)
    if not request.video:
        return _Recording(opened, problem=request.rendered.warning)
    return _Recording(opened, data.timing(request.rendered), request.video)


def _encoded(content: object) -> bytes:
    """JSON in which no name can end a script."""
    return msgspec.json.encode(content).replace(b"<", b"\\u003c")
