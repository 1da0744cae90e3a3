"""A video that can travel in a Tune result to the actor that owns the trial's run."""

from __future__ import annotations

import io
from typing import Any

import ray._private.worker
import wandb


class PortableVideo(wandb.Video):
    """Carries its bytes, as that actor may be on another node.

    Tune copies a result several times, so it becomes a file only when it is logged.
    """

    def __init__(self, mp4: bytes, caption: str) -> None:
        self._portable = mp4, caption
        self._logged = False

    def is_bound(self) -> bool:
        return self._logged

    def bind_to_run(self, *args: Any, **kwargs: Any) -> None:
        mp4, caption = self._portable
        super().__init__(io.BytesIO(mp4), caption=caption, format="mp4")
        super().bind_to_run(*args, **kwargs)
        self._logged = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune also pickles results into its saved state, which gets only the caption."""
        worker: Any = ray._private.worker.global_worker
        is_travelling = worker.get_serialization_context().is_in_band_serialization()
        return (type(self), self._portable) if is_travelling else (str, (repr(self),))

    def __copy__(self) -> PortableVideo:
        return type(self)(*self._portable)

    def __deepcopy__(self, _memo: object) -> PortableVideo:
        return self.__copy__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PortableVideo) and other._portable == self._portable

    def __repr__(self) -> str:
        """What result.json and progress.csv hold."""
        return f"<video {self._portable[1]}>"
