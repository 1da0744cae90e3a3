"""A run's kept episodes, over all of its jobs."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from .._record.draw import frames
from .._record.draw.request import Look, RenderRequest
from .._record.episodes.episode import Episode, Series
from .._record.episodes.slice import Slice
from .._record.episodes.step_arrays import StepArrays
from .._record.storage.store import About, KeptJob
from . import finding
from .finding import JobFolder

Say = Callable[[str], None]
_SUGGESTIONS = 10


class NoRun(LookupError):
    """Its text says what there is."""


class KeptRun:
    """`homes` are the wandb folders in which later jobs of it may appear."""

    def __init__(
        self, run_id: str, folders: Iterable[JobFolder], homes: Sequence[Path], say: Say
    ) -> None:
        self.id = run_id
        self.about = About()
        self.jobs: dict[str, KeptJob] = {}  # by name, oldest first
        self.series: dict[Series, Slice] = {}  # the rows of all its jobs. The oldest comes first
        self.folders = {folder.name: folder for folder in folders}
        self._homes = homes
        self._say = say
        self._is_stale = False  # a job has read files that `series` does not have

    @property
    def name(self) -> str:
        return self.about.name or self.id

    def refresh(self) -> bool:
        """Read what is new. Returns whether anything has changed."""
        for folder in finding.jobs_in(self._homes, self.id):
            if folder.run_id == self.id:
                self.folders.setdefault(folder.name, folder)
        earlier_steps = 0
        for folder in sorted(self.folders.values()):
            if folder.name not in self.jobs:
                self.jobs[folder.name] = KeptJob(folder.episodes, self._skip, earlier_steps)
            job = self.jobs[folder.name]
            try:
                self._is_stale |= job.refresh()
            except OSError as error:
                self._skip(job.folder, error.strerror or str(error))
            earlier_steps += job.env_steps
        has_changed = self._is_stale
        if has_changed:
            self._index()
        return has_changed

    def read_about(self) -> None:
        """Its name and its config, which takes none of its episodes."""
        abouts = map(_about, sorted(self.folders.values(), reverse=True))
        self.about = next((each for each in abouts if each.id), self.about)

    def episode(self, job: str, episode_id: str) -> Episode | None:
        for slice_ in self.series.values():
            rows = np.flatnonzero(slice_.table.id == episode_id)
            for row in rows[slice_.table.job[rows] == job]:
                return slice_.episode_at(row)
        return None

    def steps(self, episode: Episode) -> StepArrays | None:
        """Raises `OSError` or `ValueError` if its file cannot be read."""
        return self._job_of(episode).steps(episode)

    def render_request(self, episode: Episode, look: Look, is_trusted: bool) -> RenderRequest:
        """It may be answered already. Raises as `steps` does."""
        job = self._job_of(episode)
        request = RenderRequest(job.load(episode), job.folder, look, is_trusted=is_trusted)
        if look.every_step and episode.capture == "frames":
            frames.answer_for_player(request)
        return request

    def _job_of(self, episode: Episode) -> KeptJob:
        job = self.jobs[episode.job]
        self._is_stale |= job.refresh()  # while it trains, episodes move to merged files
        return job

    def _index(self) -> None:
        self._is_stale = False
        self.read_about()
        by_series = defaultdict[Series, list[Slice]](list)
        for name, job in self.jobs.items():
            for series, slice_ in job.series.items():
                slice_.table = replace(slice_.table, job=np.full(len(slice_), name, object))
                by_series[series].append(slice_)
        self.series = {series: Slice.in_a_row(slices) for series, slices in by_series.items()}

    def _skip(self, path: Path, why: str) -> None:
        self._say(f"Skipping {path}: {why}.")


def oldest_first(episodes: Iterable[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda each: (each.job, each.clock))


def find_runs(names: Sequence[str], say: Say, homes: list[Path] | None = None) -> list[KeptRun]:
    """By their ids, names, folders or patterns; with none, the latest. Nothing is read yet."""
    homes = finding.wandb_folders() if homes is None else homes
    jobs = finding.jobs_in(homes)
    if not names and not jobs:
        raise NoRun(f"There is no run at all in {_searched(homes)}. Give its folder.")
    runs: dict[str, KeptRun] = {}
    for name in names or [jobs[-1].run_id]:
        found = _find(name, jobs, homes, say)
        if not found:
            others = _suggestions(jobs)
            raise NoRun(f"There is no run {name} in {_searched(homes)}. Give its folder.{others}")
        for run in found:
            runs.setdefault(run.id, run).folders.update(run.folders)
    return list(runs.values())


def runs_with_episodes(homes: list[Path], say: Say) -> list[KeptRun]:
    """By the start of their latest job. Nothing is read yet."""
    return _runs_of([job for job in finding.jobs_in(homes) if job.episodes.is_dir()], homes, say)


def why_empty(run: KeptRun) -> str:
    if any(folder.episodes.is_dir() for folder in run.folders.values()):
        return f"Run {run.name} has no episode yet. Its first appears within seconds of its end."
    others = _suggestions(finding.jobs_in(finding.wandb_folders()))
    return f"Run {run.name} has no kept episodes. That takes --record, and a followed env.{others}"


def _find(name: str, jobs: list[JobFolder], homes: list[Path], say: Say) -> list[KeptRun]:
    ids = [job.run_id for job in jobs if job.run_id == name]
    ids = ids or [job.run_id for job in jobs if _about(job).name == name]
    if ids:
        *earlier, run_id = dict.fromkeys(ids)
        if earlier:
            say(f"Of the runs named {name}, {run_id} is the latest. Others: {', '.join(earlier)}.")
        return _runs_of([job for job in jobs if job.run_id == run_id], homes, say)
    if os.path.isdir(name):
        if inside := runs_with_episodes([Path(name), Path(name, "wandb")], say):
            return inside
        job = finding.job_at(Path(name))
        return [KeptRun(_about(job).id or job.run_id or job.name, [job], [], say)]
    kept = (job for job in jobs if job.episodes.is_dir())
    matching = [
        j for j in kept if any(fnmatchcase(each, name) for each in (j.run_id, _about(j).name))
    ]
    return _runs_of(matching, homes, say)


def _runs_of(jobs: list[JobFolder], homes: list[Path], say: Say) -> list[KeptRun]:
    by_run: dict[str, list[JobFolder]] = {}
    for job in jobs:
        by_run[job.run_id] = [*by_run.pop(job.run_id, ()), job]
    return [KeptRun(run_id, folders, homes, say) for run_id, folders in by_run.items()]


def _searched(homes: list[Path]) -> str:
    return ", ".join(map(str, homes[:3])) or f"or below {Path.cwd()}"


def _about(job: JobFolder) -> About:
    return KeptJob(job.episodes, lambda _path, _why: None).about


def _suggestions(jobs: list[JobFolder]) -> str:
    newest = {job.run_id: job for job in reversed(jobs) if job.episodes.is_dir()}
    names = [_about(job).name or job.run_id for job in list(newest.values())[:_SUGGESTIONS]]
    return f" These have some: {', '.join(names)}." if names else ""
