"""Follows one batch. A step is copied into the rings, and each block of steps becomes rows."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._core import settings, training_step
from ...._core.clip import clock
from ...._transport import phase
from ...capture.base import explain
from ...episodes.contenders import SpareTime
from ...episodes.episode import Ending
from ...episodes.slice import Slice
from ...episodes.table import Table
from ..endings import FollowedTrace
from ..failures import error_in
from ..sinks import Sink
from ..terms.sums import Steps
from . import rows
from .devices import Device
from .episodes import Division, Episodes
from .layout import History, Layout, Step
from .outcomes import Outcomes
from .pictures import Pictures
from .rings import Rings

BLOCK_SECONDS = 2.0  # after which a block ends, however few steps it has
_WAIT_SECONDS = 2.0  # for the env's thread. If a signal has interrupted that, it never comes
_FEW_STEPS = 25
_NOT_KEPT = "None of its steps was kept that a picture could show."


class Batch(NamedTuple):
    """What stays as it is from one step to the next."""

    name: str
    envs: int
    device: Device
    longest_episode: int  # in steps, as far as that is known
    pictures: Pictures
    resets_in_step: bool = False  # that ends an episode
    declares_terms: bool = False  # and its reasons to end, in the groups that `outcomes.py` names


class _Moment(NamedTuple):
    """Of a row."""

    clock: int
    is_evaluation: bool


class BatchTracker:
    def __init__(self, batch: Batch, sink: Sink) -> None:
        self.batch = batch
        self._sink = sink
        with batch.device.unobserved():
            self._layout = Layout(batch.device, batch.envs, batch.resets_in_step)
        self._outcomes = Outcomes(self._layout.infos, batch.declares_terms)
        self._rings: Rings | None = None
        self._under_way = Episodes.unseen(batch.envs)
        self._counts = np.zeros(batch.envs, np.intp)  # of each env's episodes
        self._moments: list[_Moment] = []  # of the block under way
        self._last_clock = 0  # of the block before
        self._has_just_failed = False
        self._evaluating_thread: int | None = None  # which took the last step, if it evaluated
        self._expects_reset = False
        self._steps_on = False  # its script has, from one evaluation into the next
        self._spare_time = SpareTime()
        self._lock = threading.Lock()

    def add(self, step: Step, is_evaluation: bool) -> None:
        """Call it inside the device's `unobserved`. Only a block's last step waits for that."""
        with self._lock:
            parts = self._layout.parts_of(step)
            widths = {part: array.shape[0] for part, array in parts.items()}
            if self._rings is None or widths != self._rings.widths:
                self._lay_out(widths)
            assert self._rings
            now = clock()
            self._moments.append(_Moment(now, is_evaluation))
            self._rings.append(list(parts.values()))
            self._steps_on |= self._expects_reset and step.was_reset is None
            self._expects_reset = False
            self._evaluating_thread = threading.get_ident() if is_evaluation else None
            if self._rings.has_full_block or now - self._moments[0].clock > BLOCK_SECONDS * 1e9:
                self._end_block()

    def catch_up(self, with_training: bool) -> None:
        """As the script logs: offer the episodes that have ended, with no wait for the block."""
        if not (with_training or self._evaluating_thread):
            return
        is_here = self._evaluating_thread == threading.get_ident()
        has_left = is_here and not (self._steps_on or phase.is_evaluation())
        with self._turn() as has_turn:
            if has_turn:
                self._end_block()
            if has_turn and has_left:  # the reset that would end them comes only after this row
                self._end_those_under_way("cut")
                self._evaluating_thread = None
                self._expects_reset = True

    def stop(self, cause: str) -> None:
        with self._turn() as has_turn:
            if has_turn:
                self._end_block()
                self._end_those_under_way("unfinished", cause)

    def _end_those_under_way(self, ending: Ending, cause: str = "") -> None:
        episodes, self._under_way = self._under_way, Episodes.unseen(self.batch.envs)
        episodes = episodes.at(episodes.is_followed & (episodes.steps > 0))
        if not len(episodes):
            return
        env_steps = training_step.progress().env_steps
        table = self._table_of(episodes, ending, self._last_clock, env_steps)
        table.cause[:] = cause
        # Or the error with which a trainer answers a NaN would be blamed on a sound episode.
        self._offer(episodes, table, with_traces=not self._has_just_failed)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[bool]:
        has_turn = self._lock.acquire(timeout=_WAIT_SECONDS)
        try:
            with self.batch.device.unobserved():
                yield has_turn
        finally:
            if has_turn:
                self._lock.release()

    def _lay_out(self, widths: dict[Any, int]) -> None:
        """At the first step, and when one brings a new name. Earlier steps stay only in sums."""
        self._end_block()
        first_row = self._rings.rows if self._rings else 0
        self._rings = None  # so that two are never held at once
        batch, megabytes = self.batch, settings.value("record_batch_megabytes")
        self._rings = Rings(
            batch.device, batch.envs, widths, first_row, batch.longest_episode, megabytes * 1e6
        )
        kept = self._rings.recent_steps
        if "pose" in widths and kept < min(_FEW_STEPS, batch.longest_episode):
            settings.hint(
                f"Most videos of {batch.name} show only the last {kept} steps, as more of "
                f"{batch.envs} envs would not fit in record_batch_megabytes={megabytes:g}. "
                "Raise that for longer ones.",
                topic="record_batch_megabytes",
            )

    def _end_block(self) -> None:
        if not (self._rings and self._rings.rows > self._rings.block_start):
            return
        first_row = self._rings.block_start
        # Should Ctrl-C come in here, no episode goes on with some of its steps missing.
        under_way, self._under_way = self._under_way, Episodes.unseen(self.batch.envs)
        block = self._layout.block_from(self._rings)
        moments, self._moments = self._moments[-len(block.reward) :], []
        clocks, is_evaluation = map(np.array, zip(*moments, strict=True))
        with np.errstate(all="ignore"):  # the script may have numpy raise
            division = Division(
                under_way, block, first_row, is_evaluation, self._success_column(block.numbers)
            )
            self._outcomes.learn(block, division.is_counted)
        self._under_way = division.under_way
        ended = division.ended
        self._has_just_failed = bool((ended.failure != "").any())

        taken = (~block.is_idle).sum(1) * ~is_evaluation
        env_steps = training_step.progress().env_steps + np.append(0, taken.cumsum())
        training_step.progress().env_steps = int(env_steps[-1])
        clocks = np.append(self._last_clock, clocks)
        self._last_clock = int(clocks[-1])
        last = ended.last_row - first_row + 1  # a reset may end one before the block's first row
        self.batch.pictures.end_block()
        self._offer(ended, self._table_of(ended, "cut", clocks[last], env_steps[last]))

    def _success_column(self, numbers: Any) -> int | None:
        column = self._outcomes.success_column
        return column if column is not None and column < numbers.shape[1] else None

    def _table_of(
        self, episodes: Episodes, otherwise: Ending, clocks: Any, env_steps: Any
    ) -> Table:
        order = episodes.env.argsort(kind="stable")
        envs = episodes.env[order]
        numbers = np.empty(len(episodes))
        numbers[order] = self._counts[envs] + np.arange(len(envs)) - envs.searchsorted(envs)
        self._counts += np.bincount(envs, minlength=self.batch.envs)
        return rows.table_of(
            episodes,
            self._outcomes,
            otherwise,
            episode=numbers,
            clock=clocks,
            steps_in_process=env_steps,
            no_picture=self.batch.pictures.refusal,
        )

    def _offer(self, episodes: Episodes, table: Table, with_traces: bool = True) -> None:
        if not (len(table) and self._sink.has_run()):
            return
        if self.batch.pictures.refusal:
            explain(self.batch.pictures.refusal)
        for is_evaluation in sorted(set(episodes.is_evaluation.tolist())):
            in_phase = np.flatnonzero(episodes.is_evaluation == is_evaluation)
            traced = self._choose(episodes.at(in_phase), table.at(in_phase)) if with_traces else []
            if len(others := np.delete(in_phase, traced)):
                self._sink.offer_rows(Slice(self.batch.name, is_evaluation, table.at(others)))
            chosen = in_phase[traced]
            for index, facts in zip(chosen, table.at(chosen).facts(), strict=True):
                trace = FollowedTrace(self.batch.name, is_evaluation=is_evaluation, **facts)
                self._add_steps(trace, episodes.first_row[index], episodes.last_row[index])
                self._sink.offer(trace)
        self._sink.settle()

    def _choose(self, episodes: Episodes, table: Table) -> list[int]:
        """Those that get a trace, oldest first."""
        assert self._rings
        is_kept_whole = episodes.first_row >= self._rings.first_kept_rows(episodes.env)
        contenders = rows.contenders_in(table, is_kept_whole)
        spare = itertools.takewhile(
            lambda row: self._spare_time.pays_for(episodes.steps[row]),
            np.flatnonzero(is_kept_whole).tolist(),
        )
        return sorted(contenders.union(spare))

    def _add_steps(self, trace: FollowedTrace, first_row: int, last_row: int) -> None:
        assert self._rings and trace.env_index is not None
        history = self._layout.history_from(self._rings, trace.env_index, first_row, last_row)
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
            self.batch.pictures.add_to(trace, history)
        if not trace.states:
            trace.drop_picture(trace.no_picture or _NOT_KEPT)
            return
        shown = len(trace.states) - 1
        trace.first_step = trace.steps - shown
        trace.is_partial = len(history.rewards) < trace.steps
        trace.rewards = history.rewards[len(history.rewards) - shown :].tolist()
        if trace.first_step:
            trace.earlier_return = (trace.episode_return or 0.0) - sum(trace.rewards)
