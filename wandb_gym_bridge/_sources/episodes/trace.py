"""An episode, as little of it as a replay needs. A tape pickles, and can be filmed anywhere."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

_SHORT = 256
_SAMPLES = 509  # a prime, so that an image's samples do not line up in one column


@dataclass(frozen=True)
class Recipe:
    """How to make a second simulator."""

    env_id: str
    family: str  # a key of `simulators.FAMILIES`
    maker: bytes = field(repr=False)  # kept pickled: loading it imports the simulator
    needs_opengl: bool


# Whole: by the simulator, or at a time limit. Cut: by a reset that came sooner.
# Unfinished: by the end of the env or of the run.
Ending = Literal["whole", "cut", "unfinished", "failure"]


@dataclass(slots=True)
class Trace:
    recipe: Recipe
    episode: int
    start: Any  # what the family needs to begin this episode again
    first_digest: float
    # One entry a step. A failing step has none, and neither have those of a tape that is full.
    actions: list[Any] = field(default_factory=list, repr=False)
    rewards: list[float] = field(default_factory=list, repr=False)
    digests: list[float] = field(default_factory=list, repr=False)
    # Of the whole episode, and set at its end.
    steps: int = 0
    episode_return: float = 0.0
    ending: Ending = "unfinished"
    failure: str = ""
    worker: int | None = None
    process_rank: int | None = None


def is_plain(value: Any) -> bool:
    """Whether it is a short vector of floats, which Python adds up faster than numpy."""
    return (
        type(value) is np.ndarray
        and value.ndim == 1
        and len(value) <= _SHORT
        and value.dtype.kind == "f"
    )


def digest(value: Any) -> float:
    """One number that tells observations apart, and is finite unless they hold a NaN or an inf."""
    if is_plain(value):
        return float(sum(value.tolist()))
    if isinstance(value, np.ndarray):
        flat = value.ravel()
        if flat.dtype.kind == "f":
            with np.errstate(all="ignore"):
                return float(flat.sum(dtype=np.float64))
        if flat.dtype.kind == "O":
            return digest(flat.tolist())
        return zlib.crc32(flat[:: flat.size // _SAMPLES | 1].tobytes())
    if isinstance(value, (int, float, np.integer, np.floating)):
        return float(value)
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="replace"))
    if isinstance(value, Mapping):
        return sum(map(digest, value.values()))
    if isinstance(value, (tuple, list)):
        return sum(place * digest(part) for place, part in enumerate(value, 1))
    return 0.0  # the rewards still check the replay
