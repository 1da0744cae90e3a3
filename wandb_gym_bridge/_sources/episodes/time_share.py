"""Holds some repeated work to a share of the wall time."""

from __future__ import annotations

import time


class TimeShare:
    """Up to `burst` seconds of work may come at once, so a short job is never held back."""

    def __init__(self, share: float, burst: float) -> None:
        self._share, self._burst = share, burst
        self._paid_until = time.monotonic()

    def spend(self, seconds: float) -> None:
        self._paid_until = max(self._paid_until, time.monotonic()) + seconds / self._share

    def debt(self) -> float:
        """The seconds of work beyond what is allowed by now."""
        return (self._paid_until - time.monotonic()) * self._share - self._burst

    def is_due(self) -> bool:
        return self.debt() <= 0
