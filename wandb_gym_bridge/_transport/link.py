"""What ties a process to the one that has the run."""

import dataclasses
from typing import Any

from .._core.clip import Origin


@dataclasses.dataclass(frozen=True)
class Link:
    """All that a child is given."""

    addresses: tuple[str, ...]  # of the notices that it may follow, nearest first
    origin: Origin
    settings: dict[str, Any]
    worker: int | None = None
    rank: int | None = None
    vector_env: str = ""  # the id of the one whose worker it is
    workers: int = 1  # of that vector env
    is_evaluation: bool = False  # it was started in one, and by no vector env
