"""The points of a run's curves in W&B: means and shares over the episodes since the last point."""

import math
import threading
import time
from dataclasses import dataclass, field

from ..._core import settings, training_step
from ..._core.training_step import Step
from ..._transport.routing import Point
from ..episodes.episode import Series
from ..episodes.slice import Slice, limit_of
from ..episodes.tally import MAX_ENDINGS, MAX_NAMES, OTHER_ENDINGS, OTHER_TERM, Tally
from .env_keys import EnvKeys

POINT_SECONDS = 10.0
MAX_ENVS = 64
MAX_WAITING = 1000  # points of a script that logs no rows. Past it, neighbours are merged
_UNKNOWN = Step(is_final=False)


@dataclass
class _Interval:
    began: float
    clock: int = 0  # of its last episode
    step: Step = _UNKNOWN
    slices: dict[Series, Slice] = field(default_factory=dict)

    def add(self, slice_: Slice) -> None:
        earlier = self.slices.get(slice_.series)
        self.slices[slice_.series] = earlier.merged(slice_) if earlier else slice_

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
        self._run = _Interval(0.0)
        self._waiting: list[_Interval] = []
        self._taken = _Interval(0.0)  # of the last point
        self._due_at = math.inf  # until the first episode
        self._env_keys = EnvKeys(MAX_ENVS)
        self._names: dict[str, set[str]] = {}  # of the terms or the endings, by their keys' start

    def add(self, slice_: Slice) -> None:
        numbers = slice_.without_episodes()
        now = time.monotonic()
        with self._lock:
            self._run.add(numbers)
            if settings.is_on("no_curves") or not self._has_key(slice_.name):
                return
            if not self._waiting or now - self._waiting[-1].began >= POINT_SECONDS:
                self._waiting.append(_Interval(now))
            self._due_at = min(self._due_at, now + POINT_SECONDS)
            self._waiting[-1].add(numbers)
            self._waiting[-1].move_to(max((each.clock for each in slice_.episodes), default=0))
            if len(self._waiting) > MAX_WAITING:
                starts = range(0, len(self._waiting), 2)
                self._waiting = [_joined(self._waiting[start : start + 2]) for start in starts]

    def limit(self, series: Series) -> int | None:
        """The run's, so far."""
        numbers = self._run.slices.get(series)
        return limit_of([numbers] if numbers else [])

    def is_due(self) -> bool:
        return bool(self._waiting) and time.monotonic() >= self._due_at

    def make_due(self) -> None:
        self._due_at = 0.0 if self._waiting else self._due_at

    def take(self, *, with_the_last: bool) -> Point:
        with self._lock:
            self._taken = _joined([self._taken, *self._waiting] if with_the_last else self._waiting)
            self._waiting = []
            self._due_at = time.monotonic() + POINT_SECONDS
            return self._point(self._taken)

    def take_each(self) -> list[Point]:
        with self._lock:
            points = [self._point(interval) for interval in self._waiting]
            self._waiting = []
            return points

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
        for series, slice_ in interval.slices.items():
            parts = ["eval" if slice_.is_evaluation else "", "episodes"]
            prefix = "/".join(filter(None, [*parts, self._env_keys.part(slice_.name)]))
            limit = self.limit(series)
            run = self._run.slices[series].tally(limit)
            values.update(self._values(prefix, slice_.tally(limit), run))
        return Point(values, interval.known_step())

    def _values(self, prefix: str, tally: Tally, run: Tally) -> dict[str, float]:
        values = {f"{prefix}/{name}": mean for name, mean in tally.means(run).items()}
        for name, mean in tally.mean_values.items():
            if settings.lists("record_values", name):
                values[f"{prefix}/values/{name}"] = mean
        terms = self._names.setdefault(f"{prefix}/terms", set())
        means = tally.mean_terms
        if means and OTHER_TERM in terms:  # or its curve would skip the times without it
            means.setdefault(OTHER_TERM, 0.0)
        for name, mean in means.items():
            if name in terms or len(terms) < MAX_NAMES:
                terms.add(name)
                values[f"{prefix}/terms/{name}"] = mean
        if tally.endings:
            endings = self._names.setdefault(f"{prefix}/endings", set())
            shares = dict.fromkeys(endings, 0.0)  # or the curve would skip the times without it
            for name, share in tally.ending_shares.items():
                shown = name if name in endings or len(endings) < MAX_ENDINGS else OTHER_ENDINGS
                endings.add(shown)
                shares[shown] = shares.get(shown, 0.0) + share
            values.update({f"{prefix}/endings/{name}": share for name, share in shares.items()})
        return values


def _joined(intervals: list[_Interval]) -> _Interval:
    joined = _Interval(intervals[0].began if intervals else 0.0)
    for interval in intervals:
        joined.clock = interval.clock
        joined.step = interval.step
        for slice_ in interval.slices.values():
            joined.add(slice_)
    return joined
