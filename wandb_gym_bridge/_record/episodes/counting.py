"""Which episodes count in means and rankings. That takes hindsight, so it is judged when asked."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .table import Column, Mask, Table, Texts, first_known, numbered

NEIGHBOURS = 100


def judged(table: Table) -> Table:
    """Of rows that come oldest first. Those that were judged before stay as they are."""
    is_counted = first_known(table.is_counted, _counts(table))
    return replace(table, is_counted=is_counted, formula=_with_later_formulas(table))


def judged_after(earlier: Table, table: Table) -> Table:
    """With neighbours from `earlier`, which may hold some of the same rows."""
    both = Table.joined([earlier.at(~earlier.has_id_in(table.id)), table]).oldest_first()
    return judged(both).at(both.has_id_in(table.id))


def is_ended(table: Table) -> Mask:
    """By the env or a wrapper, or with success. Such an episode always counts."""
    has_succeeded = (table.success == 1) & (table.ending != "failure")
    has_ended: Mask = has_succeeded | (table.ending == "whole")
    return has_ended


def _counts(table: Table) -> Column:
    """One that a reset ended counts if the script ends its episodes so: at a limit, or mostly."""
    has_ended = is_ended(table)
    may_count = ~has_ended & (table.steps > 1) & ~_is_planners(table)
    is_cut = may_count & (table.ending == "cut")
    is_unfinished = may_count & (table.ending == "unfinished")
    if not (is_cut.any() or is_unfinished.any()):
        return has_ended.astype(np.float64)
    own = table.steps[:, None]
    ended = _around(np.where(has_ended, table.steps, np.nan))
    cut = _around(np.where(is_cut, table.steps, np.nan))
    longer = (ended > own).sum(1) + (cut > own).sum(1)
    equally_cut = (cut == own).sum(1) - is_cut
    # One may be longer, such as a warm-up.
    is_at_limit = (longer <= 1) & (equally_cut > 0)
    is_usual = (cut >= 0).sum(1) > (ended >= 0).sum(1)
    by_script = is_cut & (is_at_limit | is_usual | (longer == 0))
    counts: Mask = has_ended | by_script | (is_unfinished & is_at_limit)
    return counts.astype(np.float64)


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
    return np.take(table.formula, known[following])
