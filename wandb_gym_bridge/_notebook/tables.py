"""Episodes and steps as pandas has them."""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._record.episodes import labels
from .._record.episodes.slice import Slice
from .._record.episodes.table import first_known, numbered
from .._record.episodes.tally import metrics
from .._record.episodes.terms import formula_in
from .._viewer import data
from .._viewer.kept_runs import KeptRun
from .._viewer.lines import PHASES
from .finding import RunName, episode_named, runs_named


def episodes(names: Iterable[RunName]) -> Any:
    pandas = _pandas()
    tables = []
    for run in runs_named(names):
        parts = [pandas.DataFrame(_columns(run, each)) for each in run.series.values()]
        table = pandas.concat(parts).sort_values(["job", "clock"], kind="stable")
        tables.append(table.drop(columns=["job", "clock"]))
    table = pandas.concat(tables, ignore_index=True)
    return table.astype({"step": "int64", "steps": "int64", "count": "int64", "success": "boolean"})


def steps(name: RunName, episode_id: str) -> Any:
    pandas = _pandas()
    run, episode = episode_named(name, episode_id)
    arrays = run.steps(episode)
    if arrays is None:
        raise LookupError(
            f"Only the row of episode {episode_id} was kept, and not its steps. "
            "Choose one that has a picture, or a run's best or worst."
        )
    columns = {
        name if group == "reward" else f"{group}/{name}": column
        for group, named in data.step_columns(arrays).items()
        for name, column in named.items()
    }
    first = arrays.first_step + 1
    return pandas.DataFrame(
        columns, pandas.RangeIndex(first, first + len(arrays.rewards), name="step")
    )


def _columns(run: KeptRun, slice_: Slice) -> dict[str, Any]:
    """Those of `data.Listed`, with one for each term, and two by which the rows are sorted."""
    table = slice_.table
    terms = {name: column for name, column in metrics(table).items() if name.startswith("terms/")}
    if not np.nan_to_num(terms.get("terms/other", 1)).any():
        del terms["terms/other"]
    formulas, formula = numbered(table.formula)
    return {
        "id": table.id,
        "run": run.id,
        "run_name": run.name,
        "env": slice_.name,
        "phase": PHASES[slice_.is_evaluation],
        "step": table.step.round(),
        "return": table.score,
        "agent_return": table.agent_return,
        "steps": first_known(table.steps, 0).round(),
        "success": table.success,
        "has_picture": slice_.has_picture,
        "ending": labels.endings_of(table),
        "weights": np.array([formula_in(each).weights for each in formulas], object)[formula],
        "is_counted": table.is_counted == 1,
        "count": table.count,
        **terms,
        "job": table.job,
        "clock": table.clock,
    }


def _pandas() -> Any:
    try:
        return importlib.import_module("pandas")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "A table of episodes needs pandas. Run: pip install pandas", name="pandas"
        ) from error
