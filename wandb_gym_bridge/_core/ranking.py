"""How episodes rank: by their success, where the env tells it, and then by their return."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Score = Any  # a return, or whether the episode succeeded and then its return
OUTCOMES = {True: "succeeded", False: "did not succeed", None: ""}  # as captions put it


def success_of(info: Any) -> bool | None:
    """From `is_success`, `success` or `solved`: a bool, a number, or an array of one. Else None."""
    if not isinstance(info, (dict, Mapping)):
        return None
    value = info.get("is_success", info.get("success", info.get("solved")))
    if value is None or isinstance(value, bool):
        return value
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if hasattr(value, "shape") and all(size == 1 for size in value.shape):
        value = value.item()
    return value > 0 if isinstance(value, int | float) else None


class Extremes(Generic[T]):
    """The best and the worst of a series. It never holds more than two."""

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
