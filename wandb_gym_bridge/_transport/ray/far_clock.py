"""Turns this machine's times into those of the run's machine, whose clocks began elsewhere."""

import math
import time
from collections.abc import Callable

from ..._core.clip import clock
from ..routing import Times

_DRIFT = 1e-4  # by which two machines' clocks may run apart
_TRIPS = 3
_FRESH_NANOSECONDS = 20e9


def times() -> Times:
    return Times(clock(), time.time())


class FarClock:
    """The other's time is taken to be that at the middle of the quickest round trip."""

    def __init__(self) -> None:
        self.ahead: Times | None = None  # by how much the other's are
        self._error = math.inf
        self._error_since = 0
        self._measured_at = -math.inf

    def measure(self, read: Callable[[], Times | None]) -> None:
        """Unless that was done lately, or the other's times cannot be read just now."""
        if clock() - self._measured_at < _FRESH_NANOSECONDS:
            return
        for _ in range(_TRIPS):
            before = times()
            theirs = read()
            if theirs is None:
                return
            half = (clock() - before.clock) // 2
            if half <= self._error + _DRIFT * (before.clock - self._error_since):
                self._error = half
                self._error_since = before.clock
                self.ahead = Times(
                    clock=theirs.clock - before.clock - half,
                    wall=theirs.wall - before.wall - half / 1e9,
                )
        self._measured_at = clock()
