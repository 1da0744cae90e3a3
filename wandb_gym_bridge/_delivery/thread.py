"""The one thread that sends wandb anything of ours, for one run."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from .._core.guard import guarded, output, print_waiting, remove_printer, warn
from .._core.threads import OurThread
from .._wandb import hooks
from .pipeline import POLL_SECONDS

T = TypeVar("T")

STALL_SECONDS = 30.0


class DeliveryThread:
    """Between jobs it calls `routine`, which returns the seconds until it has more to do.

    The script's threads only hand it jobs and wait, holding no lock. So a signal's handler that
    interrupts one of them may hand it more.
    """

    def __init__(self, routine: Callable[[], float]) -> None:
        self._routine = routine
        self._working_since = math.inf
        self._stopping = False
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = OurThread("delivery", self._work)

    def start(self) -> None:
        self._thread.start()
        output().printers.add(self)

    def stop(self) -> None:
        self._stopping = True
        remove_printer(self)

    def wake(self) -> None:
        self._jobs.put(None)

    def tell(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def ask(self, job: Callable[[], T], seconds: float = math.inf) -> T | None:
        """The job's result. None if it failed, or could not be done within `seconds`."""
        if threading.current_thread() is self._thread:  # from a finalizer of the script's
            return None
        answers: SimpleQueue[Any] = SimpleQueue()
        deadline = time.monotonic() + seconds
        is_wanted = True

        def answer() -> None:
            result = None
            try:
                result = job() if is_wanted else None
                print_waiting(_print)  # before the script goes on, as it may be about to end
            finally:
                answers.put(result)

        if not self._is_stalled():
            self._jobs.put(answer)
        while not (self._stopping or self._is_stalled()) and time.monotonic() < deadline:
            with contextlib.suppress(Empty):
                return answers.get(timeout=0.05)  # type: ignore[no-any-return]
        is_wanted = False
        return None

    def _is_stalled(self) -> bool:
        is_stalled = time.monotonic() - self._working_since > STALL_SECONDS
        if is_stalled:
            remove_printer(self)
            warn(
                f"Video delivery has hung for {STALL_SECONDS:g} s, as when the disk or wandb's "
                "service does not answer. Training goes on, and finished videos are kept on disk."
            )
        return is_stalled

    def _work(self) -> None:
        hooks.become_delivery_thread()
        due = 0.0
        while not self._stopping:
            try:
                job = self._jobs.get(timeout=max(due - time.monotonic(), 0))
            except Empty:
                job = None
            self._working_since = time.monotonic()
            # Nobody sends exceptions into this thread, so it outlives those that `guarded` spares.
            with contextlib.suppress(Exception), guarded("deliver videos"):
                print_waiting(_print)
                if job:
                    job()
                else:
                    due = time.monotonic() + POLL_SECONDS  # in case the routine fails
                    due = self._routine() + time.monotonic()
            self._working_since = math.inf


def _print(message: str, warning: bool) -> None:
    """Through wandb, which honours its own `silent` setting."""
    wandb = sys.modules["wandb"]
    if warning:
        wandb.termwarn(message)
    else:
        wandb.termlog(message)
