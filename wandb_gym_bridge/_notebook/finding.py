"""The runs and the episode that a call names, found as the commands find them."""

import os
from collections.abc import Iterable

from .._cli.choosing import Choice, Chooser, Steps
from .._cli.render import say
from .._record.episodes.episode import Episode
from .._viewer.kept_runs import KeptRun
from .._viewer.reading import read_runs

RunName = str | os.PathLike[str]


def runs_named(names: Iterable[RunName]) -> list[KeptRun]:
    return read_runs([os.fspath(name) for name in names], say)


def chosen_of(run: KeptRun, ids: tuple[str, ...] = ()) -> list[Episode]:
    """With no `ids`, those that `render` takes by default."""
    choice = Choice(roles=[], steps=Steps(), ids=ids, env=None, phase=None, is_listing=False)
    return Chooser(run, choice, lambda _text: None).episodes()


def episode_named(name: RunName, episode_id: str) -> tuple[KeptRun, Episode]:
    if not isinstance(episode_id, str):
        raise TypeError(f"give a value of the column 'id', not {type(episode_id).__name__}")
    for run in runs_named([name]):
        for episode in chosen_of(run, (episode_id,)):
            return run, episode
    raise LookupError(f"{name} has no episode {episode_id!r}. Give a value of the column 'id'.")
