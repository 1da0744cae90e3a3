"""The runs that `view` offers. Those that a page has chosen are read, also while they train."""

import contextlib
import threading
import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from .._record.draw.request import Look, RenderRequest
from .._record.episodes.episode import Episode
from . import data, finding
from .fetching import as_local
from .kept_runs import KeptRun, NoRun, Say, find_runs, runs_with_episodes, why_empty
from .lines import line_of

MAX_OPENING = 20  # runs
_SEARCH_SECONDS = 10.0  # between two searches for wandb folders, once there is one


class Catalogue(Struct):
    version: int  # of `runs`
    runs: list[data.Run] | None  # newest first. None if the page has that version
    opening: list[str]  # the runs that the command line names by now
    jobs: list[data.Job]  # of the chosen runs
    advice: str
    skipped: list[str]


class LiveRuns:
    """For any thread. Without `names`, the latest run is the one to open. Raises `NoRun`."""

    def __init__(self, names: Sequence[str], say: Say) -> None:
        self._names = names = as_local(names, say)
        self._say = say
        self._lock = threading.Lock()
        self._said: list[str] = []
        self._homes = finding.wandb_folders()
        self._searched = time.monotonic()
        self._runs: dict[str, KeptRun] = {}  # by id, oldest first
        self._offered: dict[str, data.Run] = {}
        self._version = 0
        self._lines: dict[tuple[str, str], tuple[int, bytes]] = {}  # by run and job, with a version
        self._opening = self._take_in(
            find_runs(names, self._say_once, self._homes) if names else []
        )

    def catalogue(self, known_version: str, chosen: Sequence[str] | None) -> Catalogue:
        """With `chosen` None, the opening runs are."""
        with self._lock:
            advice = self._look_around()
            ids = self._opening if chosen is None else chosen
            runs = [self._runs[run_id] for run_id in ids if run_id in self._runs]
            for run in runs:
                if run.refresh():
                    self._describe(run)
            is_known = known_version == str(self._version)
            return Catalogue(
                version=self._version,
                runs=None if is_known else [self._offered[each] for each in reversed(self._runs)],
                opening=self._opening,
                jobs=[
                    data.Job(run.id, name, str(job.version))
                    for run in runs
                    for name, job in run.jobs.items()
                ],
                advice=advice or " ".join(why_empty(run) for run in runs if not run.series),
                skipped=self._said.copy(),
            )

    def read_ahead(self) -> None:
        """While the browser starts."""
        for job in self.catalogue("", None).jobs:
            self.lines(job.run, job.name)

    def lines(self, run_id: str, name: str) -> msgspec.Raw:
        """Those of a job, as JSON. Raises `OSError` for one that the catalogue did not have."""
        with self._lock:
            job = self._runs[run_id].jobs.get(name) if run_id in self._runs else None
            if job is None:
                raise FileNotFoundError("that job is no longer kept")
            version, encoded = self._lines.get((run_id, name), (None, b""))
            if version != job.version:
                encoded = msgspec.json.encode(list(map(line_of, job.series.values())))
                self._lines[run_id, name] = job.version, encoded
            return msgspec.Raw(encoded)

    def opened(self, key: str) -> data.Opened:
        """Raises `OSError` or `ValueError` if the episode cannot be read."""
        with self._lock:
            run, episode = self._find(key)
            return data.opened(episode, run.steps(episode))

    def render_request(self, key: str, look: Look, is_trusted: bool) -> RenderRequest:
        """Raises as `opened` does."""
        with self._lock:
            run, episode = self._find(key)
            return run.render_request(episode, look, is_trusted)

    def _find(self, key: str) -> tuple[KeptRun, Episode]:
        rest, _, episode_id = key.rpartition("/")
        run_id, _, job = rest.rpartition("/")
        run = self._runs.get(run_id)
        episode = run.episode(job, episode_id) if run else None
        if not (run and episode):
            raise FileNotFoundError("that episode is no longer kept")
        return run, episode

    def _look_around(self) -> str:
        """Takes in the runs that are new. Returns why there is none."""
        if not self._homes or time.monotonic() - self._searched > _SEARCH_SECONDS:
            self._homes = finding.wandb_folders()
            self._searched = time.monotonic()
        found = self._take_in(runs_with_episodes(self._homes, self._say_once))
        for run_id in found:
            if not self._runs[run_id].about.id:  # it is written with the first episodes
                self._describe(self._runs[run_id])
        if found and not self._names:
            self._opening = found[-1:]
            return ""
        try:
            self._opening = self._take_in(find_runs(self._names, self._say_once, self._homes))
        except NoRun as error:
            return "" if self._opening else str(error)
        self._opening = self._opening[-MAX_OPENING:]
        return ""

    def _take_in(self, runs: Sequence[KeptRun]) -> list[str]:
        for run in runs:
            if run.id not in self._runs:
                self._runs[run.id] = run
                self._describe(run)
            self._runs[run.id].folders.update(run.folders)
        return [run.id for run in runs]

    def _describe(self, run: KeptRun) -> None:
        with contextlib.suppress(OSError):
            run.read_about()
        described = data.described(run)
        if described != self._offered.get(run.id):
            self._offered[run.id] = described
            self._version += 1

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.append(text)
            self._say(text)
