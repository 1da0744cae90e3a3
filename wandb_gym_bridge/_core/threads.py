"""The bridge's own threads."""

import threading
import time
from collections.abc import Callable


class OurThread(threading.Thread):
    """It never keeps a job alive, and imports nothing: a fork during an import would hang."""

    def __init__(self, purpose: str, work: Callable[[], object]) -> None:
        super().__init__(target=work, name=f"wandb-gym-bridge-{purpose}", daemon=True)


def is_on_our_thread() -> bool:
    return isinstance(threading.current_thread(), OurThread)


class Busy:
    """A block that another thread can wait out. Unlike a lock, it never holds up who enters it."""

    def __init__(self) -> None:
        self._threads: list[int] = []

    def __enter__(self) -> None:
        self._threads.append(threading.get_ident())

    def __exit__(self, *_error: object) -> None:
        self._threads.remove(threading.get_ident())

    def wait(self, seconds: float) -> None:
        if self._threads:
            deadline = time.monotonic() + seconds
            while set(self._threads) - {threading.get_ident()} and time.monotonic() < deadline:
                time.sleep(0.001)
