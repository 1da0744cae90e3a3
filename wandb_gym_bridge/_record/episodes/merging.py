"""Makes a table shorter. Its counts, means, shares and extremes stay as they are."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from . import counting, labels
from .episode import new_episode_id
from .table import KINDS, Column, Indexes, Mask, Table, first_known, numbered

_ROWS_IN_A_BIN = 4  # as a rule: its best, its worst, and two ways to end
# Only rows that agree in these are merged,
_ALIKE = (
    "is_counted",
    "success",
    "is_ranked_by_agent",
    "awaits_step",
    "is_try",
    "is_cut_with_others",
)
_ALIKE_TEXTS = ("ending", "cause", "reason", "formula")
# and that have the same ones of these.
_OPTIONAL = ("episode_return", "seen_return", "first_players_return", "global_step", "after_step")
_OF_ONE_EPISODE = ("episode", "success_step", "env_index", "worker", "process_rank")


def merged(table: Table, most: int, spared: Collection[str]) -> Table:
    """Of rows that come oldest first, into `most` if it can. Those of the `spared` ids stay."""
    if len(table) <= most:
        return table
    table = counting.judged(table.with_steps())
    bins = math.ceil(most / _ROWS_IN_A_BIN)
    while len(table) > most and bins:
        bin_ = _bins(table, bins)
        stays = table.has_id_in(spared) | _is_extreme(table, bin_)
        table = Table.joined([table.at(stays), _means(table.at(~stays), bin_[~stays])])
        table = table.oldest_first()
        bins //= 2
    return table


def _bins(table: Table, bins: int) -> Indexes:
    """Each has about as many episodes. Those of one step, as of one evaluation, are in one."""
    order = table.step.argsort(kind="stable")
    earlier = np.concatenate([[0], table.count[order].cumsum()])
    before_its_step: Column = earlier[table.step[order].searchsorted(table.step)]
    return np.array(before_its_step * bins / earlier[-1], np.intp)


def _is_extreme(table: Table, bin_: Indexes) -> Mask:
    """The best and the worst of each bin."""
    ranked = table.by_merit()
    ranked = ranked[((table.is_counted == 1) & (table.count == 1))[ranked]]
    is_extreme = np.zeros(len(table), bool)
    for rows in (ranked, ranked[::-1]):
        last_of_each = dict(zip(bin_[rows].tolist(), rows.tolist(), strict=True))
        is_extreme[list(last_of_each.values())] = True
    return is_extreme


def _means(table: Table, bin_: Indexes) -> Table:
    """One row for each kind of episode in each bin."""
    table = replace(table, reason=labels.commonest(table.reason, table.count))
    columns = vars(table)
    numbers = [bin_, *(first_known(columns[name], -1) for name in _ALIKE)]
    numbers += [np.isnan(columns[name]) for name in _OPTIONAL]
    parts = [*(each.tolist() for each in numbers), *(columns[name] for name in _ALIKE_TEXTS)]
    kinds, kind = numbered(zip(*parts, strict=True))
    is_alone = np.bincount(kind, minlength=len(kinds))[kind] == 1
    return Table.joined([table.at(is_alone), _one_for_each(table.at(~is_alone), kind[~is_alone])])


def _one_for_each(table: Table, kind: Indexes) -> Table:
    kinds, kind = numbered(kind.tolist())
    count = np.bincount(kind, table.count, len(kinds))

    def mean(column: Column) -> Column:
        return np.divide(np.bincount(kind, column * table.count, len(kinds)), count)

    def extreme(of: np.ufunc, column: Column) -> Column:
        found = np.full(len(kinds), np.nan)
        of.at(found, kind, first_known(column, table.score))
        return found

    member = np.empty(len(kinds), np.intp)
    member[kind] = np.arange(len(table))
    columns = {name: vars(table)[name] for name in KINDS.keys() - _OF_ONE_EPISODE}
    given = {
        name: column[member] if KINDS[name] is str else mean(column)
        for name, column in columns.items()
    }
    given.update(
        id=[new_episode_id() for _ in kinds],
        count=count,
        no_picture="",
        least_score=extreme(np.fmin, table.least_score),
        most_score=extreme(np.fmax, table.most_score),
        success_once_share=mean(table.had_success),
    )
    sums = {name: mean(first_known(column, 0)) for name, column in table.sums.items()}
    return Table.made(len(kinds), sums, **given)
