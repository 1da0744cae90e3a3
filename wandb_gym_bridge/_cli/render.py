"""`render`: makes videos of kept episodes, and a page that shows them on the curve."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from .._record import labels
from .._record.choose.render_process import render_now
from .._record.episode import Episode
from .._record.job import Look, RenderJob
from . import page
from .kept_runs import KeptRun, open_run
from .out_folder import OutFolder

_BETWEEN = 4  # episodes that are chosen by default, between the first and the last
_STEP = r"(\d+(\.\d+)?e\d|\d+)"
_PHASES = ("train", "eval")


def _steps(_context: object, _option: object, text: str) -> list[float]:
    if not re.fullmatch(f"{_STEP}|{_STEP}?:{_STEP}?", text := re.sub("[_, ]", "", text)):
        raise click.BadParameter("give one step, or a range such as 45000:50000 or 1e6:")
    ends = zip(text.split(":"), ("0", "inf"), strict=False)
    return [float(each or limit) for each, limit in ends]


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--first", is_flag=True, help="The first episode.")
@click.option("--last", is_flag=True, help="The last episode.")
@click.option("--best", is_flag=True, help="The best episode.")
@click.option("--worst", is_flag=True, help="The worst episode.")
@click.option("--failures", is_flag=True, help="Those that ended in a NaN or an error.")
@click.option("--step", default=":", metavar="N|A:B", callback=_steps, help="Nearest, or a range.")
@click.option("--env", metavar="NAME", help="By default, the run's first env.")
@click.option("--phase", type=click.Choice(_PHASES), help="By default, train.")
@click.option("--list", "is_listing", is_flag=True, help="List the episodes, and render none.")
@click.option("--camera", metavar="NAMES", help="A MuJoCo model's, with commas between them.")
@click.option("--height", type=click.IntRange(16, 2160), help="Of the picture, in pixels.")
@click.option("--speed", type=click.FloatRange(0.01, 100), default=1.0, help="1 is real time.")
@click.option("--no-strip", is_flag=True, help="Leave out the strip under the picture.")
@click.option("--gif", is_flag=True, help="Also write each video as a GIF.")
@click.option("--out", type=click.Path(file_okay=False), default="episodes", show_default=True)
def render(names: tuple[str, ...], is_listing: bool, **given: Any) -> None:
    """Render episodes that `run --record` kept. RUN is an id or a folder; by default, the latest.

    With no choice, it takes the first, the last, the best, the worst, the failures and a few
    between. Rendering runs code from the run's folder, as loading a checkpoint does.
    """
    runs, steps = [open_run(name) for name in dict.fromkeys(names or [None])], given["step"]
    roles = [role for role in ("first", "last", "best", "worst", "failures") if given[role]]
    if roles and len(steps) == 1:
        raise click.UsageError(f"With --{roles[0]}, give --step a range, such as 45000:50000.")
    jobs = []
    for run in runs:
        found = _matching(run, steps, given["env"], given["phase"], is_listing and not roles)
        if roles or not (is_listing or len(steps) == 1):
            found = _choose(run, found, roles)
        if is_listing:
            click.echo("\n".join([f"Run {run.name}", *map(_listed, found)]))
        jobs += [RenderJob(each, run.folders[each]) for each in found]
    if is_listing:
        return
    if given["camera"] and (other := next((j for j in jobs if j.episode.capture != "poses"), None)):
        raise click.ClickException(f"{other.episode.name} draws itself, and has no cameras.")
    look = Look(given["camera"], None, given["height"], given["speed"], not given["no_strip"], True)
    try:
        out = OutFolder(Path(given["out"]))
        problems = _render([job for job in jobs if not out.has(job.episode, look)], look, out)
        rendered = [job.episode for job in jobs if job.episode not in problems]
        if paths := [out.video(episode, look, given["gif"]) for episode in rendered]:
            click.echo("\n".join(map(str, [*paths, page.write(runs, out)])))
    except OSError as error:
        raise click.ClickException(f"Could not write to {given['out']}: {error}.") from None
    if problems:
        raise click.ClickException("\n".join(dict.fromkeys(problems.values())))


def _matching(
    run: KeptRun, steps: list[float], env: str | None, phase: str | None, every: bool
) -> list[Episode]:
    found = list(run.folders)
    env = env or (None if every else found[0].name)
    found = [each for each in found if env in (None, each.name)]
    if phase or (not every and not all(each.is_evaluation for each in found)):
        found = [each for each in found if each.is_evaluation == (phase == "eval")]
    if found and len(steps) == 1:
        nearest = min((each.step for each in found), key=lambda step: abs(step - steps[0]))
        away = abs(nearest - steps[0])
        click.echo(f"Run {run.name}: the nearest is at step {nearest}, {away:.0f} steps away.")
        steps = [nearest, nearest]
    if found := [each for each in found if steps[0] <= each.step <= steps[-1]]:
        return found
    spans: dict[str, list[int]] = {}
    for each in run.folders:
        spans.setdefault(f"{each.name} ({_PHASES[each.is_evaluation]})", []).append(each.step)
    has = "; ".join(f"{name} from step {min(at)} to {max(at)}" for name, at in spans.items())
    raise click.ClickException(f"No kept episode of run {run.name} matches. It has {has}.")


def _choose(run: KeptRun, episodes: list[Episode], roles: list[str]) -> list[Episode]:
    winners = labels.winners(episodes, None)
    ended = [each for each in episodes if each.ending in ("whole", "cut")] or episodes
    by_role = {
        "first": episodes[:1],
        "last": ended[-1:],
        "best": [winners.get("best", ended[-1])],
        "worst": [winners.get("worst", ended[-1])],
        "failures": [each for each in episodes if each.ending == "failure"],
    }
    chosen = {each for role in roles or by_role for each in by_role[role]}
    # A stretch's last episode is a fair sample, where its best and its worst are not.
    samples = {labels.winners(each.episodes, None).get("last") for each in run.slices}
    low, high = min(each.step for each in ended), max(each.step for each in ended)
    for number in range(0 if roles else _BETWEEN):
        step = low + (high - low) * (number + 1) / (_BETWEEN + 1)
        chosen.add(min(ended, key=lambda each: (each not in samples, abs(each.step - step))))
    if not chosen:
        raise click.ClickException(f"None of those {len(episodes)} episodes of {run.name} failed.")
    return [each for each in episodes if each in chosen]


def _listed(episode: Episode) -> str:
    where = f"{episode.name}  {_PHASES[episode.is_evaluation]:<5}  step {episode.step:<9}"
    return f"  {where}  return {episode.score:<10.6g}  {page.details(episode)}"


def _render(jobs: list[RenderJob], look: Look, out: OutFolder) -> dict[Episode, str]:
    """Returns why some have no video."""
    load = os.getloadavg()[0] if hasattr(os, "getloadavg") else 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    problems, done = {}, render_now(jobs, look, max(1, round(cores - load)))
    with click.progressbar(done, len(jobs), "Rendering", show_pos=True, file=sys.stderr) as bar:
        for job in bar:
            assert job.rendered
            if job.video:
                out.add(job.episode, look, job.video)
                click.echo(job.rendered.warning, err=True, nl=bool(job.rendered.warning))
            else:
                problems[job.episode] = job.rendered.warning
            job.video = b""
    return problems
