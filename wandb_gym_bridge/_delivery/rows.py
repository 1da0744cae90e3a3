"""Puts videos into a run's history without moving the script's own rows.

A run has one step counter, and wandb discards a row whose step lies behind it. So a video
waits, and is added to the next row that is logged. Only the courier calls this.
"""

from __future__ import annotations

import time
from collections import deque
from typing import Any

from .._transport.outbox import Entry
from .._wandb import internals
from .calls import Call
from .keys import Keys, Upload


class Rows:
    """Mirrors the row that wandb holds open, from the calls that the script makes."""

    def __init__(self, run: Any, keys: Keys, tensorboard: dict[str, str]) -> None:
        self.waiting: list[Upload] = []
        self.committed: deque[tuple[float, Entry]] = deque()
        self.script_has_logged = False
        self._run, self._keys, self._tensorboard = run, keys, tensorboard
        self._step: int | None = None
        self._calls: set[Call] = set()  # under way
        self._script_counts_steps = False
        self._script_global_step: Any = None
        self._open_keys: set[str] = set()
        self._held_open = False  # by commit=False, not merely by an explicit step
        self._riding: dict[str, list[Upload]] = {}  # our videos in the open row
        self._own_rows: deque[Upload | dict[str, Any]] = deque()
        self._metrics: deque[dict[str, Any]] = deque()  # that wait for a step which is free

    def add_video(self, upload: Upload, own_row: bool) -> None:
        (self._own_rows if own_row else self.waiting).append(upload)

    def add_earlier_video(self, upload: Upload, own_row: bool) -> None:
        (self._own_rows if own_row else self.waiting).insert(0, upload)

    def add_metrics(self, values: dict[str, Any]) -> None:
        """A row at once, unless that could take a step which the script means to use."""
        (self._metrics if self._script_counts_steps else self._own_rows).append(values)
        self.write_own_rows()

    def write_own_rows(self) -> None:
        if self._calls or self._held_open:
            return
        if internals.ignores_steps(self._run):  # so a row more costs nothing
            self._own_rows += self._take_waiting()
        self._flush_own_rows()

    def before(self, call: Call) -> bool:
        """Returns whether the call's row must stay open for `join`."""
        self._calls.add(call)
        self._keys.scripts |= call.keys
        self.script_has_logged = True
        if call.step is None:  # the open row is its row, whether or not wandb accepts it
            self._add_all(call)
            return False
        self._script_counts_steps = True
        while self._metrics and self._step is not None and self._step + 1 < call.step:
            self._start_row(self._step + 1)  # a step that the script skips is free
            self._commit(self._metrics.popleft(), self._take_waiting(), self._step)
        return bool(self.waiting or self._metrics or call.keys & self._riding.keys())

    def join(self, call: Call) -> None:
        """wandb has taken the call's values, without committing them."""
        if internals.current_step(self._run) == call.step:  # else it discarded them
            if self._step != call.step:
                self._start_row(call.step)
            self._add_all(call)

    def after(self, call: Call, accepted: bool) -> None:
        self._calls.discard(call)
        if accepted and self._reach(call):
            if call.global_step is not None:
                self._script_global_step = call.global_step
            self._open_keys |= {*call.keys, "_timestamp"}
            self._held_open = call.step is None
            if call.commit:
                self._end_row()
        self.write_own_rows()

    def close(self, may_go_on: bool, failed: bool) -> None:
        """What stays in `waiting` is for the next job, whose first step a row now would take."""
        if self._script_counts_steps:
            self._close_counted(may_go_on or failed)
        elif self.script_has_logged or not (may_go_on and failed):
            self._own_rows += self._take_waiting()
        if self._riding or (self._own_rows and self._open_keys):
            self._commit({}, [])  # as wandb is about to, but now the summary can be mended
        self._flush_own_rows()

    def _close_counted(self, may_go_on: bool) -> None:
        if self._open_keys and not self._calls:
            self._attach(self._take_waiting())
        if may_go_on:
            for values in self._metrics:
                self._run.summary.update({k: values[k] for k in values.keys() - self._keys.scripts})
        elif self._metrics:
            self._own_rows += self._metrics
        elif uploads := self._take_waiting():
            self._commit_clips(uploads)

    def _reach(self, call: Call) -> bool:
        """Move to the call's step. False if that lies behind, so that wandb discarded it."""
        if call.step is None:
            return True
        if self._step is None:
            now = internals.current_step(self._run)
            self._step = call.step if now == call.step + call.commit else now
        if self._step is not None and call.step > self._step:
            self._start_row(call.step)
        return call.step == self._step

    def _add_all(self, call: Call) -> None:
        for name in call.keys & self._riding.keys():  # the script's value replaces ours
            self.waiting[:0] = self._riding.pop(name)
        if self._metrics and (self._keys.scripts | self._open_keys).isdisjoint(self._metrics[0]):
            self._open_keys.update(self._metrics[0])
            internals.write_row(self._run, self._metrics.popleft(), commit=False)
        self._attach(self._take_waiting())

    def _take_waiting(self) -> list[Upload]:
        uploads, self.waiting = self.waiting, []
        return uploads

    def _attach(self, uploads: list[Upload], step: int | None = None) -> None:
        """Add videos to the open row."""
        if not uploads:
            return
        names = {}
        for upload in uploads:
            name, names[name] = self._keys.place(upload.key, self._riding)
            self._riding.setdefault(name, []).append(upload)
        values = {n: self._keys.value(n, self._riding[n], as_list) for n, as_list in names.items()}
        internals.write_row(self._run, values, step, commit=False)
        self._open_keys.update(values)
        self._step = internals.current_step(self._run)
        for upload in uploads:
            upload.entry.in_row, upload.entry.step = True, self._step
            upload.entry.save()

    def _flush_own_rows(self) -> None:
        while self._own_rows:
            row = self._own_rows.popleft()
            if isinstance(row, dict):
                self._commit(row, self._take_waiting())
            else:
                self._commit_clips([row])

    def _commit_clips(self, uploads: list[Upload]) -> None:
        step = uploads[-1].entry.clip.global_step
        keys = () if step is None else internals.step_keys(self._tensorboard.copy())
        self._commit(dict.fromkeys(keys, step), uploads)

    def _commit(self, row: dict[str, Any], uploads: list[Upload], step: int | None = None) -> None:
        if not self._open_keys.isdisjoint(row):
            self._commit({}, [])  # or we would replace a value of the open row
        self._attach(uploads, step)
        internals.write_row(self._run, row, step, commit=True)
        self._end_row()
        if "global_step" in row and self._script_global_step is not None:
            self._run.summary["global_step"] = self._script_global_step

    def _end_row(self) -> None:
        self._start_row(None if self._step is None else self._step + 1)

    def _start_row(self, step: int | None) -> None:
        riding, self._riding = self._riding, {}
        self._step, self._held_open = step, False
        self._open_keys.clear()
        now = time.monotonic()
        self.committed += [(now, upload.entry) for each in riding.values() for upload in each]
        self._keys.mend_summary(riding.values())
