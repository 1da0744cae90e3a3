"""Puts videos into a run's history without moving the script's own rows.

A run has one step counter, and wandb discards a row whose step lies behind it. So a video
waits, and rides along with the next row that the script logs.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._guard import guarded
from .._patching import Function
from . import wandb_internals

MAX_PER_KEY = 8  # in one row: videos, videos_2, ... videos_8


class Entry(NamedTuple):
    key: str
    video: Any
    global_step: int | None
    own_row: bool = False


class _Call(NamedTuple):
    """One of the script's calls to `log`, as wandb will treat it."""

    data: Mapping[str, Any]
    step: int | None
    commit: bool


class Rows:
    """Mirrors the row that wandb holds open, from the calls that the script makes."""

    def __init__(self, run: Any) -> None:
        self.lock = threading.RLock()
        self._run = run
        # After a resume, some wandb versions know the step only once something is logged.
        self._step: int | None = None if run.resumed else run.step
        self._open_keys: set[str] = set()
        self._held_open = False  # by commit=False, not merely by an explicit step
        self._script_counts_steps = False
        self._riding: dict[str, Entry] = {}  # our videos in the open row
        self._waiting: dict[str, deque[Entry]] = {}
        self._waiting_for_own_row: deque[dict[str, Any]] = deque()
        self._waiting_metrics: deque[dict[str, Any]] = deque()

    def add_video(self, entry: Entry) -> None:
        with self.lock:
            # While TensorBoard is synced wandb ignores `step=`, so a row more costs nothing.
            free = wandb_internals.tensorboard_is_patched() and not self._held_open
            if entry.own_row or free:
                self._waiting_for_own_row.append(_own_row(entry))
                self._write_own_rows()
            else:
                self._waiting.setdefault(entry.key, deque()).append(entry)

    def add_metrics(self, values: dict[str, Any]) -> None:
        """A row at once, unless that could take a step which the script means to use."""
        with self.lock:
            if self._script_counts_steps:
                self._waiting_metrics.append(values)
            else:
                self._waiting_for_own_row.append(values)
                self._write_own_rows()

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Make the script's call, with what waits added to it."""
        with self.lock:
            call, extra = None, {}
            riders: dict[str, Entry] = {}
            with guarded("add videos to a logged row"):
                call = self._accept(*wandb_internals.log_arguments(*args, **kwargs))
                if call:
                    riders = self._choose_riders(call)
                    extra = self._choose_metrics(call)
                    added = {**extra, **{key: entry.video for key, entry in riders.items()}}
                    if added:
                        args, kwargs = _with_data({**added, **call.data}, args, kwargs)
            result = original(self._run, *args, **kwargs)
            if call:
                with guarded("follow a logged row"):
                    self._record(call, riders, extra)
                    self._write_own_rows()
            return result

    def flush(self) -> None:
        """At the run's end, give whatever still waits a row of its own."""
        with self.lock:
            rows = self._waiting_for_own_row
            rows.extend(self._waiting_metrics)
            rows.extend(_own_row(entry) for queue in self._waiting.values() for entry in queue)
            self._waiting_metrics.clear()
            self._waiting.clear()
            if rows and (self._open_keys or self._held_open):
                self._write({})
            self._write_own_rows()

    def _accept(self, data: Any, step: Any, commit: Any) -> _Call | None:
        """None for a call that wandb will refuse, or discard for its backward step."""
        if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
            return None
        if wandb_internals.ignores_steps(self._run):
            step = self._step = None
            if data and all(key.startswith(wandb_internals.WATCH_PREFIXES) for key in data):
                return None
        if step is None:
            return _Call(data, None, commit is None or bool(commit))
        if not hasattr(step, "__index__") or step < 0:
            return None
        self._script_counts_steps = True
        if self._step is None:
            wandb_internals.write_row(self._run, {}, step=step, commit=False)
            self._step = self._run.step
        if step < self._step:
            return None
        self._fill_gap_before(int(step))
        return _Call(data, int(step), bool(commit))

    def _fill_gap_before(self, step: int) -> None:
        """The steps that the script skips are free for rows of metrics."""
        while self._waiting_metrics and self._step is not None and self._step + 1 < step:
            self._step += 1
            self._write(self._waiting_metrics.popleft(), step=self._step)

    def _taken_keys(self, call: _Call) -> set[str]:
        same_row = call.step in (None, self._step)
        return {*call.data, *(self._open_keys if same_row else ())}

    def _choose_riders(self, call: _Call) -> dict[str, Entry]:
        riders: dict[str, Entry] = {}
        if self._waiting:
            taken = self._taken_keys(call)
            for key, queue in self._waiting.items():
                free = [name for name in _numbered(key) if name not in taken and name not in riders]
                riders.update(zip(free, queue, strict=False))
        return riders

    def _choose_metrics(self, call: _Call) -> dict[str, Any]:
        if self._waiting_metrics and self._taken_keys(call).isdisjoint(self._waiting_metrics[0]):
            return self._waiting_metrics[0]
        return {}

    def _record(self, call: _Call, riders: dict[str, Entry], extra: dict[str, Any]) -> None:
        if call.step not in (None, self._step):
            self._start_row(call.step)
        for entry in riders.values():
            self._waiting[entry.key].popleft()
            if not self._waiting[entry.key]:
                del self._waiting[entry.key]
        if extra:
            self._waiting_metrics.popleft()
        for key in self._riding.keys() & call.data.keys():  # the script's value replaced ours
            entry = self._riding.pop(key)
            self._waiting.setdefault(entry.key, deque()).appendleft(entry)
        self._riding.update(riders)
        self._open_keys.update(call.data, riders, extra, ["_timestamp"])
        self._held_open = call.step is None
        if call.commit:
            self._end_row()
        if self._step is None and not wandb_internals.ignores_steps(self._run):
            self._step = self._run.step

    def _write_own_rows(self) -> None:
        while self._waiting_for_own_row and not self._held_open:
            self._write(self._waiting_for_own_row.popleft())

    def _write(self, row: dict[str, Any], step: int | None = None) -> None:
        if step is None and not self._open_keys.isdisjoint(row):
            self._write({})  # or we would replace a value of the open row
        wandb_internals.write_row(self._run, row, step=step, commit=True)
        self._end_row()

    def _end_row(self) -> None:
        self._start_row(None if self._step is None else self._step + 1)

    def _start_row(self, step: int | None) -> None:
        self._step = step
        self._held_open = False
        self._open_keys.clear()
        self._riding.clear()


def _numbered(key: str) -> Iterator[str]:
    return itertools.chain([key], (f"{key}_{n}" for n in range(2, MAX_PER_KEY + 1)))


def _own_row(entry: Entry) -> dict[str, Any]:
    if entry.global_step is None:
        return {entry.key: entry.video}
    return {entry.key: entry.video, "global_step": entry.global_step}


def _with_data(
    data: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return ((data, *args[1:]), kwargs) if args else (args, {**kwargs, "data": data})
