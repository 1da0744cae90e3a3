"""Which episodes count in means and rankings. That takes hindsight, so it is judged when asked."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .table import Column, Mask, Table, Texts, first_known, numbered

NEIGHBOURS = 100


def judged(table: Table) -> Table:
    """Of rows that come oldest first. Those that were judged before stay as they are."""
    counts, is_at_limit = _verdicts(table)
    return replace(
        table,
        is_counted=first_known(table.is_counted, counts.astype(np.float64)),
        cause=np.where(is_at_limit & np.isnan(table.is_counted), "truncated", table.cause),
        formula=_with_later_formulas(table),
    )


def judged_after(earlier: Table, table: Table) -> Table:
    """With neighbours from `earlier`, which may hold some of the same rows."""
    both = Table.joined([earlier.at(~earlier.has_id_in(table.id)), table]).oldest_first()
    return judged(both).at(both.has_id_in(table.id))


def is_ended(table: Table) -> Mask:
    """By the env or a wrapper, or with success. Such an episode always counts."""
    has_succeeded = (table.success == 1) & (table.ending != "failure")
    has_ended: Mask = has_succeeded | (table.ending == "whole")
    return has_ended


def _verdicts(table: Table) -> tuple[Mask, Mask]:
    """Which count, and which have run to the script's own time limit.

    One that a reset ended counts if the script ends its episodes so: at a limit, or mostly.
    """
    has_ended = is_ended(table)
    may_count = ~has_ended & (table.steps > 1) & ~_is_planners(table)
    is_cut = may_count & (table.ending == "cut")
    is_unfinished = may_count & (table.ending == "unfinished")
    if not is_cut.any():
        return has_ended, is_cut
    own = table.steps[:, None]
    ended, cut, unfinished = (
        _around(np.where(rows, table.steps, np.nan)) for rows in (has_ended, is_cut, is_unfinished)
    )
    longer = (ended > own).sum(1) + (cut > own).sum(1)
    equally_cut = (cut == own).sum(1)
    is_repeated = (equally_cut > 0) & (equally_cut + (unfinished == own).sum(1) > 1)
    # One may be longer, such as a warm-up.
    is_at_limit = (is_cut | is_unfinished) & is_repeated & (longer <= 1)
    is_abandoned = is_cut & (table.is_cut_with_others != 1)
    is_usual = (_around(is_abandoned * 1.0) > 0).sum(1) > (ended >= 0).sum(1)
    by_habit = is_usual & (is_abandoned | (is_unfinished & (equally_cut > 1)))
    return has_ended | is_at_limit | by_habit | (is_cut & (longer == 0)), is_at_limit


def _around(column: Column) -> Column:
    """For each row, its own value and those of its neighbours."""
    margin = np.full(NEIGHBOURS // 2, np.nan)
    return sliding_window_view(np.concatenate([margin, column, margin]), NEIGHBOURS + 1)


def _is_planners(table: Table) -> Mask:
    """The first tries on a planner's env come before it is known to be one."""
    is_try: Mask = table.is_try == 1
    if not is_try.any():
        return is_try
    envs, env = numbered(zip(table.process, first_known(table.env_index, 0).tolist(), strict=True))
    return np.greater(np.bincount(env, is_try, len(envs))[env], 0)


def _with_later_formulas(table: Table) -> Texts:
    """The terms of a reward may be recognised only after its first episodes."""
    known = np.flatnonzero(table.formula != "")
    if not len(known):
        return table.formula
    following = known.searchsorted(np.arange(len(table))).clip(max=len(known) - 1)
    formulas: Texts = table.formula[known[following]]
    return formulas
