"""Which episodes keep their details, where not all can."""

from collections.abc import Hashable, Iterable

from ..._core.budgets import TimeShare
from ..._core.ranking import Merit
from .episode import Episode, Series

MAX_FAILURES = 32
SPARE_SHARE = 0.005  # of the wall time
FREE_SECONDS = 0.5
# What it takes to pack, write and read an episode again.
_EPISODE_SECONDS = 300e-6
_STEP_SECONDS = 5e-6


class _Rivals:
    def __init__(self, first: Episode, merit: Merit) -> None:
        self.last = self.best = self.worst = first
        self._most = self._least = merit

    def add(self, episode: Episode, merit: Merit) -> None:
        self.last = episode
        if merit >= self._most:
            self.best, self._most = episode, merit
        if merit <= self._least:
            self.worst, self._least = episode, merit


class Contenders:
    """Of episodes that come oldest first, the few that someone is sure to ask for.

    Whichever of them turn out to count, their last, best and worst are among these, and so are
    those of the ones that have a picture.
    """

    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self.under_way: Episode | None = None  # that an error of the script's would interrupt
        self._firsts: list[Episode] = []
        self._failures: dict[str, Episode] = {}
        self._rivals: dict[Hashable, _Rivals] = {}
        self._longest: dict[Hashable, _Rivals] = {}  # that the script interrupted
        for episode in episodes:
            self.add(episode)

    def add(self, episode: Episode) -> None:
        if episode.is_first:
            self._firsts.append(episode)
        ending = episode.ending
        if ending == "failure":
            if len(self._failures) < MAX_FAILURES:  # a broken policy fails in every episode
                self._failures.setdefault(episode.id if episode.capture else episode.cause, episode)
            return
        if ending == "unfinished":
            self.under_way = max(episode, self.under_way or episode, key=_claim_to_be_under_way)
        is_ended = ending == "whole" or episode.success
        kind = is_ended or ending, episode.is_counted, bool(episode.capture), episode.is_partial
        if is_ended or ending == "cut":
            _enter(self._rivals, kind, episode)
        if is_ended:
            return
        longest = self._longest[kind].last.steps if kind in self._longest else 0
        if episode.steps > longest:
            self._longest.pop(kind, None)
        if episode.steps >= longest:
            _enter(self._longest, kind, episode)

    def episodes(self, *, with_the_last: bool = True) -> list[Episode]:
        """Oldest first."""
        found = [*self._firsts, *self._failures.values(), *filter(None, [self.under_way])]
        for rivals in (*self._rivals.values(), *self._longest.values()):
            found += [rivals.best, rivals.worst, *([rivals.last] if with_the_last else [])]
        return sorted(dict.fromkeys(found), key=lambda each: each.clock)


class Firsts:
    """Tells the first episode of each env and phase, and the first of those with a picture."""

    def __init__(self) -> None:
        self._seen: set[tuple[Series, bool]] = set()

    def admit(self, episode: Episode) -> bool:
        """Returns whether it is one."""
        kind = episode.series, episode.has_picture
        if kind in self._seen:
            return False
        if not (episode.ending == "whole" or (episode.ending == "cut" and episode.steps > 1)):
            return False  # a trainer may take one step, only to see what the env gives
        self._seen.add(kind)
        return True

    def withdraw(self, first: Episode) -> None:
        self._seen.discard((first.series, first.has_picture))


class SpareTime:
    """Lets a short or slow run keep the details of its other episodes too.

    `processes` share it, as the run's process has to read what they all keep.
    """

    def __init__(self, processes: int = 1) -> None:
        self._account = TimeShare(SPARE_SHARE / processes, FREE_SECONDS / processes)

    def pays_for(self, steps: int) -> bool:
        """For an episode of so many."""
        is_affordable = self._account.balance() > 0
        if is_affordable:
            self._account.spend(_EPISODE_SECONDS + _STEP_SECONDS * steps)
        return is_affordable


def _enter(groups: dict[Hashable, _Rivals], kind: Hashable, episode: Episode) -> None:
    if kind in groups:
        groups[kind].add(episode, episode.merit)
    else:
        groups[kind] = _Rivals(episode, episode.merit)


def _claim_to_be_under_way(episode: Episode) -> tuple[bool, bool, int]:
    return episode.cause != "closed", episode.has_picture, episode.clock
