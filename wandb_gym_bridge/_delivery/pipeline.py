"""A clip's way from the outbox to a row. Only the delivery thread changes anything here."""

import contextlib
import os
import time
from collections import Counter, deque
from typing import Any

from .._core import settings, training_step
from .._core.budgets import Budgets
from .._core.guard import guarded
from .._transport import routing
from .._transport.notices import notices
from .._transport.outbox import Entry
from .._transport.routing import Target
from .._transport.status import LOST
from .._wandb import internals
from .axes import Axes
from .calls import Calls
from .definitions import Definitions
from .labels import Keys, Upload
from .outbox_reader import OutboxReader, Resumed
from .reports import Workers
from .rows import Rows
from .selection import Selection
from .uploader import Uploader

POLL_SECONDS = 0.2
_BUSY_POLL_SECONDS = 0.02  # while a clip is being converted
# wandb sends rows in batches, so a job that is killed may take its latest with it.
KEEP_SECONDS = 120.0
_ROUND_SECONDS = 0.05  # after which a `log` call that waits gets its turn


class Pipeline:
    def __init__(self, run: Any, target: Target, tensorboard: dict[str, str]) -> None:
        self.calls = Calls()
        self.definitions = Definitions()
        self.keys = Keys(run, self.definitions)
        self.missed: Counter[str] = Counter()  # by reason
        self.is_busy = True  # with clips that are not yet ready for a row
        self._run = run
        self._target = target
        self.budgets = budgets = Budgets()
        self.outboxes = OutboxReader(target.outbox, self.missed)
        self.selection = Selection(self.missed, routing.routes().last_run_ended, budgets)
        self.uploader = Uploader(run, self.keys, self.missed, budgets, self._uploaded)
        self.rows = Rows(run, self.keys, Axes(run, tensorboard), target)
        self.workers = Workers(self.selection.seen)
        self._incoming: deque[Entry] = deque()
        self._resumed: Resumed | None = None
        self._log_size = 0

    def begin(self) -> None:
        self.rows.step = internals.first_step(self._run) or 0
        summary = internals.read_summary(self._run)
        self.keys.follow_summary(summary)
        if self._run.resumed and self.rows.step and not self._target.predates_import:
            when = summary.get("_timestamp")
            self._resumed = Resumed(self.rows.step, when if isinstance(when, float) else 0.0)
        self.adopt()

    def adopt(self) -> None:
        if not settings.current().disabled:
            self.outboxes.adopt(self._resumed)

    def advance(self) -> float:
        """Do a moment's work. Returns the seconds until there is more."""
        is_on = self._target.monitored and self._target in routing.live_targets()
        if is_on or os.path.isdir(self._target.outbox.folder):
            self.outboxes.claim()
        notices().tend()
        self.follow_calls()
        # The script's threads look at the outbox, then at this, then at the rows. So it is
        # set while a clip is between the other two, or while we write a row.
        if self.outboxes.has_news() or self.outboxes.unread or self.rows.has_work:
            self.is_busy = True
            for item in self.outboxes.receive():
                if isinstance(item, Entry):
                    self._incoming.append(item)
                else:
                    self.workers.hear(item)
        deadline = time.monotonic() + _ROUND_SECONDS
        has_more = self._move_one()
        while has_more and time.monotonic() < deadline:
            has_more = self._move_one()
        if not self.calls.under_way:
            self.follow_calls()
            self.rows.write_own_rows()
        self.is_busy = bool(self._incoming or self.uploader.queue)
        self._remove_old_entries()
        if has_more:
            return 0
        return _BUSY_POLL_SECONDS if self.is_busy else POLL_SECONDS

    def follow_calls(self) -> None:
        for call in self.calls.take_ended():
            self.rows.after(call)

    def choose_last(self) -> None:
        self.uploader.retry()
        run_has_videos = self.keys.had_videos or self.uploader.delivered.total() > 0
        self.uploader.queue += self.selection.close(run_has_videos)

    def abandon(self) -> int:
        """Returns how many clips wandb never got. They stay in the outbox."""
        self.uploader.cancel()
        waiting = self.outboxes.unread, self._incoming, self.uploader.queue, self.uploader.failed
        return sum(map(len, waiting))

    def _move_one(self) -> bool:
        if self.uploader.upload_next():
            return True
        if not self._incoming:
            return False
        entry = self._incoming.popleft()
        with guarded("deliver", entry.clip.path) as attempt:
            if self.outboxes.inspect(entry):
                entry.clip = training_step.with_step(entry.clip)
                self.uploader.queue += self.selection.offer(entry)
        if attempt.failed:
            self.missed[LOST] += 1
        return True

    def _uploaded(self, upload: Upload) -> None:
        if upload.entry.in_row:
            self.rows.committed.append((time.monotonic(), upload._replace(name="")))
        else:
            self.rows.add_video(upload, settings.current().own_row)

    def _remove_old_entries(self) -> None:
        """Once wandb's own file has grown, long after their rows, it holds those rows."""
        committed = self.rows.committed
        size = self._log_size
        if committed or self.rows.outside_rows():
            self.outboxes.note_alive()
            with contextlib.suppress(OSError):
                self._log_size = os.path.getsize(self._run.settings.sync_file)
        old = time.monotonic() - KEEP_SECONDS
        while self._log_size > size and committed:
            when, upload = committed[0]
            if when >= old:
                break
            committed.popleft()
            upload.entry.remove()
