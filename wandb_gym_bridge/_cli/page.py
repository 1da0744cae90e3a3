"""The page beside the videos. This gives it the data, and page.html draws them."""

import contextlib
import json
import shlex
from importlib import resources
from pathlib import Path
from typing import Any

import click

from .._record.episode import Episode
from .kept_runs import KeptRun, open_run
from .out_folder import OutFolder


def details(episode: Episode) -> str:
    ending = {"whole": "", "failure": f"then {episode.cause}"}.get(episode.ending, "cut short")
    places = {"worker": episode.worker, "env": episode.env_index, "episode": episode.episode}
    which = " ".join(f"{name} {number}" for name, number in places.items() if number is not None)
    return ", ".join(filter(None, (f"{episode.steps} steps", ending, episode.outcome, which)))


def write(runs: list[KeptRun], out: OutFolder) -> Path:
    given = {run.name: run for run in runs}
    if not given.keys() <= set(out.runs):  # else it adds to the page, as by one of its commands
        out.runs = list(given)
    columns = []
    for name in out.runs:
        with contextlib.suppress(click.ClickException):  # that run has been removed since
            columns.append(_column(given.get(name) or open_run(name), out))
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    data = json.dumps(columns).replace("<", "\\u003c")  # so that no name can end the script
    return out.write("page", "index.html", template.replace("[/* runs */]", data).encode())


def _column(run: KeptRun, out: OutFolder) -> dict[str, Any]:
    videos, curves = out.videos(), []
    shown = ((each.name, each.is_evaluation) for each in run.folders if each.id in videos)
    for env, is_evaluation in dict.fromkeys(shown):
        command = ["wandb-gym-bridge", "render", run.name, "--env", env]
        command += ["--phase", "eval"] if is_evaluation else []
        command += [] if out.folder == Path("episodes") else ["--out", str(out.folder)]
        own = [each for each in run.slices if each.series == (env, is_evaluation) and each.episodes]
        # One that the job's end interrupted would look like a dip.
        episodes = sorted((e for each in own for e in each.episodes), key=lambda e: e.step)
        episodes = [each for each in episodes if each.ending != "unfinished" or each.id in videos]
        curve = {
            "title": f"{env}, evaluation" if is_evaluation else env,
            "command": shlex.join([*command, "--step"]),
            "stretches": [
                [[e.step for e in s.episodes], s.whole.count, s.whole.total_return] for s in own
            ],
            "episodes": [[e.step, e.score, details(e), videos.get(e.id)] for e in episodes],
        }
        curves.append(curve)
    return {"name": Path(run.name).name, "curves": curves}
