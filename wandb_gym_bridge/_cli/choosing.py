"""Which of a run's kept episodes the options of `render` mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import click
import numpy as np

from .._core import phrases
from .._record.episodes.episode import Episode
from .._record.episodes.slice import Slice
from .._record.episodes.tally import Tally
from .._viewer.data import return_label
from .._viewer.kept_runs import KeptRun, oldest_first
from .._viewer.lines import PHASES

ROLES = ("first", "last", "best", "worst", "failures")
_BETWEEN = 4  # episodes that are chosen by default, between the first and the last
_NEAR = 3  # episodes, of which each of those is the middle one by return


@dataclass(frozen=True)
class Steps:
    """A range, or with `nearest` the one step to come close to."""

    low: float = 0
    high: float = math.inf
    nearest: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Steps":
        low, colon, high = text.replace(" ", "").partition(":")
        if not colon:
            return cls(nearest=_step(low))
        return cls(_step(low) if low else 0, _step(high) if high else math.inf)


def _step(text: str) -> int:
    try:
        return round(phrases.read_steps(text))
    except ValueError:
        raise click.BadParameter("give one step, or a range such as 45000:50000 or 2.5M:") from None


@dataclass(frozen=True)
class Choice:
    roles: list[str]
    steps: Steps
    ids: tuple[str, ...]
    env: str | None
    phase: str | None
    is_listing: bool


class Chooser:
    """`say` is told wherever the result is not quite what was asked for."""

    def __init__(self, run: KeptRun, choice: Choice, say: Callable[[str], None]) -> None:
        self._run = run
        self._choice = choice
        self._say = say

    def episodes(self) -> list[Episode]:
        """Oldest first."""
        choice = self._choice
        matching = list(filter(None, map(self._matching, self._run.series.values())))
        if not matching:
            self._say(f"No kept episode of run {self._run.name} matches. It has {self._spans()}.")
            return []
        if choice.roles:
            chosen = [each for role in choice.roles for each in self._of_role(role, matching)]
        elif choice.steps.nearest is not None:
            chosen = self._nearest(_main_series(matching), choice.steps.nearest)
        elif choice.is_listing or choice.ids:
            chosen = [episode for each in matching for episode in each.episodes()]
        else:
            chosen = self._overview(matching)
        return oldest_first({(each.job, each.id): each for each in chosen}.values())

    def _matching(self, slice_: Slice) -> Slice | None:
        choice = self._choice
        if choice.env not in (None, slice_.name):
            return None
        if choice.phase not in (None, PHASES[slice_.is_evaluation]):
            return None
        steps = slice_.table.step
        matches = (choice.steps.low <= steps) & (steps <= choice.steps.high)
        return slice_.at(matches & slice_.table.has_id_in(choice.ids) if choice.ids else matches)

    def _spans(self) -> str:
        return "; ".join(
            f"{each.name} ({PHASES[each.is_evaluation]}) "
            f"from step {each.table.step.min():.0f} to {each.table.step.max():.0f}"
            for each in self._run.series.values()
        )

    def _watchable(self, slice_: Slice) -> Slice:
        """A listing has no need of pictures."""
        return slice_ if self._choice.is_listing else slice_.pictured() or slice_

    def _nearest(self, slice_: Slice, step: int) -> list[Episode]:
        slice_ = self._watchable(slice_)
        steps = slice_.table.step
        nearest = steps[abs(steps - step).argmin()]
        self._say(
            f"Run {self._run.name}: the nearest is at step {nearest:.0f}, "
            f"{abs(nearest - step):.0f} steps away."
        )
        return slice_.at(steps == nearest).episodes()

    def _of_role(self, role: str, slices: list[Slice]) -> list[Episode]:
        """The true one, and if that has no picture, also the nearest in rank that has."""
        if role == "failures":
            return self._failures(slices)
        name = self._run.name
        slice_ = _main_series(slices)
        true = _winner(role, slice_)
        if true is None:
            if self._choice.roles:
                self._say(f"Run {name} has no worst episode there, as all returns tie.")
            return []
        self._say_if_merged(role, slice_, true)
        pictured = self._watchable(slice_)
        if true.has_picture or pictured is slice_:
            return [true]
        nearest = _winner(role, pictured) or _winner("best", pictured)
        assert nearest
        if role in ("best", "worst") and nearest.merit == true.merit:
            return [nearest]
        self._say(
            f"Run {name}: the {role} episode, with return {return_label(true)}, has no picture. "
            f"The {role} that has one has return {return_label(nearest)}."
        )
        return [true, nearest]

    def _failures(self, slices: list[Slice]) -> list[Episode]:
        """A broken policy fails in every episode, and only the first of those have their steps."""
        failures = [each.at(each.table.ending == "failure") for each in slices]
        if not self._choice.is_listing:
            failures = [each.detailed() or each for each in failures]
        if not any(failures) and self._choice.roles:
            count = sum(each.table.count.sum() for each in slices)
            self._say(f"None of those {count:.0f} episodes of {self._run.name} failed.")
        return [episode for each in failures for episode in each.episodes()]

    def _say_if_merged(self, role: str, slice_: Slice, found: Episode) -> None:
        """Where a range ends among merged rows, their own best or worst may lie outside it."""
        tally = Tally.of(slice_.table)
        extreme = {"best": tally.most, "worst": tally.least}.get(role)
        is_by_return = found.success is None and not found.is_ranked_by_agent
        if is_by_return and extreme is not None and extreme != found.score:
            self._say(
                f"Run {self._run.name} has merged rows there, and one of their episodes had return "
                f"{phrases.number(extreme)}. Widen --step to find it."
            )

    def _overview(self, slices: list[Slice]) -> list[Episode]:
        """Every role in each phase, and a few more of training."""
        chosen = self._between(_main_series(slices))
        for is_evaluation in PHASES:
            of_phase = [each for each in slices if each.is_evaluation == is_evaluation]
            if of_phase:
                chosen += [each for role in ROLES for each in self._of_role(role, of_phase)]
        return chosen

    def _between(self, slice_: Slice) -> list[Episode]:
        """Typical ones: where not all have a picture, most are those of a best or a worst."""
        rivals = slice_.rivals() or slice_
        pictured = self._watchable(rivals)
        steps = pictured.table.step
        most = _NEAR if len(pictured) < len(rivals) else 1
        chosen = []
        for step in np.linspace(steps.min(), steps.max(), _BETWEEN + 2)[1:-1]:
            near = abs(steps - step).argsort(kind="stable")[:most]
            scores = pictured.table.score[near]
            chosen.append(pictured.episode_at(near[abs(scores - np.median(scores)).argmin()]))
        return chosen


def _main_series(slices: list[Slice]) -> Slice:
    """Returns compare only within one env and phase: the run's first env, and training."""
    return min(slices, key=lambda each: each.is_evaluation)


def _winner(role: str, slice_: Slice) -> Episode | None:
    if role == "first":
        return slice_.episode_at(0)
    winners = slice_.rivals().winners()
    return winners.get(role) if winners else slice_.episode_at(len(slice_) - 1)
