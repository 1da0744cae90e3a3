"""Finds the folders in which wandb's jobs have kept episodes."""

import contextlib
import itertools
import os
import re
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._core import files

# A script may give wandb any `dir=`, so the working folder is searched, nearest first.
MAX_FOLDERS = 2000
_MAX_ENTRIES = 2000  # of one folder, which may be a data set
_NOT_SEARCHED = {"wandb", "node_modules", "site-packages", "__pycache__"}
_JOB = re.compile(r"(?:offline-)?run-(?P<time>\d{8}_\d{6})-(?P<id>.+)")


class JobFolder(NamedTuple):
    name: str  # which sorts a run's jobs by their start
    run_id: str  # empty if the folder's name does not tell
    episodes: Path


def wandb_folders() -> list[Path]:
    """Those under WANDB_DIR, and in or below the working folder."""
    parents = [Path(os.environ.get("WANDB_DIR", "")).absolute()]
    pending = deque([Path.cwd()])
    while pending and len(parents) < MAX_FOLDERS:
        parents.append(pending.popleft())
        pending += _subfolders(parents[-1])
    found = (parent / name for parent in dict.fromkeys(parents) for name in ("wandb", ".wandb"))
    return [folder for folder in found if os.path.isdir(folder)]


def jobs_in(folders: Iterable[Path], run_id: str = "") -> list[JobFolder]:
    """Oldest first. Of a job that was copied, the one in the earlier folder counts.

    With `run_id`, it leaves out most of those that are of other runs.
    """
    jobs: dict[str, JobFolder] = {}
    for folder in folders:
        with contextlib.suppress(PermissionError, NotADirectoryError):
            names = (name for name in files.names_in(folder) if run_id in name)
            for name in filter(_JOB.fullmatch, names):
                job = _job(folder / name, folder / name / "episodes")
                jobs.setdefault(job.name, job)
    seconds = Counter(map(_second_of, jobs.values()))

    def start(job: JobFolder) -> tuple[str, int, str]:
        return _second_of(job), _made(job) if seconds[_second_of(job)] > 1 else 0, job.name

    return sorted(jobs.values(), key=start)


def job_at(path: Path) -> JobFolder:
    """Given a job's folder, its `episodes`, a link such as `latest-run`, or a copy of those."""
    path = path.resolve()
    if _JOB.fullmatch(path.name) or (path / "episodes").is_dir():
        return _job(path, path / "episodes")
    return _job(path.parent if path.name == "episodes" else path, path)


def _job(folder: Path, episodes: Path) -> JobFolder:
    named = _JOB.fullmatch(folder.name)
    if not named:
        return JobFolder(folder.name, "", episodes)
    run_id = named["id"]
    # wandb adds "-1" to the folder of a run that starts twice within a second.
    stem, _, number = run_id.rpartition("-")
    if number.isdigit() and os.path.exists(folder / f"run-{stem}.wandb"):
        run_id = stem
    return JobFolder(folder.name.removeprefix("offline-"), run_id, episodes)


def _second_of(job: JobFolder) -> str:
    return job.name[: len("run-20240101_000000")]


def _made(job: JobFolder) -> int:
    """wandb makes that folder as the job starts, and seldom changes it."""
    with contextlib.suppress(OSError):
        return (job.episodes.parent / "tmp" / "code").stat().st_mtime_ns
    return 0


def _subfolders(parent: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        return sorted(
            Path(entry)
            for entry in itertools.islice(entries, _MAX_ENTRIES)
            if entry.is_dir(follow_symlinks=False)
            and not entry.name.startswith(".")
            and entry.name not in _NOT_SEARCHED
        )
    return []
