"""Which of a run's kept episodes the options of `render` mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import click

from .._core import phrases
from .._record.episodes import labels
from .._record.episodes.episode import Episode, Series
from .._viewer.data import PHASES, return_label
from .._viewer.kept_runs import KeptRun

ROLES = ("first", "last", "best", "worst", "failures")
_BETWEEN = 4  # episodes that are chosen by default, between the first and the last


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
        matching = list(filter(self._matches, self._run.episodes))
        if not matching:
            self._say(f"No kept episode of run {self._run.name} matches. It has {self._spans()}.")
            return []
        if choice.roles:
            chosen = {each for role in choice.roles for each in self._of_role(role, matching)}
        elif choice.steps.nearest is not None:
            chosen = set(self._nearest(matching, choice.steps.nearest))
        elif choice.is_listing or choice.ids:
            chosen = set(matching)
        else:
            chosen = self._overview(matching)
        return [each for each in matching if each in chosen]

    def _matches(self, episode: Episode) -> bool:
        choice = self._choice
        return (
            choice.env in (None, episode.name)
            and choice.phase in (None, PHASES[episode.is_evaluation])
            and choice.steps.low <= episode.step <= choice.steps.high
            and (not choice.ids or episode.id in choice.ids)
        )

    def _spans(self) -> str:
        steps: dict[str, list[int]] = {}
        for each in self._run.episodes:
            steps.setdefault(f"{each.name} ({PHASES[each.is_evaluation]})", []).append(each.step)
        return "; ".join(f"{name} from step {min(at)} to {max(at)}" for name, at in steps.items())

    def _main_series(self, episodes: list[Episode]) -> list[Episode]:
        """Returns compare only within one env and phase: the run's first env, and training."""
        present = {each.series for each in episodes}
        in_order: list[Series] = [e.series for e in self._run.episodes if e.series in present]
        training = [(env, is_evaluation) for env, is_evaluation in in_order if not is_evaluation]
        series = (training or in_order)[0]
        return [each for each in episodes if each.series == series]

    def _watchable(self, episodes: list[Episode]) -> list[Episode]:
        """A listing has no need of pictures."""
        if self._choice.is_listing:
            return episodes
        return [each for each in episodes if each.has_picture] or episodes

    def _nearest(self, episodes: list[Episode], step: int) -> list[Episode]:
        episodes = self._watchable(self._main_series(episodes))
        nearest = min((each.step for each in episodes), key=lambda each: abs(each - step))
        away = abs(nearest - step)
        self._say(f"Run {self._run.name}: the nearest is at step {nearest}, {away} steps away.")
        return [each for each in episodes if each.step == nearest]

    def _of_role(self, role: str, episodes: list[Episode]) -> list[Episode]:
        """The true one, and if that has no picture, also the nearest in rank that has."""
        name = self._run.name
        if role == "failures":
            failures = [each for each in episodes if each.ending == "failure"]
            if not failures and self._choice.roles:
                self._say(f"None of those {len(episodes)} episodes of {name} failed.")
            return failures
        episodes = self._main_series(episodes)
        true = self._winner(role, episodes)
        if true is None:
            if self._choice.roles:
                self._say(f"Run {name} has no worst episode there, as all returns tie.")
            return []
        if true in self._watchable(episodes):
            return [true]
        pictured = self._watchable(episodes)
        nearest = self._winner(role, pictured) or self._winner("best", pictured)
        assert nearest
        if role in ("best", "worst") and nearest.merit == true.merit:
            return [nearest]
        self._say(
            f"Run {name}: the {role} episode, with return {return_label(true)}, has no picture. "
            f"The {role} that has one has return {return_label(nearest)}."
        )
        return [true, nearest]

    def _winner(self, role: str, episodes: list[Episode]) -> Episode | None:
        if role == "first":
            return episodes[0]
        winners = labels.winners(episodes, self._run.limit(episodes[0].series))
        return winners.get(role) if winners else episodes[-1]

    def _overview(self, episodes: list[Episode]) -> set[Episode]:
        """Every role in each phase, and a few more of training."""
        chosen = set(self._between(self._main_series(episodes)))
        for is_evaluation in PHASES:
            of_phase = [each for each in episodes if each.is_evaluation == is_evaluation]
            if of_phase:
                chosen.update(each for role in ROLES for each in self._of_role(role, of_phase))
        return chosen

    def _between(self, episodes: list[Episode]) -> list[Episode]:
        limit = self._run.limit(episodes[0].series)
        episodes = self._watchable(episodes)
        episodes = labels.rivals(episodes, limit) or episodes
        # A stretch's last episode is a fair sample, where its best and its worst are not.
        samples = {labels.winners(each.episodes, limit).get("last") for each in self._run.slices}
        fair = [each for each in episodes if each in samples] or episodes
        low = min(each.step for each in episodes)
        gap = (max(each.step for each in episodes) - low) / (_BETWEEN + 1)
        steps = [low + gap * (number + 1) for number in range(_BETWEEN)]
        return [min(fair, key=lambda each: abs(each.step - step)) for step in steps]
