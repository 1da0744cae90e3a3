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
    """Earns `share` of the wall time. It begins with `most` seconds, and saves up no more."""

    def __init__(self, share: float, most: float) -> None:
        self.share = share
        self._most = most
        self._balance = most
        self._time = time.monotonic()

    def balance(self) -> float:
        """The seconds of work that are allowed by now. Below 0, it is in debt."""
        now = time.monotonic()
        self._balance = min(self._most, self._balance + (now - self._time) * self.share)
        self._time = now
        return self._balance

    def spend(self, seconds: float) -> None:
        self._balance = self.balance() - seconds
