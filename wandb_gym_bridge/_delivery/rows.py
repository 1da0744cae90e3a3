"""Puts videos and points of curves into a run's history without moving the script's own rows.

A run has one step counter, and wandb discards a row whose step lies behind it. So a video
waits, and is added to the next row that is logged.
"""

from __future__ import annotations

import math
import time
from collections import deque
from typing import Any

from .._core import settings, training_step
from .._transport.routing import Point, Target
from .._wandb import internals
from .axes import Axes
from .calls import Call
from .labels import Keys, Upload

_QUIET_SECONDS = 10.0  # with no `log` call, for a script that syncs TensorBoard


class Rows:
    """Mirrors the row that wandb holds open, from the script's calls. For the delivery thread."""

    def __init__(self, run: Any, keys: Keys, axes: Axes, target: Target) -> None:
        self.waiting: list[Upload] = []
        self.committed: deque[tuple[float, Upload]] = deque()
        self.script_has_logged = False
        self.script_counts_steps = False
        self._run = run
        self._keys = keys
        self._axes = axes
        self._target = target
        self._script_logged_at = -math.inf
        self._is_closing = False
        self._open_row_has_point = False
        self.step = 0  # of the open row
        self._open_keys: set[str] = set()
        self._last_call: Call | None = None  # in the open row
        self._open_videos: dict[str, list[Upload]] = {}  # our videos in the open row
        self._own_rows: deque[Upload | dict[str, Any]] = deque()
        self._metrics: deque[dict[str, Any]] = deque()  # that wait for a step which is free

    @property
    def has_work(self) -> bool:
        return bool(self.waiting or self._own_rows or self._metrics)

    @property
    def has_point(self) -> bool:
        """Whether a point of the curves waits for a row."""
        curves = self._target.curves
        return curves is not None and curves.is_due()

    def takes_point(self, call: Call) -> bool:
        """Whether its row has the script's x value, without which no chart would show a point."""
        return self._axes.are_in(call) and not call.is_tensorboards

    def outside_rows(self) -> list[Upload]:
        """The clips that no committed row holds."""
        own = [row for row in self._own_rows if isinstance(row, Upload)]
        return [*self.waiting, *own, *(each for row in self._open_videos.values() for each in row)]

    def add_video(self, upload: Upload, own_row: bool) -> None:
        (self._own_rows if own_row else self.waiting).append(upload)

    def add_metrics(self, values: dict[str, Any]) -> None:
        """A row at once, unless that could take a step which the script means to use."""
        (self._metrics if self.script_counts_steps else self._own_rows).append(values)

    def write_own_rows(self) -> None:
        """For when none of the script's calls is under way."""
        last = self._last_call
        if last and last.step is None and not last.is_tensorboards:  # held open by commit=False
            return
        if internals.ignores_steps(self._run):  # so a row more costs nothing
            self._own_rows += self._take_waiting()
        if self._own_rows and last and last.is_tensorboards:
            self._commit({}, [])
        self._flush_own_rows()
        # wandb makes TensorBoard's rows itself, and so late that their steps are not the point's.
        is_quiet = time.monotonic() - self._script_logged_at > _QUIET_SECONDS
        if self.has_point and self._axes.syncs_tensorboard and is_quiet:
            self._commit_point(self._take_point())

    def before(self, call: Call) -> bool:
        """Returns whether the call's row must stay open for `join`."""
        self._note(call)
        if call.is_tensorboards or not all(isinstance(key, str) for key in call.keys):
            return False
        if call.step is None:  # the open row is its row, whether or not wandb accepts it
            self._add_all(call)
            return False
        while self._metrics and self.step + 1 < call.step:
            self._start_row(self.step + 1)  # a step that the script skips is free
            self._commit_metrics(self._metrics.popleft(), self.step)
        return (self.has_work or self.has_point) and call.step >= self.step

    def join(self, call: Call) -> None:
        """wandb has taken the call's values, without committing them."""
        if internals.open_step(self._run) in (None, call.step) and self._enter(call):
            self._add_all(call)

    def after(self, call: Call) -> None:
        self._note(call)
        if call.is_accepted and self._enter(call) and call.commit:
            self._start_row(self.step + 1)

    def close(self, may_take_steps: bool, is_logging: bool) -> None:
        """What stays in `waiting` is for the next job, whose first step a row now would take."""
        self._is_closing = True
        if self.script_counts_steps and self._open_keys and not is_logging:
            self._attach(self._take_waiting())
            self._add_point()
        self._close_curves(may_take_steps)
        if not may_take_steps:
            for values in self._metrics:
                self._run.summary.update({k: values[k] for k in values.keys() - self._keys.scripts})
        elif self._metrics or not self.script_counts_steps:
            self._own_rows += self._metrics or self._take_waiting()
        elif uploads := self._take_waiting():
            self._commit_clips(uploads)
        if self._open_videos or (self._own_rows and self._open_keys):
            self._commit({}, [])  # as wandb is about to, but now the summary can be restored
        self._flush_own_rows()

    def _close_curves(self, may_take_steps: bool) -> None:
        curves = self._target.curves
        if curves is None:
            return
        if not may_take_steps:
            self._run.summary.update(self._free(curves.take(with_the_last=False).values))
        elif not self.script_has_logged:  # it had no rows for them to join
            for point in curves.take_each():
                self._commit_point(point)
        else:
            self._commit_point(self._take_point(), shares_row=self.script_counts_steps)

    def _take_point(self) -> Point:
        curves = self._target.curves
        return curves.take(with_the_last=self._open_row_has_point) if curves else Point({}, None)

    def _add_point(self) -> None:
        """To the open row."""
        values = self._free(self._take_point().values)
        if values:
            self._write(values)
            self._open_keys.update(values)
            self._open_row_has_point = True

    def _commit_point(self, point: Point, shares_row: bool = False) -> None:
        values = self._free(point.values)
        if values:
            with self._axes.around_clips(point.step) as row:
                self._open_keys.difference_update(values)  # an earlier point, which it replaces
                self._commit({**row, **values}, self._take_waiting() if shares_row else [])

    def _free(self, values: dict[str, float]) -> dict[str, float]:
        """Without the keys that the script logs."""
        self._keys.admit_curves(values)
        taken = sorted(values.keys() & self._keys.scripts)
        if taken:
            settings.hint(
                f"Your script logs {taken[0]!r} itself, so record leaves that key to it. "
                "To have none of record's curves, add --no-curves.",
                topic="curve in use",
            )
        return {key: value for key, value in values.items() if key not in taken}

    def _note(self, call: Call) -> None:
        if not call.is_tensorboards:
            self._script_logged_at = time.monotonic()
        self.script_has_logged = True
        self.script_counts_steps |= call.step is not None

    def _enter(self, call: Call) -> bool:
        """Put the call in its row. False if its step lies behind, so that wandb discarded it."""
        if call is self._last_call:
            return True
        if call.step is not None and call.step != self.step:
            if call.step < self.step:
                return False
            self._start_row(call.step)
        for name in call.keys & self._open_videos.keys():  # the script's value has replaced ours
            self.waiting[:0] = self._open_videos.pop(name)
            self._mark(self.waiting, in_row=False)
        self._open_keys |= {*call.keys, "_timestamp"}
        self._last_call = call
        self._axes.follow(call)
        return True

    def _add_all(self, call: Call) -> None:
        if self._metrics and (self._keys.scripts | self._open_keys).isdisjoint(self._metrics[0]):
            self._open_keys.update(self._metrics[0])
            self._write(self._metrics.popleft())
        self._attach(self._take_waiting())
        if self.has_point and self.takes_point(call):
            self._add_point()

    def _take_waiting(self) -> list[Upload]:
        uploads = self.waiting
        self.waiting = []
        return uploads

    def _attach(self, uploads: list[Upload], step: int | None = None) -> None:
        """Add videos to the open row."""
        if not uploads:
            return
        names = {}
        for upload in uploads:
            upload.update_step(self._is_closing)
            name, as_list = self._keys.place(upload.key, self._open_videos)
            names[name] = as_list
            self._open_videos.setdefault(name, []).append(upload)
        values = {
            n: self._keys.value(n, self._open_videos[n], as_list) for n, as_list in names.items()
        }
        self._write(values, step)
        self._open_keys.update(values)
        self.step = internals.open_step(self._run) or self.step  # others may log to the run
        self._mark(uploads, in_row=True)

    def _mark(self, uploads: list[Upload], in_row: bool) -> None:
        """For the next job, should this one be killed."""
        step = self.step if in_row and internals.knows_steps(self._run) else None
        for upload in uploads:
            upload.entry.in_row = in_row
            upload.entry.step = step
            upload.entry.save()

    def _flush_own_rows(self) -> None:
        while self._own_rows:
            row = self._own_rows.popleft()
            if isinstance(row, dict):
                self._commit_metrics(row)
            else:
                self._commit_clips([row])

    def _commit_metrics(self, values: dict[str, Any], step: int | None = None) -> None:
        with self._axes.around_metrics(values) as row:
            point = self._free(self._take_point().values) if self.has_point else {}
            self._commit({**point, **row}, self._take_waiting(), step)

    def _commit_clips(self, uploads: list[Upload]) -> None:
        try:
            clip = training_step.with_step(uploads[-1].entry.clip)
            step = clip.after_step if clip.global_step is None else clip.global_step
            with self._axes.around_clips(step) as row:
                self._commit(row, uploads)
        except Exception:
            placed = [*self.outside_rows(), *(upload for _, upload in self.committed)]
            self.waiting += [upload for upload in uploads if upload not in placed]
            raise

    def _commit(self, row: dict[str, Any], uploads: list[Upload], step: int | None = None) -> None:
        if not self._open_keys.isdisjoint(row):
            self._commit({}, [])  # or we would replace a value of the open row
        self._attach(uploads, step)
        self._write(row, step, commit=True)
        self._start_row(self.step + 1)

    def _write(self, values: dict[str, Any], step: int | None = None, commit: bool = False) -> None:
        if self._last_call:  # or wandb would stamp the script's row again
            values = {**values, "_timestamp": self._last_call.timestamp}
        internals.write_row(self._run, values, step, commit=commit)

    def _start_row(self, step: int) -> None:
        videos = self._open_videos
        self._open_videos = {}
        self.step = step
        self._last_call = None
        self._open_keys.clear()
        self._open_row_has_point = False
        if videos:
            now = time.monotonic()
            self.committed += [(now, upload) for each in videos.values() for upload in each]
            self._keys.restore_summary(videos.values())
