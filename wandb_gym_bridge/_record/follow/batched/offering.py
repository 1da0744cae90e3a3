"""Offers a batch's episodes to its sink: each as a row, and some as traces from the rings."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from ...capture.base import explain
from ...episodes.contenders import SpareTime
from ...episodes.slice import Slice
from ...episodes.table import Table
from ..endings import FollowedTrace
from ..failures import error_in
from ..sinks import Sink
from ..terms.sums import Steps
from . import rows
from .description import Description
from .episodes import Episodes
from .layout import History, Layout
from .outcomes import Outcomes
from .rings import Rings

_NOT_KEPT = "None of its steps was kept that a picture could show."


class Offering:
    def __init__(self, batch: Description, layout: Layout, outcomes: Outcomes, sink: Sink) -> None:
        self._batch = batch
        self._layout = layout
        self._outcomes = outcomes
        self._sink = sink
        self._counts = np.zeros(batch.envs, np.intp)  # of each env's episodes
        self._spare_time = SpareTime()

    def offer(self, episodes: Episodes, table: Table, rings: Rings | None) -> None:
        """`table` has a row for each, oldest first. With no `rings`, none gets a trace."""
        numbers = self._numbers_of(episodes)
        if not (len(table) and self._sink.has_run()):
            return
        name, refusal = self._batch.name, self._batch.pictures.refusal
        table = replace(table, episode=numbers, no_picture=np.full(len(table), refusal, object))
        if refusal:
            explain(refusal)
        for is_evaluation in sorted(set(episodes.is_evaluation.tolist())):
            in_phase = np.flatnonzero(episodes.is_evaluation == is_evaluation)
            traced = self._choose(episodes.at(in_phase), table.at(in_phase), rings) if rings else []
            if len(others := np.delete(in_phase, traced)):
                self._sink.offer_rows(Slice(name, is_evaluation, table.at(others)))
            chosen = in_phase[traced]
            for index, facts in zip(chosen, table.at(chosen).facts(), strict=True):
                assert rings
                span = episodes.first_row[index], episodes.last_row[index]
                trace = FollowedTrace(name, is_evaluation=is_evaluation, **facts)
                self._add_steps(trace, self._layout.history_from(rings, facts["env_index"], *span))
                self._sink.offer(trace)
        self._sink.settle()

    def _numbers_of(self, episodes: Episodes) -> Any:
        """Of each, among the episodes of its env."""
        order = episodes.env.argsort(kind="stable")
        envs = episodes.env[order]
        numbers = np.empty(len(episodes))
        numbers[order] = self._counts[envs] + np.arange(len(envs)) - envs.searchsorted(envs)
        self._counts += np.bincount(envs, minlength=self._batch.envs)
        return numbers

    def _choose(self, episodes: Episodes, table: Table, rings: Rings) -> list[int]:
        """Those that get a trace, oldest first."""
        is_kept_whole = episodes.first_row >= rings.first_kept_rows(episodes.env)
        contenders = rows.contenders_in(table, is_kept_whole)
        spare = itertools.takewhile(
            lambda row: self._spare_time.pays_for(episodes.steps[row]),
            np.flatnonzero(is_kept_whole).tolist(),
        )
        return sorted(contenders.union(spare))

    def _add_steps(self, trace: FollowedTrace, history: History) -> None:
        has_failed = trace.ending == "failure"
        terms = self._outcomes.terms(history.numbers.shape[1])
        trace.arrays = functools.partial(
            terms.arrays,
            trace.steps + has_failed - len(history.rewards),
            Steps(history.numbers, history.rewards),
            history.actions,
            has_failed=has_failed,
        )
        if has_failed:
            last = {"action": history.actions, "pose": history.poses, "reward": history.rewards}
            trace.error = error_in({name: each[-1] for name, each in last.items()})
            history = History(*(each[:-1] for each in history))
        if len(history.rewards) and not trace.no_picture:
            self._batch.pictures.add_to(trace, history)
        if not trace.states:
            trace.drop_picture(trace.no_picture or _NOT_KEPT)
            return
        shown = len(trace.states) - 1
        trace.first_step = trace.steps - shown
        trace.is_partial = len(history.rewards) < trace.steps
        trace.rewards = history.rewards[len(history.rewards) - shown :].tolist()
        if trace.first_step:
            trace.earlier_return = (trace.episode_return or 0.0) - sum(trace.rewards)
