"""A stretch of one env's episodes in one phase."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from . import labels
from .episode import Episode, Series
from .tally import InfoSums, Tally

MAX_FAILURES = 32  # in one slice


@dataclass(eq=False)
class Slice:
    """It counts every episode, and holds only the few that someone may want to see.

    Whether one that the script interrupted is whole depends on the longest of the run, which is
    known only later. So those of this slice's greatest length are tallied apart.
    """

    name: str
    is_evaluation: bool
    began: float  # when its first episode ended
    ended: float
    longest: int = 0  # the steps of its longest episode
    whole: Tally = field(default_factory=Tally)  # whatever the longest, and with the failures
    longest_cut: Tally = field(default_factory=Tally)
    longest_unfinished: Tally = field(default_factory=Tally)
    episodes: list[Episode] = field(default_factory=list)
    is_in_curves: bool = False  # the run's process has counted it before it wrote it

    @classmethod
    def of(cls, episode: Episode, sums: InfoSums) -> Slice:
        slice_ = cls(
            name=episode.name,
            is_evaluation=episode.is_evaluation,
            began=episode.time,
            ended=episode.time,
            longest=episode.steps,
            episodes=[episode],
        )
        tally = Tally.of(episode, sums)
        if episode.ending == "failure" or labels.is_whole(episode, None):
            slice_.whole = tally
        elif episode.ending == "cut":
            slice_.longest_cut = tally
        else:
            slice_.longest_unfinished = tally
        return slice_

    @property
    def series(self) -> Series:
        return self.name, self.is_evaluation

    @property
    def step(self) -> int:
        """That of its last episode."""
        return labels.oldest_first(self.episodes)[-1].step if self.episodes else 0

    def tally(self, limit: int | None) -> Tally:
        """Of its whole episodes."""
        if self.longest == limit:
            return self.whole + self.longest_cut + self.longest_unfinished
        return self.whole

    def under_way(self) -> Episode | None:
        """Of those that never ended, the one that an error of the script's would interrupt."""
        unfinished = [each for each in self.episodes if each.ending == "unfinished"]
        return max(
            unfinished,
            key=lambda each: (each.cause != "closed", each.has_picture, each.clock),
            default=None,
        )

    def without_episodes(self) -> Slice:
        return dataclasses.replace(self, episodes=[])

    def merged(self, other: Slice) -> Slice:
        longest = max(self.longest, other.longest)
        of_longest = [each for each in (self, other) if each.longest == longest]
        both = Slice(
            name=self.name,
            is_evaluation=self.is_evaluation,
            began=min(self.began, other.began),
            ended=max(self.ended, other.ended),
            longest=longest,
            whole=_total([self.whole, other.whole]),
            longest_cut=_total([each.longest_cut for each in of_longest]),
            longest_unfinished=_total([each.longest_unfinished for each in of_longest]),
            episodes=self.episodes + other.episodes,
        )
        wanted = both._wanted()
        both.episodes = [each for each in both.episodes if each.is_first or each in wanted]
        return both

    def _wanted(self) -> set[Episode | None]:
        """Whichever episodes turn out to be whole or drawable, their winners are among these."""
        groups: defaultdict[object, list[Episode]] = defaultdict(list)
        failures: dict[object, Episode] = {}
        for episode in labels.oldest_first(self.episodes):
            if episode.ending == "failure":  # a broken policy fails in every episode
                failures.setdefault(episode if episode.has_picture else episode.cause, episode)
            elif kind := self._kind_of(episode):
                groups[kind, episode.has_picture].append(episode)
        wanted = {self.under_way(), *list(failures.values())[:MAX_FAILURES]}
        for group in groups.values():
            wanted.update(labels.winners_among(group).values())
        return wanted

    def _kind_of(self, episode: Episode) -> str | None:
        """None for one that can never be ranked."""
        if labels.is_whole(episode, None):
            return "whole"
        if episode.steps == self.longest:
            return f"longest {episode.ending}"
        return "cut" if episode.ending == "cut" and not self.whole.count else None


def limit_of(slices: Iterable[Slice]) -> int | None:
    """For a run's slices of one env and phase: its greatest length, if a reset ended one there."""
    lengths = [(each.longest, each.longest_cut.count > 0) for each in slices]
    longest, is_cut = max(lengths, default=(0, False))
    return longest if is_cut else None


def _total(tallies: list[Tally]) -> Tally:
    """This runs for each episode, and most tallies are empty."""
    first, *others = [each for each in tallies if each.count or each.endings] or tallies[:1]
    return sum(others, first)
