"""As little of an episode as its video needs. A trace can be rendered in any process."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import xxhash

from ..._core import process_state
from ..episodes.episode import Episode

USE_A_RECORDER = "To get its videos, wrap it in a recorder such as RecordVideo."
PIECE_BYTES = 1 << 20

Draw = Callable[[], Any]  # gives an image, or None if it cannot


class Differed(Exception):
    """A replay did something that the real episode did not."""


class Undrawable(Exception):
    """Its text is the cause and the cure."""


class Piece(bytearray):
    """Part of something large, such as a model. Unlike `bytes`, it can be referred to weakly."""


# By the hash of their content, so that all of a process's traces share them.
_pieces = process_state.part(weakref.WeakValueDictionary[str, Piece])


def store_pieces(pieces: dict[str, Any], data: Any) -> list[str]:
    """Add a large buffer to `pieces`. Returns the names of its parts."""
    names = []
    known = _pieces()
    view = memoryview(data).cast("B")
    for start in range(0, len(view), PIECE_BYTES):
        part = view[start : start + PIECE_BYTES]
        name = xxhash.xxh3_128_hexdigest(part)
        known[name] = pieces[name] = known.get(name) or Piece(part)
        names.append(name)
    return names


@dataclass(eq=False)
class Trace(Episode):
    api: str = "gymnasium"
    # What the capture keeps once an episode. `setups.py` has the types.
    setup: Any = field(default=None, repr=False)
    # A state for `first_step`, then a reward and a state for each later step that is kept.
    states: list[Any] = field(default_factory=list, repr=False)
    rewards: list[float] = field(default_factory=list, repr=False)
    first_step: int = 0
    earlier_return: float = 0.0  # at `first_step`
    steps_per_second: float = 30.0
    note: str = ""  # more for the caption and the strip, such as each agent's return
    pieces: dict[str, Any] = field(default_factory=dict, repr=False)  # buffers, by name
    # Work on the picture that is too slow for the env's thread. It may raise `Undrawable`.
    complete: Callable[[Trace], None] | None = field(default=None, repr=False)

    def drop_picture(self, why: str) -> None:
        self.capture = ""
        self.no_picture = why
        self.setup = None
        self.states = []
        self.rewards = []
        self.pieces = {}
        self.complete = None

    def forget_before(self, index: int) -> None:
        """The state of that index becomes the first."""
        self.first_step += index
        self.earlier_return += sum(self.rewards[:index])
        del self.states[:index]
        del self.rewards[:index]

    def store(self, data: Any) -> list[str]:
        """Keep a large buffer as pieces. Returns their names, for `load`."""
        return store_pieces(self.pieces, data)

    def load(self, names: Iterable[str]) -> bytearray:
        return bytearray().join(self.pieces[name] for name in names)

    def moves_among(self, indexes: Sequence[int]) -> bool:
        """Whether those of its states are known to have different observations, or poses."""
        states = [self.states[index] for index in indexes]
        return len({each.pose if self.capture == "poses" else each.checksum for each in states}) > 1
