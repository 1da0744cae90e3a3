"""The best and the worst of a series. Pure, and never holds more than two."""

from typing import Any, Generic, TypeVar

T = TypeVar("T")
Score = Any  # a return, or whether the episode succeeded and then its return


class Extremes(Generic[T]):
    def __init__(self) -> None:
        self.seen = 0
        self._kept: list[tuple[Score, T]] = []  # the best, then the worst

    def would_keep(self, score: Score) -> bool:
        return len(self._kept) < 2 or not self._kept[1][0] <= score <= self._kept[0][0]

    def add(self, score: Score, item: T) -> None:
        """Of equal scores, the earlier stays."""
        self.seen += 1
        if self.would_keep(score):
            ranked = sorted([*self._kept, (score, item)], key=lambda pair: pair[0], reverse=True)
            del ranked[1:-1]
            self._kept = ranked

    def winners(self) -> dict[str, T]:
        """A lone item is the best only, so that nothing is delivered twice."""
        return {rank: item for rank, (_, item) in zip(("best", "worst"), self._kept, strict=False)}
