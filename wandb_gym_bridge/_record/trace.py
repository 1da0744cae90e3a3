"""An episode, as little of it as its video needs. A trace can be rendered in any process."""

from __future__ import annotations

import dataclasses
import pickle
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

USE_A_RECORDER = "To get its videos, wrap it in a recorder such as RecordVideo."

# Whole: the env or a wrapper ended it. Cut: a reset came sooner.
# Unfinished: the env was closed, or the run ended.
Ending = Literal["whole", "cut", "unfinished", "failure"]
Draw = Callable[[], Any]  # gives an image, or None if it cannot


class Player(Protocol):
    """The half of a capture that runs in the render process."""

    def play(self, trace: Trace) -> Iterator[Draw]:
        """For each of `trace.states`, a function that draws it until the next is asked for."""


class Differed(Exception):
    """A replay did something that the real episode did not."""


class Setup:
    """An env's pickled `Player`. It may hold a model of many megabytes, so episodes share it."""

    def __init__(self, dump: Callable[[], bytes]) -> None:
        self._dump = dump
        self._packed: tuple[str, bytes] | None = None

    @classmethod
    def of(cls, data: bytes) -> Setup:
        return cls(lambda: data)

    def packed(self) -> tuple[str, bytes]:
        """A name for the bytes, and the bytes."""
        if self._packed is None:
            data = self._dump()
            self._packed = f"{len(data):x}-{zlib.crc32(data):x}", data
        return self._packed


NO_SETUP = Setup.of(b"")


@dataclass(slots=True)
class Trace:
    name: str  # the env's id, or else its class's name
    episode: int | None = None
    capture: str = ""  # "actions", "poses" or "snapshots"
    setup: Setup = NO_SETUP
    steps_per_second: float = 30.0
    start: Any = field(default=None, repr=False)  # what the capture keeps once an episode
    # A state for `first_step`, then a reward and a state for each later step that is kept.
    states: list[Any] = field(default_factory=list, repr=False)
    rewards: list[float] = field(default_factory=list, repr=False)
    first_step: int = 0
    earlier_return: float = 0.0  # at `first_step`
    # Of the whole episode, but for a step that failed.
    steps: int = 0
    episode_return: float | None = 0.0
    success: bool | None = None
    ending: Ending = "unfinished"
    cause: str = ""  # of its end: "terminated", "truncated", or the failure
    moved: bool = False  # its last observation is not its first
    share: float = 1.0  # of the env's episodes, that were captured
    # Where it ran.
    env_steps: int = 0  # taken in its process, up to its last
    env_index: int | None = None
    worker: int | None = None
    process_rank: int | None = None

    def pickled(self) -> bytes:
        """Without its setup."""
        return pickle.dumps(dataclasses.replace(self, setup=None))  # type: ignore[arg-type]
