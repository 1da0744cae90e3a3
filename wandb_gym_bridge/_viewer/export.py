"""Writes the page into a folder, from which it opens with no server."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from .._core.clip import new_id
from .._record.draw.request import RenderRequest
from .._record.episodes.episode import Episode
from . import data, page_files
from .kept_runs import KeptRun, NoRun, find_runs
from .out_folder import OWN, OutFolder

DEFAULT_FOLDER = "episodes"
_CONTENTS = "contents.json"
_DATA_TAG = '<script id="exported" type="application/json">'
_ASSET = re.compile(r'(?<=src=")(?=\w)|(?<=stylesheet" href=")')


class _Contents(Struct):
    """All that is on the page. It outlasts the runs' own folders."""

    # If this file is lost, the next has another id, and so leaves the earlier page as it is.
    id: str = msgspec.field(default_factory=new_id)
    runs: dict[str, data.Run] = {}  # by id
    arguments: dict[str, list[str]] = {}  # by the run's id
    cameras: dict[str, str] = {}  # of each video, by its episode's key


class _Recording(Struct):
    steps: data.Steps | None
    timing: data.Timing | None = None
    video: bytes = b""  # as base64
    problem: str = ""


class Export:
    """Adds `runs` to the folder's page, which opens with the episodes whose keys are `opening`."""

    def __init__(self, out: OutFolder, runs: Sequence[KeptRun], opening: list[str]) -> None:
        self._out = out
        self._opening = opening
        self._has_assets = False
        earlier = out.read_own(_CONTENTS, _Contents)
        self._cameras = earlier.cameras
        # The folder holds only the config values that differed, so earlier runs are read again.
        runs = list(runs)
        for run_id in earlier.arguments.keys() - {run.id for run in runs}:
            runs += _reopened(run_id, earlier.arguments[run_id])
        self._arguments = {run.id: run.arguments for run in runs}
        self._runs = [self._described(run) for run in runs]

    def has_video(self, key: str, cameras: str | None) -> bool:
        return self._cameras.get(key) == (cameras or "") and self._out.has_own(f"{key}.js")

    def add(self, run: KeptRun, episode: Episode, request: RenderRequest | None) -> None:
        """With the video that came of `request`, or why none did. It is on the page at once."""
        key = data.key_of(run, episode)
        recording = _recording(run, episode, request)
        with self._out.locked():
            contents = self._contents()
            if request and request.look and request.video:
                contents.cameras[key] = request.look.cameras or ""
            if recording.video or key not in contents.cameras:  # a failure replaces no video
                script = b'recordings.set("%s", %s);' % (key.encode(), _encoded(recording))
                self._out.write_own(f"{key}.js", script)
            for each in contents.runs[run.id].episodes:
                each.is_recorded |= each.key == key
            self._write(contents)

    def finish(self) -> Path:
        """Returns the page's path."""
        with self._out.locked():
            return self._write(self._contents())

    def _described(self, run: KeptRun) -> data.Run:
        described = data.described(run)
        command = ["wandb-gym-bridge", "render", *run.arguments]
        if self._out.folder != Path(DEFAULT_FOLDER):
            command += ["--out", str(self._out.folder)]
        for each in described.episodes:
            each.command = shlex.join([*command, "--id", each.id])
        return described

    def _contents(self) -> _Contents:
        """What the folder has by now, which another command may have added to, and our runs."""
        contents = self._out.read_own(_CONTENTS, _Contents)
        contents.arguments.update(self._arguments)
        for run in self._runs:
            contents.runs[run.id] = _merged(contents.runs.get(run.id, run), run)
        return contents

    def _write(self, contents: _Contents) -> Path:
        runs = list(contents.runs.values())
        shown = _compared(runs, {run.id for run in self._runs})
        for run, each in zip(runs, shown, strict=True):
            contents.runs[run.id] = msgspec.structs.replace(run, config=each.config)
        self._out.write_own(_CONTENTS, msgspec.json.encode(contents))
        if not self._has_assets:
            for name, path in page_files.assets().items():
                self._out.write_own(name, path.read_bytes())
            self._has_assets = True
        catalogue = _encoded(data.Catalogue(runs=shown, opening=self._opening)).decode()
        page = _ASSET.sub(f"{OWN}/", page_files.INDEX.read_text(encoding="utf-8"))
        page = page.replace(_DATA_TAG, _DATA_TAG + catalogue)
        return self._out.write(f"page {contents.id}", "index.html", page.encode())


def _compared(runs: list[data.Run], read_now: set[str]) -> list[data.Run]:
    """Of a run that is gone, only the values that were shown are known. Those stay."""
    shown = data.compared(runs)
    known = {key for run in runs if run.id not in read_now for key in run.config}
    fresh = data.compared([run for run in runs if run.id in read_now])
    keys = known.union(*(run.config for run in fresh))
    for run, each in zip(runs, shown, strict=True):
        each.config = {key: value for key, value in run.config.items() if key in keys}
    return shown


def _reopened(run_id: str, arguments: list[str]) -> list[KeptRun]:
    try:
        runs = find_runs(arguments, lambda _text: None)
    except (NoRun, OSError, ValueError):
        return []
    return [run for run in runs if run.id == run_id and run.refresh() and run.series]


def _merged(earlier: data.Run, now: data.Run) -> data.Run:
    """What was rendered stays, though its stretch has been merged or its job removed."""
    jobs = {line.job for line in now.lines}
    recorded = {each.key for each in earlier.episodes if each.is_recorded}
    episodes = {
        each.key: each for each in earlier.episodes if each.is_recorded or each.job not in jobs
    }
    for each in now.episodes:
        episodes[each.key] = msgspec.structs.replace(each, is_recorded=each.key in recorded)
    lines = [line for line in earlier.lines if line.job not in jobs] + now.lines
    return msgspec.structs.replace(now, lines=lines, episodes=list(episodes.values()))


def _recording(run: KeptRun, episode: Episode, request: RenderRequest | None) -> _Recording:
    try:
        steps = data.steps(run.steps(episode))
    except (OSError, ValueError):  # it was merged away while it was rendered
        steps = None
    if request is None or request.rendered is None:
        return _Recording(steps)
    if not request.video:
        return _Recording(steps, problem=request.rendered.warning)
    return _Recording(steps, data.timing(request.rendered), request.video)


def _encoded(content: object) -> bytes:
    """JSON in which no name can end a script."""
    return msgspec.json.encode(content).replace(b"<", b"\\u003c")
