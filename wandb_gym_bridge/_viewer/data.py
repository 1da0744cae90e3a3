"""What the page and `render --list --json` are given. page/source.js describes the same types.

msgspec writes a number that is not finite as null, so all of it is strict JSON.
"""

import json
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from .._core import phrases
from .._record.draw.request import Look, Rendered
from .._record.episodes import labels
from .._record.episodes.episode import Episode
from .._record.episodes.step_arrays import Column, StepArrays
from .._record.run_process.about import shareable
from .kept_runs import KeptRun
from .lines import PHASES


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


class Run(Struct):
    id: str
    name: str
    config: dict[str, str]


class Job(Struct):
    run: str
    name: str
    version: str  # which changes with its rows


class StepSeries(Struct):
    group: str
    name: str
    values: list[str]


class Steps(Struct):
    first_step: int
    series: list[StepSeries]


class Opened(Struct):
    """What the player shows of an episode, beside its row and its picture."""

    description: str
    no_picture: str
    cameras: list[str]
    steps: Steps | None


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
    return f"{run.id}/{episode.job}/{episode.id}"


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


def described(run: KeptRun) -> Run:
    # Again, as the release that kept the run may have been less strict.
    config = {key: _as_text(value) for key, value in shareable(run.about.config).items()}
    return Run(run.id, run.name, config)


def opened(episode: Episode, arrays: StepArrays | None) -> Opened:
    return Opened(
        description=f"return {return_label(episode)}, {details(episode)}",
        no_picture=episode.no_picture,
        cameras=[name for name in episode.cameras if name],
        steps=_steps(arrays) if arrays and len(arrays.rewards) else None,
    )


def step_columns(arrays: StepArrays) -> dict[str, Mapping[str, Column]]:
    """By their group, and their name."""
    rewards = {"reward": arrays.rewards}
    if arrays.first_step == 0:
        rewards["return so far"] = arrays.rewards.cumsum()
    return {
        "reward": rewards,
        "terms": arrays.terms,
        "actions": {f"action {index}": column for index, column in enumerate(arrays.actions.T)},
        "values": arrays.values,
    }


def _steps(arrays: StepArrays) -> Steps:
    series = [
        StepSeries(group, name, list(map(repr, column.tolist())))
        for group, columns in step_columns(arrays).items()
        for name, column in columns.items()
    ]
    return Steps(arrays.first_step, series)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
