"""A finished video, and what is known of it."""

from __future__ import annotations

import itertools
import re
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ._media import mp4 as _mp4

# Orders events within a process. A real clock can give two of them the same time.
tick = itertools.count(1).__next__

_POSITION = re.compile(
    r"-(?:episode-(?P<episode>\d+)|step-(?P<first>\d+)(?:-to-step-(?P<last>\d+))?)$"
)


class Origin(NamedTuple):
    """When and where a recorder or a run was made, which decides who belongs to whom."""

    time: int
    thread: int

    @classmethod
    def here(cls) -> Origin:
        return cls(tick(), threading.get_ident())


@dataclass(frozen=True)
class Clip:
    """It holds the bytes, because recorders reuse file names. None means not known."""

    data: bytes = field(repr=False)
    path: str
    frames: int | None = None
    prefix: str = ""
    episode: int | None = None
    first_step: int | None = None
    last_step: int | None = None
    episode_return: float | None = None
    cut_short: bool = False
    evaluation: bool | None = None  # None: tell from the folder and the prefix
    worker: int | None = None
    global_step: int | None = None
    # From a recorder it comes as it ends. From elsewhere, `path` is no file of this machine.
    source: Literal["recorder", "folder", "elsewhere"] = "recorder"
    origin: Origin = field(default_factory=Origin.here)
    began: int = field(default_factory=tick)

    @classmethod
    def read(cls, path: str, **known: Any) -> Clip:
        """Load a whole mp4. Raises `OSError`, or `_mp4.NotWhole`."""
        data = Path(path).read_bytes()
        return cls(data, path, _mp4.count_frames(data), **{**parse_name(path), **known})


def parse_name(path: str) -> dict[str, Any]:
    """The clip's fields that recorders spell out in a file name."""
    stem = Path(path).stem
    match = _POSITION.search(stem)
    if not match:
        return {"prefix": stem}
    episode, first, last = (int(text) if text else None for text in match.groups())
    prefix = stem[: match.start()]
    return {"prefix": prefix, "episode": episode, "first_step": first, "last_step": last}
