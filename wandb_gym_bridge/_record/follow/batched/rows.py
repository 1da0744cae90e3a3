"""Makes rows of a batch's episodes, and chooses the few that also keep their steps."""

from typing import Any

import numpy as np

from ...episodes import counting
from ...episodes.episode import MAX_NUMBER, Ending, new_episode_id
from ...episodes.table import Table, numbered
from .episodes import Episodes
from .outcomes import Outcomes


def table_of(
    episodes: Episodes,
    outcomes: Outcomes,
    clocks: Any,
    env_steps: Any,
    otherwise: Ending,
    other_cause: str = "",
) -> Table:
    """The last two arguments are for those that neither failed nor came to their end."""
    has_failed = episodes.failure != ""
    is_whole = (episodes.terminated | episodes.truncated) & ~has_failed
    ending = np.full(len(episodes), otherwise, object)
    ending[is_whole] = "whole"
    ending[has_failed] = "failure"
    cause = np.where(has_failed, episodes.failure, other_cause)
    cause[is_whole] = "truncated"
    cause[is_whole & episodes.terminated] = "terminated"
    terms = outcomes.terms(len(episodes.sums))
    sums = np.where(abs(episodes.sums) < MAX_NUMBER, episodes.sums, np.nan)
    by_name = zip(terms.names, sums, strict=True)
    return Table.made(
        len(episodes),
        {str(name): each for name, each in by_name if not outcomes.is_ending(name)},
        id=[new_episode_id() for _ in range(len(episodes))],
        env_index=episodes.env,
        steps=episodes.steps,
        episode_return=episodes.returns,
        formula=terms.formula,
        success=outcomes.successes(episodes),
        success_step=episodes.success_step,
        ending=ending,
        is_cut_with_others=~(is_whole | has_failed),
        cause=cause,
        reason=np.where(is_whole, outcomes.reasons(episodes), ""),
        clock=clocks,
        steps_in_process=env_steps,
    )


def contenders_in(table: Table, is_kept_whole: Any) -> set[int]:
    """Of rows that come oldest first, those that a window could show.

    `Contenders` chooses among them and those of other blocks.
    """
    chosen: set[int] = set()
    has_ended = counting.is_ended(table)
    has_failed = table.ending == "failure"
    is_interrupted = ~(has_ended | has_failed)
    is_longest = is_interrupted & (table.steps == table.steps[is_interrupted].max(initial=0))
    # Among equals, one whose every step can be shown.
    keys = table.merits()[::-1]
    best_last = np.lexsort([is_kept_whole, *keys])
    worst_first = np.lexsort([~is_kept_whole, *keys])
    for rivals in (has_ended, is_longest):
        chosen.update(best_last[rivals[best_last]][-1:].tolist())
        chosen.update(worst_first[rivals[worst_first]][:1].tolist())
        chosen.update(np.flatnonzero(rivals & is_kept_whole)[-1:].tolist())
    failed = np.flatnonzero(has_failed)
    causes, cause = numbered(table.cause[failed])
    for number in range(len(causes)):
        alike = failed[cause == number]
        chosen.add(int(alike[table.steps[alike].argmax()]))
    return chosen
