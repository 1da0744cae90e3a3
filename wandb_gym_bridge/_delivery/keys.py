"""Which of a run's keys are the script's, and so where our videos go."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from .._core import settings
from .._transport.outbox import Entry
from .._wandb import internals

MAX_PER_KEY = 8  # in one row: videos, videos_2, ... videos_8, and then the list videos_more


class Upload(NamedTuple):
    """A clip whose file wandb has."""

    key: str
    name: str  # the key as the last line gives it
    video: Any
    entry: Entry


class Keys:
    def __init__(self, run: Any) -> None:
        self.scripts: set[str] = set()
        self.had_videos = False  # from an earlier job
        self._run = run
        self._newest: dict[str, Upload] = {}

    def follow_summary(self, summary: dict[str, Any]) -> None:
        """Of what was logged before we came, videos are most likely an earlier job's clips."""
        for key, value in summary.items():
            if isinstance(value, dict) and value.get("_type") in ("video-file", "videos"):
                self.had_videos = True
            else:
                self.scripts.add(key)

    def place(self, key: str, taken: Container[str] = ()) -> tuple[str, bool]:
        """The name for a clip in a row that has `taken`, and whether that name holds a list."""
        gallery = settings.current().gallery
        numbered = [key, *(f"{key}_{n}" for n in range(2, MAX_PER_KEY + 1))]
        free = [n for n in numbered if n not in self.scripts and (gallery or n not in taken)]
        more = (f"{key}_more" + f"_{n}" * (n > 1) for n in itertools.count(1))
        name = free[0] if free else next(n for n in more if n not in self.scripts)
        if key in self.scripts:
            settings.hint(
                f"Your script uses the key {key!r}, so videos go under {name!r}. "
                "To choose their key, call wandb_gym_bridge.configure(key=...), or change the "
                "key that you give log_video.",
                topic="key in use",
            )
        return name, gallery or not free

    def value(self, name: str, uploads: list[Upload], as_list: bool) -> Any:
        videos = [upload.video for upload in uploads]
        return internals.as_list(self._run, videos, name) if as_list else videos[0]

    def show(self, upload: Upload) -> None:
        """Put the key's newest clip in the summary."""
        rivals = upload, self._newest.get(upload.key, upload)
        upload = self._newest[upload.key] = max(rivals, key=lambda each: each.entry.path.name)
        name, as_list = self.place(upload.key)
        self._run.summary[name] = self.value(name, [upload], as_list)

    def restore_summary(self, committed: Iterable[list[Upload]]) -> None:
        """A row that is committed puts its own values in the summary, which may be older."""
        shown: dict[str, Upload] = {}
        for uploads in committed:
            shown.setdefault(uploads[-1].key, uploads[-1])
        for key, upload in shown.items():
            if upload is not self._newest[key]:
                self.show(self._newest[key])
