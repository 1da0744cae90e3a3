"""The points of a run's curves in W&B: means and shares over the episodes since the last point."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from ..._core import settings, training_step
from ..._core.training_step import Step
from ..._transport.routing import Point
from ..episodes import counting
from ..episodes.episode import Series
from ..episodes.slice import Slice
from ..episodes.table import Table, first_known
from ..episodes.tally import Tally
from .curve_keys import CurveKeys

POINT_SECONDS = 10.0
MAX_WAITING = 1000  # points of a script that logs no rows. Past it, neighbours are merged
_MAX_UNJUDGED = 1000  # rows of one env and phase
_LEFT_OUT_SHARE = 0.1  # past which that is said,
_LEFT_OUT_LEAST = 20  # but not for the few resets of an env's checker
_UNKNOWN = Step(is_final=False)


@dataclass
class _Interval:
    began: float
    end: int = 0  # the last step of its window, under `record_every_steps`
    clock: int = 0  # of its last episode
    step: Step = _UNKNOWN
    tallies: dict[Series, Tally] = field(default_factory=dict)

    def add(self, series: Series, tally: Tally) -> None:
        self.tallies[series] = self.tallies.get(series, Tally()) + tally

    def move_to(self, clock: int) -> None:
        """Its step is looked up at once, as old ones are forgotten."""
        if clock > self.clock:
            self.clock = clock
            self.step = training_step.progress().step_at(clock)

    def known_step(self) -> int | None:
        step = self.step if self.step.is_final else training_step.progress().step_at(self.clock)
        if step.number is not None and step.number <= self.end <= _current_step():
            return self.end
        return step.after if step.number is None else step.number


class Curves:
    """Any thread adds to it, and the delivery thread takes its points."""

    def __init__(self) -> None:
        self.waits_for_events = True  # until the script logs a row that a point can join, or ends
        self._lock = threading.RLock()
        self._added: deque[Slice] = deque()
        self._held: dict[Series, Slice] = {}  # for the step of TensorBoard's next event
        self._run = _Interval(0.0)
        self._waiting: list[_Interval] = []
        # Of the last of those. The longer they wait, the more is known of their neighbours.
        self._unjudged: dict[Series, Table] = {}
        self._latest: dict[Series, Table] = {}  # the rows before those
        self._left_out: dict[Series, int] = {}
        self._taken = _Interval(0.0)  # of the last point
        self._due_at = math.inf  # until the first episode
        self._is_made_due = False
        self._last_step = 0  # at the last point
        self._keys = CurveKeys()

    def add(self, slice_: Slice) -> None:
        """It takes no lock, as a signal's handler may end the run on the script's thread."""
        self._added.append(slice_)

    def catch_up(self) -> None:
        with self._lock:
            for series, held in list(self._held.items()):
                del self._held[series]
                self._enter(held)
            while self._added:
                try:
                    self._enter(self._added[0])
                finally:  # only now, so that `is_due` never misses it
                    self._added.popleft()

    def judged(self, slice_: Slice) -> Slice:
        """With the latest episodes as further neighbours."""
        with self._lock:
            self.catch_up()
            latest = [self._latest.get(slice_.series), self._unjudged.get(slice_.series)]
        earlier = Table.joined([slice_.table, *filter(None, latest)])
        return replace(slice_, table=counting.judged_after(earlier, slice_.table))

    def is_time_for_point(self) -> bool:
        if every := settings.value("record_every_steps"):
            return bool(_current_step() // every > self._last_step // every)
        return time.monotonic() >= self._due_at

    def is_due(self) -> bool:
        has_point = bool(self._added or self._waiting) and not settings.is_on("no_curves")
        return has_point and (self._is_made_due or self.is_time_for_point())

    def make_due(self) -> None:
        self._is_made_due = bool(self._added or self._held or self._waiting)

    def take(self, *, with_the_last: bool) -> Point:
        with self._lock:
            waiting = self._take_waiting()
            self._taken = _joined([self._taken, *waiting] if with_the_last else waiting)
            self._due_at = time.monotonic() + POINT_SECONDS
            self._is_made_due = False
            self._last_step = _current_step()
            return self._point(self._taken)

    def take_each(self) -> list[Point]:
        with self._lock:
            return [self._point(interval) for interval in self._take_waiting()]

    def _with_known_steps(self, slice_: Slice) -> Slice:
        """Under TensorBoard a point has its own row, whose step must not precede its episodes."""
        if not (self.waits_for_events and training_step.progress().is_from_tensorboard):
            return slice_
        slice_ = slice_.with_details_of(()).with_steps()
        waits = slice_.table.awaits_step == 1
        if waits.any():
            held = [*filter(None, [self._held.get(slice_.series)]), slice_.at(waits)]
            self._held[slice_.series] = Slice.joined(held).within(_MAX_UNJUDGED)
        return slice_.at(~waits)

    def _enter(self, slice_: Slice) -> None:
        slice_ = self._with_known_steps(slice_)
        every = settings.value("record_every_steps")
        if not (every and slice_):
            self._enter_rows(slice_, None)
            return
        table = slice_.table.with_steps()
        steps = first_known(table.global_step, table.after_step, table.steps_in_process)
        ends = np.ceil(steps / every) * every
        for end in sorted(set(ends.tolist())):
            self._enter_rows(slice_.at(ends == end), round(end))

    def _enter_rows(self, slice_: Slice, end: int | None) -> None:
        """`end` is the last step of their window, under `record_every_steps`."""
        if not slice_:
            return
        now = time.monotonic()
        last = self._waiting[-1] if self._waiting else None
        if not last or (now - last.began >= POINT_SECONDS if end is None else end > last.end):
            self._begin_interval(_Interval(now, end or 0))
        self._due_at = min(self._due_at, now + POINT_SECONDS)
        self._waiting[-1].move_to(round(slice_.ended))
        tables = [*filter(None, [self._unjudged.get(slice_.series)]), slice_.table]
        self._unjudged[slice_.series] = Table.joined(tables)
        if sum(map(len, tables)) > _MAX_UNJUDGED:
            self._judge()

    def _take_waiting(self) -> list[_Interval]:
        self.catch_up()
        self._judge()
        waiting, self._waiting = self._waiting, []
        return [] if settings.is_on("no_curves") else waiting

    def _begin_interval(self, interval: _Interval) -> None:
        self._judge()
        if len(self._waiting) >= MAX_WAITING:
            starts = range(0, len(self._waiting), 2)
            self._waiting = [_joined(self._waiting[start : start + 2]) for start in starts]
        self._waiting.append(interval)

    def _judge(self) -> None:
        unjudged, self._unjudged = self._unjudged, {}
        for series, table in unjudged.items():
            earlier = self._latest.get(series, table)
            tally = Tally.of(counting.judged_after(earlier, table))
            both = table if earlier is table else Table.joined([earlier, table])
            self._latest[series] = both.at(both.clock.argsort()[-counting.NEIGHBOURS :])
            self._run.add(series, tally)
            self._note_left_out(series, tally)
            if not settings.is_on("no_curves") and self._keys.admit(series[0]):
                self._waiting[-1].add(series, tally)

    def _note_left_out(self, series: Series, tally: Tally) -> None:
        left_out = tally.ended - tally.count - tally.endings.get("failure", 0)
        left_out = self._left_out[series] = self._left_out.get(series, 0) + left_out
        ended = self._run.tallies[series].ended
        if left_out >= _LEFT_OUT_LEAST and left_out > _LEFT_OUT_SHARE * ended:
            settings.hint(
                f"{left_out} of the first {ended} episodes of {series[0]} are in no mean, as a "
                "reset cut them short. If they should count, end them in a wrapper that "
                "returns truncated=True.",
                topic="left out",
            )

    def _point(self, interval: _Interval) -> Point:
        values: dict[str, float] = {}
        for series, tally in interval.tallies.items():
            values.update(self._keys.values(series, tally.curves(self._run.tallies[series])))
        return Point(values, interval.known_step())


def _current_step() -> int:
    progress = training_step.progress()
    step = progress.current()
    return progress.env_steps if step is None else step


def _joined(intervals: list[_Interval]) -> _Interval:
    joined = _Interval(intervals[0].began if intervals else 0.0)
    for interval in intervals:
        joined.end = interval.end
        joined.clock = interval.clock
        joined.step = interval.step
        for series, tally in interval.tallies.items():
            joined.add(series, tally)
    return joined
