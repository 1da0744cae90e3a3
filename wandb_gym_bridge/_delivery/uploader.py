"""Makes each chosen clip playable, holds it to the size budget, and hands it to wandb."""

import dataclasses
import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import files, settings
from .._core.budgets import Budgets
from .._core.guard import guarded
from .._media.ffmpeg import Conversion
from .._transport.outbox import Entry
from .._wandb import internals
from . import labels
from .labels import Keys, Upload
from .selection import Keyed

# What https://docs.wandb.ai/models/track/limits advises for one run.
MAX_FILES = 1000
MAX_MEGABYTES_A_MINUTE = 40
ORDER_SECONDS = 1.0  # for which later clips wait behind one that is being converted
_KEPT = "The video is kept, and tried again when the run ends."
_AS_IT_IS = "It goes up as it is, and may not play in a browser."


class _Sent(NamedTuple):
    time: float
    size: int


class Uploader:
    def __init__(
        self,
        run: Any,
        keys: Keys,
        missed: Counter[str],
        budgets: Budgets,
        uploaded: Callable[[Upload], None],
    ) -> None:
        self.delivered: Counter[str] = Counter()  # by key
        self.queue: list[Keyed] = []
        self.failed: list[Keyed] = []
        self._run = run
        self._keys = keys
        self._missed = missed
        self._uploaded = uploaded
        self._budgets = budgets
        self._conversion: Conversion | None = None  # of the first in the queue
        self._last_minute: deque[_Sent] = deque()
        self._folders: defaultdict[str, set[str]] = defaultdict(set)  # by key

    def upload_next(self) -> bool:
        """Returns False if no clip is ready. It never waits."""
        place = self._next_ready()
        if place is not None:
            key, entry = self.queue.pop(place)
            with guarded("deliver", entry.clip.path, _KEPT) as attempt:
                self._upload(key, entry)
            if attempt.failed:
                entry.media = entry.media._replace(playable=True)  # or it is converted again
                self.failed.append(Keyed(key, entry))
        return place is not None

    def retry(self) -> None:
        self.queue += self.failed
        self.failed = []

    def cancel(self) -> None:
        if self._conversion:
            self._conversion.cancel()

    def _next_ready(self) -> int | None:
        if not self.queue:
            return None
        entry = self.queue[0].entry
        if not entry.media.playable:
            with guarded("convert", entry.clip.path, _AS_IT_IS):
                self._conversion = self._conversion or Conversion(entry.file, entry.media)
                if not self._conversion.is_over():
                    later = (n for n, each in enumerate(self.queue) if each.entry.media.playable)
                    return next(later, None) if self._conversion.age > ORDER_SECONDS else None
                entry.media = self._conversion.apply()
            self._conversion = None
        return 0

    def _upload(self, key: str, entry: Entry) -> None:
        size = entry.file.stat().st_size
        if self._budgets.is_too_large(size) and not entry.key:
            self._missed["max_megabytes"] += 1
            entry.remove()
            return
        entry.clip = dataclasses.replace(entry.clip, frames=entry.media.frames)
        clip = entry.clip
        if clip.source != "elsewhere" and len(self._folders[key]) < 2:
            self._folders[key].add(os.path.dirname(clip.path))
        with_folder = len(self._folders[key]) > 1 and clip.source != "elsewhere"
        caption = labels.caption_for(clip, with_folder=with_folder)
        video = internals.upload(self._run, entry.file, entry.media.suffix, key, caption)
        upload = Upload(key, self._keys.place(key).name, video, entry, with_folder)
        if not entry.in_row:  # else an earlier job's row has it, and only its file was in doubt
            self._keys.show(upload)
            self.delivered[upload.name] += 1
        entry.key = key
        entry.save()
        self._uploaded(upload)
        self._budgets.spend(size=size)
        self._hint_at_limits(size)
        if settings.current().remove_files and clip.source != "elsewhere":
            with guarded("remove the delivered", clip.path, "Check its folder's permissions."):
                # A clip that was held back may have lost its name to a later one.
                if os.path.isfile(clip.path) and files.sha256(clip.path) == entry.digest:
                    os.unlink(clip.path)

    def _hint_at_limits(self, size: int) -> None:
        now = time.monotonic()
        self._last_minute.append(_Sent(now, size))
        while self._last_minute[0].time < now - 60:
            self._last_minute.popleft()
        if self.delivered.total() > MAX_FILES:
            limit = f"{MAX_FILES:,} video files"
        elif sum(sent.size for sent in self._last_minute) > MAX_MEGABYTES_A_MINUTE * 1e6:
            limit = f"{MAX_MEGABYTES_A_MINUTE} MB of video a minute"
        else:
            return
        cure = "max_megabytes=1000" if labels.is_key_per_clip() else "min_interval=600"
        settings.hint(
            f"This run has passed {limit}, beyond which W&B's pages can slow down. To send fewer, "
            f"call wandb_gym_bridge.configure({cure}).",
            topic="limits",
        )
