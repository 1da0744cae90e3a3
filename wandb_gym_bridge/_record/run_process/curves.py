"""The points of a run's curves in W&B: means and shares over the episodes since the last point."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace

from ..._core import settings, training_step
from ..._core.training_step import Step
from ..._transport.routing import Point
from ..episodes import counting
from ..episodes.episode import Series
from ..episodes.labels import MAX_ENDINGS, OTHER_ENDINGS, RESET
from ..episodes.slice import Slice
from ..episodes.table import MAX_NAMES, Table
from ..episodes.tally import Tally
from .env_keys import EnvKeys

POINT_SECONDS = 10.0
MAX_ENVS = 64
MAX_WAITING = 1000  # points of a script that logs no rows. Past it, neighbours are merged
_MAX_UNJUDGED = 1000  # rows of one env and phase
_LEFT_OUT_SHARE = 0.1  # past which that is said,
_LEFT_OUT_LEAST = 20  # but not for the few resets of an env's checker
_UNKNOWN = Step(is_final=False)


@dataclass
class _Interval:
    began: float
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
        return step.after if step.number is None else step.number


class Curves:
    """Any thread adds to it, and the delivery thread takes its points."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._added: deque[Slice] = deque()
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
        self._env_keys = EnvKeys(MAX_ENVS)
        self._names: dict[str, set[str]] = {}  # of the terms or the endings, by their keys' start

    def add(self, slice_: Slice) -> None:
        """It takes no lock, as a signal's handler may end the run on the script's thread."""
        self._added.append(slice_)

    def catch_up(self) -> None:
        with self._lock:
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
        self._is_made_due = bool(self._added or self._waiting)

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

    def _enter(self, slice_: Slice) -> None:
        now = time.monotonic()
        if not self._waiting or now - self._waiting[-1].began >= POINT_SECONDS:
            self._begin_interval(now)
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

    def _begin_interval(self, now: float) -> None:
        self._judge()
        if len(self._waiting) >= MAX_WAITING:
            starts = range(0, len(self._waiting), 2)
            self._waiting = [_joined(self._waiting[start : start + 2]) for start in starts]
        self._waiting.append(_Interval(now))

    def _judge(self) -> None:
        unjudged, self._unjudged = self._unjudged, {}
        for series, table in unjudged.items():
            earlier = self._latest.get(series, table)
            tally = Tally.of(counting.judged_after(earlier, table))
            both = table if earlier is table else Table.joined([earlier, table])
            self._latest[series] = both.at(both.clock.argsort()[-counting.NEIGHBOURS :])
            self._run.add(series, tally)
            self._note_left_out(series, tally)
            if not settings.is_on("no_curves") and self._has_key(series[0]):
                self._waiting[-1].add(series, tally)

    def _note_left_out(self, series: Series, tally: Tally) -> None:
        left_out = tally.ended - tally.count - tally.endings.get("failure", 0)
        left_out = self._left_out[series] = self._left_out.get(series, 0) + left_out
        ended = self._run.tallies[series].ended
        if left_out >= _LEFT_OUT_LEAST and left_out > _LEFT_OUT_SHARE * ended:
            settings.hint(
                f"{left_out} of the first {ended} episodes of {series[0]} are in no mean, as a "
                f"{RESET} cut them short. If they should count, end them in a wrapper that "
                "returns truncated=True.",
                topic="left out",
            )

    def _has_key(self, name: str) -> bool:
        has_room = self._env_keys.admit(name)
        if not has_room:
            settings.hint(
                f"record logs curves for the first {MAX_ENVS} envs of a run, so {name} and any "
                "later ones have none. `wandb-gym-bridge view` shows them.",
                topic="too many curves",
            )
        return has_room

    def _point(self, interval: _Interval) -> Point:
        values: dict[str, float] = {}
        for (name, is_evaluation), tally in interval.tallies.items():
            parts = ["eval" if is_evaluation else "", "episodes", self._env_keys.part(name)]
            prefix = "/".join(filter(None, parts))
            curves = tally.curves(self._run.tallies[name, is_evaluation])
            values.update(self._values(prefix, curves))
        return Point(values, interval.known_step())

    def _values(self, prefix: str, curves: dict[str, float]) -> dict[str, float]:
        terms = self._names.setdefault(f"{prefix}/terms", set())
        endings = self._names.setdefault(f"{prefix}/endings", set())
        # Or an ending's curve would skip the times without it.
        values = dict.fromkeys(endings, 0.0) if curves else {}
        for metric, value in curves.items():
            kind, _, name = metric.partition("/")
            if kind == "endings":
                has_room = metric in endings or len(endings) < MAX_ENDINGS
                shown = metric if has_room else f"endings/{OTHER_ENDINGS}"
                endings.add(shown)
                values[shown] = values.get(shown, 0.0) + value
            elif kind == "terms":
                if metric in terms or len(terms) < MAX_NAMES:
                    terms.add(metric)
                    values[metric] = value
            elif kind != "values" or settings.lists("record_values", name):
                values[metric] = value
        return {f"{prefix}/{metric}": value for metric, value in values.items()}


def _current_step() -> int:
    progress = training_step.progress()
    step = progress.current()
    return progress.env_steps if step is None else step


def _joined(intervals: list[_Interval]) -> _Interval:
    joined = _Interval(intervals[0].began if intervals else 0.0)
    for interval in intervals:
        joined.clock = interval.clock
        joined.step = interval.step
        for series, tally in interval.tallies.items():
            joined.add(series, tally)
    return joined
