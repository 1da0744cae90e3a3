"""The thread that does all of a run's delivery.

The script's threads only hand it jobs and wait, holding no lock. So a signal's handler that
interrupts one of them may hand it more.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from .._core.guard import guarded, warn
from .._wandb import internals

T = TypeVar("T")

POLL_SECONDS = 0.2
STALL_SECONDS = 30.0
_CHECK_SECONDS = 0.25


class DeliveryThread:
    """Calls `routine` whenever it is woken or idle."""

    def __init__(self, routine: Callable[[], None]) -> None:
        self.progress = 0
        self._routine = routine
        self._stalled_at: int | None = None
        self._stopping = False
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="wandb-gym-bridge", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._jobs.put(self._routine)

    def tell(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def ask(self, job: Callable[[], T]) -> T | None:
        """Wait for the result. None if the job failed, or the courier has stopped or stalled."""
        if threading.current_thread() is self._thread:  # from a finalizer of the script's
            return None
        answers: SimpleQueue[Any] = SimpleQueue()

        def answer() -> None:
            result = None
            try:
                result = job()
            finally:
                answers.put(result)

        self._jobs.put(answer)
        seen, waited = self.progress, 0.0
        while not self._stopping and self._stalled_at != self.progress:
            with contextlib.suppress(Empty):
                return answers.get(timeout=_CHECK_SECONDS)  # type: ignore[no-any-return]
            seen, waited = self.progress, (waited + _CHECK_SECONDS) * (seen == self.progress)
            if waited > STALL_SECONDS:
                self._stalled_at = seen
                warn(
                    f"Delivery has stood still for {STALL_SECONDS:g} s, so training goes on "
                    "without it. Videos wait in the outbox. Check the disk and wandb's service."
                )
        return None

    def stop(self) -> None:
        self._stopping = True

    def _work(self) -> None:
        internals.become_delivery_thread()
        while not self._stopping:
            try:
                job = self._jobs.get(timeout=POLL_SECONDS)
            except Empty:
                job = self._routine
            cure = "Check the disk and wandb's service."
            # Nobody sends exceptions into this thread, so it outlives those that `guarded` spares.
            with contextlib.suppress(Exception), guarded("deliver videos", cure=cure):
                job()
            self.progress += 1
