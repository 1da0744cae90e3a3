"""What the bridge holds for one live run."""

from __future__ import annotations

import io
from collections import deque
from pathlib import Path
from typing import Any

from .. import _settings
from .._clip import Clip, Origin
from .._guard import guarded
from .._patching import Function
from . import labels
from .report import Tally
from .rows import Entry, Rows
from .selection import Keyed, Selection

_CURE = "Check the disk and wandb's service; `wandb-gym-bridge upload` can send the file later."


class Session:
    def __init__(self, run: Any, not_before: int) -> None:
        self.run = run
        self.origin = Origin.here()
        self.monitored = False
        self.predates_import = False
        self.closed = False
        self.tally = Tally()
        self.rows = Rows(run)
        self._not_before = not_before
        self._selection = Selection(self.tally.skipped)
        self._postponed: deque[Clip] = deque()
        self._from_folders: set[int] = set()
        self._from_recorders: set[int] = set()

    def postpone(self, clip: Clip) -> None:
        """Keep a clip for the next call, from a place where wandb must not be called."""
        self._postponed.append(clip)

    def accept(self, clip: Clip) -> None:
        self.postpone(clip)
        self._catch_up()

    def accept_winner(self, rank: str, clip: Clip) -> None:
        """Take a clip that was ranked best or worst elsewhere."""
        settings = _settings.current()
        key = labels.ranked(labels.key_for(clip, settings.key), rank)
        with self.rows.lock:
            self._upload_all(self._selection.budget([(key, clip)], settings))

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if self._postponed:
            with guarded("deliver a video"):
                self._catch_up()
        return self.rows.log(original, *args, **kwargs)

    def close(self) -> None:
        with self.rows.lock:
            self._catch_up()
            self._upload_all(self._selection.close(_settings.current()))
            with guarded("log the run's last videos", cure=_CURE):
                self.rows.flush()
            self.closed = True

    def upload(self, key: str, clip: Clip, *, own_row: bool) -> bool:
        """Send the file now and queue its row. Returns whether that worked."""
        with guarded("deliver", clip.path, _CURE) as attempt:
            import wandb

            # From bytes: given a path, wandb may only link to a file that will be overwritten.
            caption = labels.caption_for(clip)
            video = wandb.Video(io.BytesIO(clip.data), caption=caption, format="mp4")
            self.run.summary[key] = video  # uploads at once; the row reuses the file
            self.rows.add_video(Entry(key, video, clip.global_step, own_row))
        if attempt.failed:
            self.tally.lost += 1
        else:
            self.tally.delivered[key] += 1
        return not attempt.failed

    def _catch_up(self) -> None:
        settings = _settings.current()
        with self.rows.lock:
            while self._postponed:
                clip = self._postponed.popleft()
                if self._came_the_other_way(clip):
                    continue
                if clip.began < self._not_before:
                    self.tally.skipped["begun in an earlier run"] += 1
                else:
                    key = labels.key_for(clip, settings.key)
                    self._upload_all(self._selection.offer(key, clip, settings))

    def _came_the_other_way(self, clip: Clip) -> bool:
        """A hooked recorder's file may also lie in a watched folder. Either can come first."""
        content = hash(clip.data)
        if clip.source == "folder":
            self._from_folders.add(content)
            return content in self._from_recorders
        first = content not in self._from_recorders  # a recorder may repeat itself exactly
        self._from_recorders.add(content)
        return first and content in self._from_folders

    def _upload_all(self, clips: list[Keyed]) -> None:
        settings = _settings.current()
        for key, clip in clips:
            if self.upload(key, clip, own_row=settings.own_row) and settings.remove_files:
                with guarded("remove the delivered", clip.path, "Check its permissions."):
                    _remove(clip)


def _remove(clip: Clip) -> None:
    path = Path(clip.path)
    # A clip that was held back may have lost its name to a later one.
    if clip.source != "elsewhere" and path.exists() and path.read_bytes() == clip.data:
        path.unlink()
