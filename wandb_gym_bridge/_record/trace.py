"""An episode, and as little of it as its video needs. A trace can be rendered in any process."""

from __future__ import annotations

import gzip
import pickle
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import cloudpickle
import xxhash

from .._core import process_state
from .._core.ranking import OUTCOMES

USE_A_RECORDER = "To get its videos, wrap it in a recorder such as RecordVideo."
PIECE_BYTES = 1 << 20

# Whole: the env or a wrapper ended it. Cut: a reset came sooner.
# Unfinished: the env was closed, or the run ended.
Ending = Literal["whole", "cut", "unfinished", "failure"]
Draw = Callable[[], Any]  # gives an image, or None if it cannot


class Differed(Exception):
    """A replay did something that the real episode did not."""


class Undrawable(Exception):
    """Its text is the cause and the cure."""


class Look(NamedTuple):
    """How to draw a trace."""

    cameras: str | None = None  # with commas between them
    max_height: int | None = None  # of the video
    height: int | None = None  # of the picture
    speed: float = 1.0
    has_strip: bool = True
    is_unhurried: bool = False  # no training waits: the whole episode, and with shadows


@dataclass(eq=False)
class Episode:
    """All that is known without unpickling. Kept files hold these fields, so rename none."""

    name: str  # the env's
    episode: int | None = None
    capture: str = ""  # "actions", "poses" or "snapshots"
    is_evaluation: bool = False
    is_first: bool = False  # of its env and phase
    # Of the whole episode, but for a step that failed.
    steps: int = 0
    episode_return: float | None = 0.0
    first_players_return: float | None = None  # in a zero-sum game
    success: bool | None = None  # at its end
    success_step: int | None = None  # the first that had it
    ending: Ending = "unfinished"
    cause: str = ""  # of its end: "terminated", "truncated", "closed", or the failure
    # Where and when it ended.
    time: float = 0.0
    clock: int = 0
    env_steps: int = 0  # taken in its process
    envs: int = 1  # there, which may all step before the script logs
    env_step: int | None = None  # in all of the job's processes
    global_step: int | None = None
    pid: int = 0
    env_index: int | None = None
    worker: int | None = None
    process_rank: int | None = None
    # What rendering it takes.
    versions: dict[str, str] = field(default_factory=dict)  # by module
    folders: list[str] = field(default_factory=list)  # the working one, then those to import from
    sources: list[str] = field(default_factory=list)  # the pieces that hold the user's modules
    piece_names: list[str] = field(default_factory=list)
    data: bytes = field(default=b"", repr=False)  # the rest of its trace, pickled and compressed

    @property
    def id(self) -> str:
        return f"{self.pid}-{self.clock}"

    @property
    def step(self) -> int:
        return (self.env_step or 0) if self.global_step is None else self.global_step

    @property
    def score(self) -> float:
        """The return that it is ranked and plotted by."""
        first = self.first_players_return
        return (self.episode_return or 0.0) if first is None else first

    @property
    def merit(self) -> tuple[int, float]:
        return 2 if self.success else int(self.success_step is not None), self.score

    @property
    def outcome(self) -> str:
        if self.success or self.success_step is None:
            return OUTCOMES[self.success]
        return f"succeeded at step {self.success_step}"

    @property
    def step_label(self) -> str:
        if self.global_step is not None:
            return f"training step {self.global_step}"
        return "" if self.env_step is None else f"env step {self.env_step}"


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
    def unpacked(cls, episode: Episode, pieces: Mapping[str, bytes | Piece]) -> Trace:
        """This runs the code that the pickle names."""
        facts = {each.name: getattr(episode, each.name) for each in fields(Episode)}
        return cls(**facts, **pickle.loads(gzip.decompress(episode.data)), pieces=dict(pieces))
