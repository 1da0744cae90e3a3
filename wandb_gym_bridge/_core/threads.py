"""The bridge's own threads."""

import threading
from collections.abc import Callable


class OurThread(threading.Thread):
    """It never keeps a job alive, and imports nothing: a fork during an import would hang."""

    def __init__(self, purpose: str, work: Callable[[], object]) -> None:
        super().__init__(target=work, name=f"wandb-gym-bridge-{purpose}", daemon=True)


def is_on_our_thread() -> bool:
    return isinstance(threading.current_thread(), OurThread)
