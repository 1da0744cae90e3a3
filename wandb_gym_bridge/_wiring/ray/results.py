"""Under Tune a logging actor owns the run, so videos go to it in the trial's results."""

from typing import Any

from ..._core import settings
from ..._core.budgets import Budgets
from ..._core.clip import Clip
from ..._delivery import labels


class Results:
    """Holds one trial to the settings and budgets that a run applies."""

    def __init__(self) -> None:
        self._waiting: dict[str, Any] = {}
        self._budgets = Budgets()

    def add(self, clip: Clip, mp4: bytes) -> None:
        from .portable_video import PortableVideo  # loads wandb, which runners need not

        chosen = settings.current()
        key = labels.key_for(clip, chosen.key)
        if self._budgets.is_too_soon(key):
            return
        if self._budgets.is_too_large(len(mp4)):
            settings.hint(
                f"Videos that would pass max_megabytes={chosen.max_megabytes:g} are skipped."
            )
            return
        self._budgets.spend(key, len(mp4))
        # As in a run's row, if the key setting gives training and evaluation one key.
        if key in self._waiting:
            key += "_2"
        self._waiting[key] = PortableVideo(mp4, labels.caption_for(clip))

    def take(self) -> dict[str, Any]:
        videos = self._waiting
        self._waiting = {}
        return videos
