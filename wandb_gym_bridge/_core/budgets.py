"""Limits on what we spend: uploads per run, and time."""

import math
import time

from . import settings


class Budgets:
    """The `min_interval` and `max_megabytes` settings, for one run or one Tune trial."""

    def __init__(self) -> None:
        self._last_sent: dict[str, float] = {}  # by key
        self._bytes = 0

    def is_too_soon(self, key: str) -> bool:
        waited = time.monotonic() - self._last_sent.get(key, -math.inf)
        return waited < (settings.current().min_interval or 0)

    def is_too_large(self, size: int) -> bool:
        cap = settings.current().max_megabytes
        return cap is not None and self._bytes + size > cap * 1e6

    def spend(self, key: str | None = None, size: int = 0) -> None:
        """Start the key's interval again, and count the bytes."""
        if key is not None:
            self._last_sent[key] = time.monotonic()
        self._bytes += size


class TimeShare:
    """Up to `burst` seconds of work may come at once, so a short job is never held back."""

    def __init__(self, share: float, burst: float) -> None:
        self._share = share
        self._burst = burst
        self._paid_until = time.monotonic()

    def spend(self, seconds: float) -> None:
        self._paid_until = max(self._paid_until, time.monotonic()) + seconds / self._share

    def debt(self) -> float:
        """The seconds of work beyond what is allowed by now."""
        return (self._paid_until - time.monotonic()) * self._share - self._burst

    def is_due(self) -> bool:
        return self.debt() <= 0
