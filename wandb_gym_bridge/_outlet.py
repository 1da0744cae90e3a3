"""Where the sources of clips report: to this process's runs, or to its parent."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Protocol

from ._clip import Clip, Origin


class Fact(enum.Enum):
    """What explains a run with no videos."""

    RECORDER_MADE = "recorder made"
    CANNOT_RENDER = "cannot render"
    UNSUPPORTED = "unsupported"
    RLLIB_CALLBACK = "RLlib callback"
    FOLDER_WATCHED = "folder watched"


class Outlet(Protocol):
    def now(self) -> int:
        """The time to give as `Clip.began`."""

    def wants(self, origin: Origin) -> bool:
        """Whether a clip from there would reach a run."""

    def note(self, fact: Fact, detail: str = "") -> None: ...

    def opened(self, token: str, path: str) -> None:
        """A recording began. `closed` follows, after any `deliver` or `lose`."""

    def closed(self, token: str) -> None: ...

    def deliver(self, clip: Clip) -> None: ...

    def lose(self, origin: Origin) -> None:
        """Count a clip that will never arrive. The caller has warned."""


current: Callable[[], Outlet]  # set by the wiring
