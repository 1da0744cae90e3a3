"""Reads the runs that a person has named, wherever they are."""

from collections.abc import Sequence

from .fetching import as_local
from .kept_runs import KeptRun, NoRun, Say, find_runs, why_empty


def read_runs(names: Sequence[str], say: Say) -> list[KeptRun]:
    """Those that have episodes. Raises `NoRun` if none has."""
    runs = find_runs(as_local(names, say), say)
    for run in runs:
        run.refresh()
    empty = [run for run in runs if not run.series]
    if empty == runs:
        raise NoRun(" ".join(map(why_empty, empty)))
    for run in empty:
        say(why_empty(run))
    return [run for run in runs if run.series]
