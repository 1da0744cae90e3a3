"""Decides which clips go up: best and worst first, then the budgets."""

from __future__ import annotations

import math
import time
from collections import Counter

from .._clip import Clip
from .._ranking import Extremes
from .._settings import Settings
from .labels import ranked

Keyed = tuple[str, Clip]


class Selection:
    """Counts in `skipped`, under the setting's name, each clip that it drops."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._windows: dict[str, Extremes[Clip]] = {}
        self._last_upload: dict[str, float] = {}
        self._too_soon: dict[str, Clip] = {}  # kept, as it may turn out to be the key's last
        self._bytes = 0

    def offer(self, key: str, clip: Clip, settings: Settings) -> list[Keyed]:
        """The clips to upload now."""
        score = clip.episode_return
        if not settings.best_worst_of or score is None or math.isnan(score):
            return self.budget([(key, clip)], settings)
        window = self._windows.setdefault(key, Extremes())
        window.add(score, clip)
        if window.seen < settings.best_worst_of:
            return []
        return self.budget(self._close_window(key), settings)

    def budget(self, clips: list[Keyed], settings: Settings) -> list[Keyed]:
        due = []
        now = time.monotonic()
        for key, clip in clips:
            if self._too_soon.pop(key, None):
                self._skipped["min_interval"] += 1
            if now - self._last_upload.get(key, -math.inf) < (settings.min_interval or 0):
                self._too_soon[key] = clip
            else:
                self._last_upload[key] = now
                due.append((key, clip))
        return self._affordable(due, settings)

    def close(self, settings: Settings) -> list[Keyed]:
        """The clips that were held back for the run's end."""
        winners = [pair for key in list(self._windows) for pair in self._close_window(key)]
        due = self.budget(winners, settings)
        last, self._too_soon = list(self._too_soon.items()), {}
        return due + self._affordable(last, settings)

    def _close_window(self, key: str) -> list[Keyed]:
        window = self._windows.pop(key)
        winners = window.winners()
        self._skipped["best_worst_of"] += window.seen - len(winners)
        return [(ranked(key, rank), clip) for rank, clip in winners.items()]

    def _affordable(self, clips: list[Keyed], settings: Settings) -> list[Keyed]:
        cap = math.inf if settings.max_megabytes is None else settings.max_megabytes * 1e6
        affordable = []
        for key, clip in clips:
            if self._bytes + len(clip.data) > cap:
                self._skipped["max_megabytes"] += 1
            else:
                self._bytes += len(clip.data)
                affordable.append((key, clip))
        return affordable
