"""A kept stretch of one env's episodes in one phase. It is in memory only while it changes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from ..._core import training_step
from ..episodes.slice import Slice
from ..storage import slice_file


class Stretch:
    def __init__(self, path: Path, slice_: Slice) -> None:
        self.series = slice_.series
        self.paths = [path]  # the files that hold its episodes, until it is saved as one
        self.began = slice_.began
        self.ended = slice_.ended
        # As it was last saved.
        self.episodes = 0
        self.rows = 0
        self.details = 0
        self.spare_details = 0  # beyond its contenders'
        self.size = 0
        self.data_size = 0  # of its pictures and steps
        self.models: set[tuple[str, ...]] = set()  # the names of each one's pieces
        self.piece_names: set[str] = set()
        self._awaiting_since: int | None = None  # the clock of its first row that awaits its step
        self._changed: list[Slice] = [slice_]  # its parts. There are none while it is saved

    @property
    def is_saved(self) -> bool:
        return not self._changed

    @property
    def has_new_steps(self) -> bool:
        since = self._awaiting_since
        return since is not None and training_step.progress().step_at(since).is_final

    def change(self, how: Callable[[Slice], Slice]) -> None:
        if parts := self._parts():
            self._changed = [how(Slice.joined(parts))]

    def absorb(self, later: Stretch) -> None:
        self._changed = self._parts() + later._parts()
        self.paths += later.paths
        self.began = min(self.began, later.began)
        self.ended = max(self.ended, later.ended)

    def save(self, path: Path) -> None:
        """As a new file, which names those that it replaces: a kill may leave them too."""
        slice_ = Slice.joined(self._changed).with_steps()
        slice_file.write(path, slice_, [each.name for each in self.paths])
        self._changed = []
        self._describe(slice_, path.stat().st_size)
        self.paths.append(path)
        while len(self.paths) > 1:
            self.paths[0].unlink(missing_ok=True)
            del self.paths[0]

    def _parts(self) -> list[Slice]:
        if self._changed:
            return self._changed
        with contextlib.suppress(FileNotFoundError, ValueError):
            return [slice_file.read(self.paths[-1]).slice]
        self.rows = 0  # its file was removed, or damaged
        return []

    def _describe(self, slice_: Slice, size: int) -> None:
        table = slice_.table
        self.episodes = round(table.count.sum())
        self.rows = len(table)
        self.details = len(slice_.details)
        self.spare_details = self.details - len(slice_.with_contenders().details)
        self.size = size
        self.data_size = sum(len(e.data) + len(e.step_data) for e in slice_.details.values())
        self.models = {tuple(each.piece_names) for each in slice_.details.values()}
        self.piece_names = slice_.piece_names
        awaiting = table.clock[table.awaits_step == 1]
        self._awaiting_since = round(awaiting[0]) if len(awaiting) else None
