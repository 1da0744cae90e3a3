"""Follows one batch. A step is copied into the rings, and each block of steps becomes rows."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._core import settings, training_step
from ...._core.clip import clock
from ...._transport import phase
from ...episodes.episode import Ending
from ..sinks import Sink
from . import rows
from .description import Description
from .episodes import Division, Episodes
from .layout import Layout, Step
from .offering import Offering
from .outcomes import Outcomes
from .rings import Rings

BLOCK_SECONDS = 2.0  # after which a block ends, however few steps it has
_WAIT_SECONDS = 2.0  # for the env's thread. If a signal has interrupted that, it never comes
_FEW_STEPS = 25


class _Moment(NamedTuple):
    """Of a row."""

    clock: int
    is_evaluation: bool


class BatchTracker:
    def __init__(self, batch: Description, sink: Sink) -> None:
        self.batch = batch
        with batch.device.unobserved():
            self._layout = Layout(batch.device, batch.envs, batch.resets_in_step)
        self._outcomes = Outcomes(self._layout.infos, batch.declares_terms)
        self._offering = Offering(batch, self._layout, self._outcomes, sink)
        self._rings: Rings | None = None
        self._under_way = Episodes.unseen(batch.envs)
        self._moments: list[_Moment] = []  # of the block under way
        self._last_clock = 0  # of the block before
        self._has_just_failed = False
        self._evaluating_thread: int | None = None  # which took the last step, if it evaluated
        self._expects_reset = False
        self._steps_on = False  # its script has, from one evaluation into the next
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
        table = rows.table_of(episodes, self._outcomes, self._last_clock, env_steps, ending, cause)
        # Or the error with which a trainer answers a NaN would be blamed on a sound episode.
        self._offering.offer(episodes, table, None if self._has_just_failed else self._rings)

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
        success = self._outcomes.success_column(block.numbers.shape[1])
        with np.errstate(all="ignore"):  # the script may have numpy raise
            division = Division(under_way, block, first_row, is_evaluation, success)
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
        table = rows.table_of(ended, self._outcomes, clocks[last], env_steps[last], "cut")
        self._offering.offer(ended, table, self._rings)
