"""What the page and `render --list --json` are given. page/source.js describes the same types.

msgspec writes a number that is not finite as null, so all of it is strict JSON.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Struct

from .._core import phrases
from .._record.draw.request import Look, Rendered
from .._record.episodes import labels
from .._record.episodes.episode import Episode
from .._record.episodes.step_arrays import Column, StepArrays
from .._record.episodes.table import Table, numbered
from .._record.episodes.tally import Tally, tallies
from .._record.run_process.about import shareable
from .kept_runs import KeptRun, oldest_first

PHASES = {False: "train", True: "eval"}  # by `is_evaluation`

MAX_ROWS = 2000  # of a run that has them all on the page
MAX_POINTS = 1000  # of a line

Key = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12}\Z")]


class Listed(Struct, kw_only=True):
    """An episode in `render --list --json`. Users read these fields, so rename none."""

    id: str
    run: str
    run_name: str
    env: str
    phase: str
    step: int
    episode_return: float | None = msgspec.field(name="return")
    agent_return: float | None
    steps: int
    success: bool | None
    has_picture: bool
    ending: str
    terms: dict[str, float | None]
    weights: dict[str, float]
    is_counted: bool
    count: int


class Shown(Listed, kw_only=True):
    """An episode on the page."""

    key: Key
    job: str
    step_label: str
    return_label: str
    description: str
    failure: str  # its cause
    no_picture: str
    cameras: list[str]
    # In an exported folder.
    command: str = ""
    is_recorded: bool = False


class Point(Struct):
    step: int
    count: int  # of the episodes behind its means
    ended: int  # of those behind its shares of endings, where failures count too
    least: float | None
    most: float | None
    means: dict[str, float | None]


class Line(Struct):
    job: str
    env: str
    phase: str
    points: list[Point]


class Run(Struct):
    id: str
    name: str
    config: dict[str, str]
    lines: list[Line]
    episodes: list[Shown]


class Catalogue(Struct, kw_only=True):
    version: str = ""
    runs: list[Run]
    opening: list[str]
    advice: str = ""
    skipped: list[str] = []


class StepSeries(Struct):
    group: str
    name: str
    values: list[str]


class Steps(Struct):
    first_step: int
    series: list[StepSeries]


class Timing(Struct):
    fps: float
    first_step: int
    frames: int
    warning: str
    steps: list[int] = []


def player_look(cameras: str | None) -> Look:
    return Look(cameras=cameras or None, has_strip=False, every_step=True)


def timing(rendered: Rendered) -> Timing:
    return Timing(
        rendered.fps, rendered.first_step, rendered.frames, rendered.warning, list(rendered.steps)
    )


def key_of(run: KeptRun, episode: Episode) -> str:
    """An id of format 1 is unique only within its job."""
    whole = f"{run.id}/{episode.job}/{episode.id}"
    return hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:12]


def details(episode: Episode) -> str:
    """All but its step and its return."""
    which = phrases.episode(
        episode.episode, episode.env_index, episode.worker, episode.process_rank
    )
    if episode.count > 1:
        which = f"means of {episode.count} episodes"
    description = labels.describe(episode)
    return phrases.joined(
        [phrases.agent_return(episode.seen_return), description, episode.error, which]
    )


def return_label(episode: Episode) -> str:
    return phrases.number(episode.score)


def listed(run: KeptRun, episode: Episode) -> Listed:
    return Listed(
        id=episode.id,
        run=run.id,
        run_name=run.name,
        env=episode.name,
        phase=PHASES[episode.is_evaluation],
        step=episode.step,
        episode_return=episode.score,
        agent_return=episode.agent_return,
        steps=episode.steps,
        success=episode.success,
        has_picture=episode.has_picture,
        ending=labels.ending_of(episode),
        terms=dict(episode.terms),
        weights=episode.weights,
        is_counted=bool(episode.is_counted),
        count=episode.count,
    )


def shown(run: KeptRun, episode: Episode) -> Shown:
    return Shown(
        **msgspec.structs.asdict(listed(run, episode)),
        key=key_of(run, episode),
        job=episode.job,
        step_label=episode.step_label,
        return_label=return_label(episode),
        description=f"return {return_label(episode)}, {details(episode)}",
        failure=episode.cause if episode.ending == "failure" else "",
        no_picture=episode.no_picture,
        cameras=[name for name in episode.cameras if name],
    )


def on_page(run: KeptRun) -> list[Episode]:
    """Those with details, and all the others too unless they are many."""
    if sum(map(len, run.series.values())) > MAX_ROWS:
        return run.detailed()
    singles = [each.at(each.table.count == 1) for each in run.series.values()]
    return oldest_first(episode for each in singles for episode in each.episodes())


def described(run: KeptRun) -> Run:
    """With all of its config, which `compared` cuts down."""
    lines = []
    for name, job in run.jobs.items():
        for (env, is_evaluation), slice_ in job.series.items():
            lines.append(Line(name, env, PHASES[is_evaluation], _points(slice_.table)))
    episodes = [shown(run, episode) for episode in on_page(run)]
    # Again, as the release that kept the run may have been less strict.
    config = {key: _as_text(value) for key, value in shareable(run.about.config).items()}
    return Run(run.id, run.name, config, lines, episodes)


def compared(runs: Sequence[Run]) -> list[Run]:
    """Each with only the config values in which they differ, and a name that no other has."""
    configs = [run.config for run in runs if run.config]  # format 1 kept none
    names = Counter(run.name for run in runs)
    return [
        msgspec.structs.replace(
            run,
            name=run.name if names[run.name] == 1 else f"{run.name} ({run.id})",
            config={
                key: value
                for key, value in run.config.items()
                if any(other.get(key) != value for other in configs)
            },
        )
        for run in runs
    ]


def steps(arrays: StepArrays | None) -> Steps | None:
    if arrays is None or not len(arrays.rewards):
        return None
    rewards = {"reward": arrays.rewards}
    if arrays.first_step == 0:
        rewards["return so far"] = arrays.rewards.cumsum()
    groups: dict[str, Mapping[str, Column]] = {
        "reward": rewards,
        "terms": arrays.terms,
        "actions": {f"action {index}": column for index, column in enumerate(arrays.actions.T)},
        "values": arrays.values,
    }
    series = [
        StepSeries(group, name, list(map(repr, column.tolist())))
        for group, columns in groups.items()
        for name, column in columns.items()
    ]
    return Steps(arrays.first_step, series)


def _points(table: Table) -> list[Point]:
    """One for each step, or else for each of some bins of one width, at its episodes' mean step."""
    bins = table.step
    if len(set(bins.tolist())) > MAX_POINTS:
        bins = (bins - bins.min()) * MAX_POINTS // (np.ptp(bins) + 1)
    found, bin_ = numbered(bins.tolist())
    middles = np.bincount(bin_, table.step * table.count) / np.bincount(bin_, table.count)
    run = Tally.of(table)
    points = [
        Point(round(step), tally.count, tally.ended, tally.least, tally.most, {**tally.curves(run)})
        for step, tally in zip(middles.tolist(), tallies(table, bin_, len(found)), strict=True)
        if tally.ended
    ]
    return sorted(points, key=lambda each: each.step)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
