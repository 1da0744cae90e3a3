"""As little of an episode as its video needs. A trace can be rendered in any process."""

from __future__ import annotations

import gzip
import pickle
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import cloudpickle
import xxhash

from .._core import process_state
from .episode import Episode

USE_A_RECORDER = "To get its videos, wrap it in a recorder such as RecordVideo."
PIECE_BYTES = 1 << 20

Draw = Callable[[], Any]  # gives an image, or None if it cannot


class Differed(Exception):
    """A replay did something that the real episode did not."""


class Undrawable(Exception):
    """Its text is the cause and the cure."""


class NeedsTrust(Exception):
    """Opening the picture would run code that was kept with it."""


class Piece(bytearray):
    """Part of something large, such as a model. Unlike `bytes`, it can be referred to weakly."""


# By the hash of their content, so that all of a process's traces share them.
_pieces = process_state.part(weakref.WeakValueDictionary[str, Piece])


@dataclass(eq=False)
class Trace(Episode):
    api: str = "gymnasium"
    # Plain data and the env's own objects, and none of ours, which a later release may move.
    setup: Any = field(default=None, repr=False)  # what the capture keeps once an episode
    # A state for `first_step`, then a reward and a state for each later step that is kept.
    states: list[Any] = field(default_factory=list, repr=False)
    rewards: list[float] = field(default_factory=list, repr=False)
    replay: Any = field(default=None, repr=False)  # a setup and states of actions, in reserve
    first_step: int = 0
    earlier_return: float = 0.0  # at `first_step`
    steps_per_second: float = 30.0
    moved: bool = False  # its last observation is not its first
    share: float = 1.0  # of the env's episodes, that were captured
    note: str = ""  # more for the caption and the strip, such as each agent's return
    pieces: dict[str, bytes | Piece] = field(default_factory=dict, repr=False)

    def drop_picture(self, why: str) -> None:
        self.capture = ""
        self.no_picture = why
        self.setup = None
        self.replay = None
        self.states = []
        self.rewards = []
        self.pieces = {}

    def store(self, data: Any) -> list[str]:
        """Keep a large buffer as pieces. Returns their names, for `load`."""
        names, known, view = [], _pieces(), memoryview(data).cast("B")
        for start in range(0, len(view), PIECE_BYTES):
            part = view[start : start + PIECE_BYTES]
            names.append(name := xxhash.xxh3_128_hexdigest(part))
            self.pieces[name] = known[name] = known.get(name) or Piece(part)
        return names

    def load(self, names: Iterable[str]) -> bytearray:
        return bytearray().join(self.pieces[name] for name in names)

    def packed(self) -> Episode:
        """For another process, which needs its pieces too."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        facts = {each.name: values.pop(each.name) for each in fields(Episode)}
        facts["piece_names"] = list(values.pop("pieces"))
        facts["data"] = gzip.compress(cloudpickle.dumps(values), 1)
        return Episode(**facts)

    @classmethod
    def unpacked(
        cls, episode: Episode, pieces: Mapping[str, bytes | Piece], may_run_code: bool
    ) -> Trace:
        """Without `may_run_code`, it raises `NeedsTrust` rather than unpickle anything."""
        if not may_run_code:
            raise NeedsTrust
        facts = {each.name: getattr(episode, each.name) for each in fields(Episode)}
        return cls(**facts, **pickle.loads(gzip.decompress(episode.data)), pieces=dict(pieces))
