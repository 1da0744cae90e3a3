"""A job's rows, as the columns that the page gets. page/rows.js reads them."""

import numpy as np
from msgspec import Struct

from .._record.episodes import labels
from .._record.episodes.slice import Slice
from .._record.episodes.table import Column, Mask, first_known, numbered
from .._record.episodes.tally import Tally, metrics

PHASES = {False: "train", True: "eval"}  # by `is_evaluation`


class Ending(Struct):
    name: str
    failure: str  # its cause


class Line(Struct):
    """One env's episodes in one phase, in the order of their steps."""

    env: str
    phase: str
    length: int
    ids: str  # all of one width, with spaces after the shorter ones
    endings: list[Ending]  # that the column `ending` has the numbers of
    columns: dict[str, bytes]
    metrics: dict[str, bytes]


def line_of(slice_: Slice) -> Line:
    """Its rows must have been judged."""
    order = slice_.table.step.argsort(kind="stable")
    table = slice_.table.at(order)
    failures = np.where(table.ending == "failure", table.cause, "")
    endings, ending = numbered(zip(labels.endings_of(table), failures, strict=True))
    columns: dict[str, Column | Mask] = {
        "step": table.step,
        # Which of the three it is, in the order of `Episode.step`.
        "step_kind": np.isnan(table.global_step) * (1.0 + np.isnan(table.after_step)),
        "count": table.count,
        "is_counted": table.is_counted == 1,
        "has_picture": slice_.has_picture[order],
        "ending": ending.astype(np.float64),
    }
    if (table.count > 1).any():
        columns["least"] = first_known(table.least_score, table.score)
        columns["most"] = first_known(table.most_score, table.score)
    values = metrics(table)
    tally = Tally.of(table, values)
    shown = {"return", "length", *tally.curves(tally)}
    width = max(map(len, table.id))
    return Line(
        env=slice_.name,
        phase=PHASES[slice_.is_evaluation],
        length=len(table),
        ids="".join([each.ljust(width) for each in table.id]),
        endings=[Ending(*each) for each in endings],
        columns={name: _packed(column) for name, column in columns.items()},
        metrics={name: _packed(column) for name, column in values.items() if name in shown},
    )


def _packed(column: Column | Mask) -> bytes:
    """In the smallest type that changes no value. The page tells which by the size."""
    with np.errstate(all="ignore"):
        smaller = (column.astype(dtype) for dtype in ("u1", "<f4"))
        exact = (each for each in smaller if np.array_equal(each, column, equal_nan=True))
        return next(exact, column.astype("<f8")).tobytes()
