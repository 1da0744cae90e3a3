"""A finished video: a file, and what is known of it."""

from __future__ import annotations

import os
import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

# One clock for all the processes of a machine, and fine enough to order their events.
clock = time.perf_counter_ns

_POSITION = re.compile(
    r"-(?:episode-(?P<episode>\d+)|step-(?P<first>\d+)(?:-to-step-(?P<last>\d+))?)$"
)


def new_id() -> str:
    return os.urandom(12).hex()  # never from `random`, whose state is the script's


def ordered_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def words_in(name: str) -> set[str]:
    return set(ordered_words(name))


class Origin(NamedTuple):
    """When and where a recorder, a worker or a run was made. It decides who belongs to whom."""

    time: int
    thread: int

    @classmethod
    def here(cls) -> Origin:
        return cls(clock(), threading.get_ident())


@dataclass(frozen=True)
class Clip:
    """None means not known. Outboxes hold these fields, so a new one needs a default."""

    path: str  # where the user knows it by, which gives the caption its name
    frames: int | None = None
    prefix: str = ""
    episode: int | None = None
    first_step: int | None = None
    last_step: int | None = None
    global_step: int | None = None
    after_step: int | None = None  # with no `global_step`: the last one logged before its end
    env_step: int | None = None  # with neither
    episode_return: float | None = None
    agent_return: float | None = None  # after the env's wrappers, where that differs
    success: bool | None = None
    cut_short: bool = False
    stub: bool = False  # `close` or the run's end cut it off at its first frame
    evaluation: bool | None = None  # None: tell from the folders and the prefix
    key: str | None = None  # None: follow the `key` setting
    rank: str | None = None  # "best", "worst" or "failure", if it was chosen at its source
    is_chosen: bool = False  # by `record`, among all of a window's episodes
    note: str = ""  # more for the caption
    process_rank: int | None = None
    worker: int | None = None
    env_index: int | None = None
    # From a folder it comes late. From elsewhere, `path` is no file of the user's to remove.
    source: Literal["recorder", "given", "folder", "elsewhere"] = "recorder"
    began: int | None = None
    ended: int | None = field(default_factory=clock)  # None once its step is final
    id: str = field(default_factory=new_id)  # published twice, a clip still arrives once

    @classmethod
    def named(cls, path: str, **known: Any) -> Clip:
        """With the fields that recorders spell out in a file's name."""
        stem = Path(path).stem
        if not (match := _POSITION.search(stem)):
            return cls(path, **{"prefix": stem, **known})
        episode, first, last = (int(text) if text else None for text in match.groups())
        position = {"episode": episode, "first_step": first, "last_step": last}
        return cls(path, **{"prefix": stem[: match.start()], **position, **known})
