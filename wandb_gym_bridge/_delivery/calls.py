"""One of the script's calls to `log`, as wandb will treat it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._wandb import internals


@dataclass(frozen=True, eq=False)
class Call:
    keys: frozenset[str]
    step: int | None
    commit: bool
    global_step: Any
    video_digests: set[str]

    @classmethod
    def of(cls, run: Any, data: Any, step: Any, commit: Any) -> Call | None:
        """None for one that wandb will refuse, or that `wandb.watch` makes."""
        if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
            return None
        is_watch = all(key.startswith(internals.WATCH_PREFIXES) for key in data)
        if data and is_watch and step is None and commit is False:
            return None
        if step is None or internals.ignores_steps(run):
            step, commit = None, commit is None or commit
        elif hasattr(step, "__index__") and step >= 0:
            step = int(step)
        else:
            return None
        digests = internals.digests_of_videos(data.values())
        return cls(frozenset(data), step, bool(commit), data.get("global_step"), digests)
