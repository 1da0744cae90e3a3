"""Makes each chosen clip playable, holds it to the size budget, and hands it to wandb."""

from __future__ import annotations

import dataclasses
import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

from .._core import files, settings
from .._core.budgets import Budgets
from .._core.guard import guarded
from .._media.playable import Conversion
from .._media.probe import Probe, probe
from .._transport.outbox import Entry
from .._transport.status import LOST
from .._wandb import internals
from . import labels
from .keys import Keys, Upload
from .selection import Keyed

# What W&B advises for one run.
MAX_FILES, MAX_MEGABYTES_A_MINUTE, MAX_KEYS = 1000, 40, 100
_CURE = "Check the disk and wandb's service; `wandb-gym-bridge upload` can send the file later."
_AS_IT_IS = "It goes up as it is, and may not play in a browser. Run `wandb-gym-bridge doctor`."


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
        self._run, self._keys, self._missed, self._uploaded = run, keys, missed, uploaded
        self._unplayable: deque[tuple[str, Entry, Probe]] = deque()
        self._conversion: Conversion | None = None  # of the first of those
        self._budgets = budgets
        self._last_minute: deque[tuple[float, int]] = deque()
        self._folders: defaultdict[str, set[str]] = defaultdict(set)  # by key

    @property
    def is_busy(self) -> bool:
        return bool(self._unplayable)

    def add(self, clips: list[Keyed]) -> None:
        for key, entry in clips:
            with guarded("deliver", entry.clip.path, _CURE) as attempt:
                found = probe(entry.file)
                if found.playable:
                    self.convert()  # what ended earlier goes first, if it is quick
                    self._upload(key, entry, found)
                else:
                    self._unplayable.append((key, entry, found))
            if attempt.failed:
                self._drop(entry, LOST)

    def convert(self) -> None:
        """One at a time. Each is given a moment, and a long one is left running."""
        while self._unplayable:
            key, entry, found = self._unplayable[0]
            with guarded("convert", entry.clip.path, _AS_IT_IS):
                self._conversion = self._conversion or Conversion(entry.file, found)
                if not self._conversion.is_over():
                    return
                found = self._conversion.apply()
            self._conversion = None
            self._unplayable.popleft()
            with guarded("deliver", entry.clip.path, _CURE) as attempt:
                self._upload(key, entry, found)
            if attempt.failed:
                self._drop(entry, LOST)

    def count(self, upload: Upload) -> None:
        self._keys.show(upload)
        self.delivered[self._keys.place(upload.key)[0]] += 1

    def abandon(self) -> list[Entry]:
        """The clips that an interrupted end leaves for the next job."""
        if self._conversion:
            self._conversion.cancel()
        return [entry for _, entry, _ in self._unplayable]

    def _upload(self, key: str, entry: Entry, found: Probe) -> None:
        chosen, size = settings.current(), entry.file.stat().st_size
        if self._budgets.is_too_large(size) and not entry.key:
            return self._drop(entry, "max_megabytes")
        clip = entry.clip = dataclasses.replace(entry.clip, frames=found.frames)
        if clip.source != "elsewhere" and len(self._folders[key]) < 2:
            self._folders[key].add(os.path.dirname(clip.path))
        with_folder = len(self._folders[key]) > 1 and clip.source != "elsewhere"
        caption = labels.caption_for(clip, with_folder=with_folder)
        video = internals.upload(self._run, entry.file, found.suffix, key, caption)
        upload = Upload(key, video, entry)
        if not entry.in_row:  # else an earlier job logged it, and perhaps only its file is missing
            self.count(upload)
        entry.key = key
        entry.save()
        self._uploaded(upload)
        self._budgets.spend(size=size)
        self._hint_at_limits(size)
        if chosen.remove_files and clip.source != "elsewhere":
            with guarded("remove the delivered", clip.path, "Check its permissions."):
                # A clip that was held back may have lost its name to a later one.
                if os.path.isfile(clip.path) and files.sha256(clip.path) == entry.digest:
                    os.unlink(clip.path)

    def _drop(self, entry: Entry, reason: str) -> None:
        entry.remove()
        self._missed[reason] += 1

    def _hint_at_limits(self, size: int) -> None:
        now = time.monotonic()
        self._last_minute.append((now, size))
        while self._last_minute[0][0] < now - 60:
            self._last_minute.popleft()
        megabytes = sum(size for _, size in self._last_minute) / 1e6
        limits = {
            f"{MAX_FILES:,} video files. Set min_interval or best_worst_of": (
                self.delivered.total() > MAX_FILES
            ),
            f"{MAX_MEGABYTES_A_MINUTE} MB of video a minute. Set min_interval or max_megabytes": (
                megabytes > MAX_MEGABYTES_A_MINUTE
            ),
            f"{MAX_KEYS} video keys. Give the key setting fewer fields": (
                len(self.delivered) > MAX_KEYS
            ),
        }
        for advice in filter(limits.get, limits):
            settings.hint(f"W&B's pages slow down past {advice}.", topic="limits")
