"""Under Tune a logging actor owns the run, so videos go to it in the trial's results."""

from __future__ import annotations

import math
import time
from typing import Any

from .._core import settings
from .._core.clip import Clip
from .._delivery import labels


class Results:
    """Holds one trial to the settings and budgets that a run's courier would apply."""

    def __init__(self) -> None:
        self._waiting: dict[str, Any] = {}
        self._last_added: dict[str, float] = {}
        self._bytes = 0

    def add(self, clip: Clip, mp4: bytes) -> None:
        from ._portable import PortableVideo  # loads wandb, which runners need not

        chosen, now = settings.current(), time.monotonic()
        key = labels.key_for(clip, chosen.key)
        if now - self._last_added.get(key, -math.inf) < (chosen.min_interval or 0):
            return
        cap = chosen.max_megabytes
        if cap is not None and self._bytes + len(mp4) > cap * 1e6:
            return settings.hint(f"Videos that would pass max_megabytes={cap:g} are skipped.")
        self._last_added[key] = now
        self._bytes += len(mp4)
        # As in a run's row, if the key setting gives training and evaluation one key.
        key += "_2" * (key in self._waiting)
        self._waiting[key] = PortableVideo(mp4, labels.caption_for(clip))

    def take(self) -> dict[str, Any]:
        videos, self._waiting = self._waiting, {}
        return videos
