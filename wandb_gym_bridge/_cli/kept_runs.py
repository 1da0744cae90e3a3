"""Finds a run's kept episodes, over all of its jobs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import click

from .._record import labels
from .._record.episode import Episode
from .._record.slice import Slice
from .._record.store import KeptJob

_JOB = re.compile(r"(?:offline-)?run-(?P<time>\d{8}_\d{6})-(?P<id>.+)")


@dataclass
class KeptRun:
    name: str  # as the command takes it
    slices: list[Slice] = field(default_factory=list)
    folders: dict[Episode, Path] = field(default_factory=dict)  # oldest episode first

    def read_job(self, folder: Path) -> None:
        def skip(path: Path, why: str) -> None:
            click.echo(f"Skipping {click.format_filename(path)}: {why}.", err=True)

        earlier = max((each.env_step or 0 for each in self.folders), default=0)
        job = KeptJob(folder, skip, earlier)
        job.refresh()
        for slice_ in job.slices:
            slice_.episodes = list(map(job.load, slice_.episodes))
        episodes = labels.oldest_first(e for each in job.slices for e in each.episodes)
        self.slices += job.slices
        self.folders.update(dict.fromkeys(episodes, folder))


def open_run(name: str | None) -> KeptRun:
    """By its id or its folder. None is the latest."""
    root = Path(os.environ.get("WANDB_DIR", ""), "wandb")
    matches = filter(None, (_JOB.fullmatch(path.name) for path in root.glob("*run-*")))
    jobs = [(m["id"], root / m[0] / "episodes") for m in sorted(matches, key=lambda m: m["time"])]
    run = KeptRun(name or (jobs[-1][0] if jobs else ""))
    folders = [folder for run_id, folder in jobs if run_id == run.name]
    if not folders and name and Path(name).is_dir():
        folders = [Path(name, "episodes") if Path(name, "episodes").is_dir() else Path(name)]
    for folder in folders:
        run.read_job(folder.absolute())
    if run.folders:
        return run
    problem = f"There is no run {name or 'at all'} in {root.absolute()}. Give its folder."
    if folders:
        problem = f"Run {run.name} has no kept episodes. That takes --record, and a followed env."
    others = list(dict.fromkeys(run_id for run_id, folder in jobs[::-1] if folder.is_dir()))[:10]
    problem += f" These have some: {', '.join(others)}." if others else ""
    raise click.ClickException(problem)
