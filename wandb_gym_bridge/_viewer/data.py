"""What the page and `render --list --json` are given. page/source.js describes the same types.

msgspec writes a number that is not finite as null, so all of it is strict JSON.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec
from msgspec import Struct

from .._core import phrases
from .._record.draw.request import Look, Rendered
from .._record.episodes import labels
from .._record.episodes.episode import Episode, Series
from .._record.episodes.slice import Slice
from .._record.episodes.step_arrays import Column, StepArrays
from .._record.episodes.tally import Tally
from .._record.run_process.about import shareable
from .kept_runs import KeptRun

PHASES = {False: "train", True: "eval"}  # by `is_evaluation`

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


class Shown(Listed, kw_only=True):
    """An episode on the page."""

    key: Key
    job: str
    step_label: str
    return_label: str
    description: str
    is_whole: bool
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
    whole = f"{run.id}/{run.episodes[episode]}/{episode.id}"
    return hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:12]


def details(run: KeptRun, episode: Episode) -> str:
    """All but its step and its return."""
    which = phrases.episode(
        episode.episode, episode.env_index, episode.worker, episode.process_rank
    )
    description = labels.describe(episode, run.limit(episode.series))
    return phrases.joined([phrases.agent_return(episode.seen_return), description, which])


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
    )


def shown(run: KeptRun, episode: Episode) -> Shown:
    return Shown(
        **msgspec.structs.asdict(listed(run, episode)),
        key=key_of(run, episode),
        job=run.episodes[episode],
        step_label=episode.step_label,
        return_label=return_label(episode),
        description=f"return {return_label(episode)}, {details(run, episode)}",
        is_whole=labels.is_whole(episode, run.limit(episode.series)),
        failure=episode.cause if episode.ending == "failure" else "",
        no_picture=episode.no_picture,
        cameras=[name for name in episode.cameras if name],
    )


def described(run: KeptRun) -> Run:
    """With all of its config, which `compared` cuts down."""
    lines = []
    for name, job in run.jobs.items():
        by_series = defaultdict[Series, list[Slice]](list)
        for each in job.slices:
            by_series[each.series].append(each)
        for series, slices in by_series.items():
            env, is_evaluation = series
            points = _points(slices, run.limit(series))
            lines.append(Line(name, env, PHASES[is_evaluation], points))
    episodes = [shown(run, episode) for episode in run.episodes]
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


def _points(slices: list[Slice], limit: int | None) -> list[Point]:
    """Each worker has its own slices. Those of the same time make one point."""
    groups: list[list[Slice]] = []
    for each in sorted(slices, key=lambda each: each.ended):
        if groups and (each.began + each.ended) / 2 < groups[-1][0].ended:
            groups[-1].append(each)
        else:
            groups.append([each])
    tallies = [sum((each.tally(limit) for each in group), Tally()) for group in groups]
    run = sum(tallies, Tally())
    return [
        _point(max(each.step for each in group), tally, run)
        for group, tally in zip(groups, tallies, strict=True)
        if tally.count or tally.endings
    ]


def _point(step: int, tally: Tally, run: Tally) -> Point:
    means = {
        **tally.means(run),
        **{f"terms/{name}": mean for name, mean in tally.mean_terms.items()},
        **{f"endings/{name}": share for name, share in tally.ending_shares.items()},
        **{f"values/{name}": mean for name, mean in tally.mean_values.items()},
    }
    return Point(
        step=step,
        count=tally.count,
        ended=sum(tally.endings.values()),
        least=tally.least,
        most=tally.most,
        means=dict(means),
    )


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
