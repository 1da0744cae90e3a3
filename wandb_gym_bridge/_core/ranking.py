"""How episodes rank: by their success, where the env tells it, then by return, then the newer."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
SUCCESS_KEYS = ("is_success", "success", "solved")


class Merit(NamedTuple):
    """The greater is the better."""

    ended_in_success: bool
    had_success: bool  # at any step
    episode_return: float


def success_of(info: Any) -> bool | None:
    """From `is_success`, `success` or `solved`: true, false, 0, 1, or an array of one of those."""
    if not isinstance(info, (dict, Mapping)):
        return None
    value = info.get("is_success", info.get("success", info.get("solved")))
    if value is None or isinstance(value, bool):
        return value
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if hasattr(value, "shape") and all(size == 1 for size in value.shape):
        value = value.item()
    return value == 1 if isinstance(value, int | float) and value in (0, 1) else None


def best_and_worst(items: Sequence[T], merit: Callable[[T], Merit]) -> dict[str, T]:
    """Of items, oldest first. Among equals the newer wins, and if all tie none is the worst."""
    if not items:
        return {}
    newest_first = items[::-1]
    merits = list(map(merit, newest_first))
    best = newest_first[merits.index(max(merits))]
    worst = newest_first[merits.index(min(merits))]
    return {"best": best} if worst is best else {"best": best, "worst": worst}


class Extremes(Generic[T]):
    """The best and the worst of a series. It never holds more than two."""

    def __init__(self) -> None:
        self.seen = 0
        self._kept: dict[str, tuple[Merit, T]] = {}

    def add(self, merit: Merit, item: T) -> None:
        self.seen += 1
        self._kept = best_and_worst([*self._kept.values(), (merit, item)], operator.itemgetter(0))

    def winners(self) -> dict[str, T]:
        return {rank: item for rank, (_, item) in self._kept.items()}
