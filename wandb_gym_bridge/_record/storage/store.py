"""Opens what one job has kept, also while it trains. This runs no code from the folder."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from ..._core import files
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..episodes.step_arrays import StepArrays
from ..episodes.table import Column, first_known
from . import slice_file
from .slice_file import SliceFile

ABOUT = "run.json"
LEFT_OUT = "left-out.json"  # in an uploaded folder: the names of the pieces that it lacks
_NO_MODEL = (
    "Its MuJoCo model was not uploaded, as that was over 2 MB. The run's own folder has it, and "
    "--upload-models sends it for later runs."
)
_MAX_ABOUT_BYTES = 1_000_000
_LISTINGS = 5  # of a folder whose files are being merged meanwhile


T = TypeVar("T")


class About(msgspec.Struct):
    """The run that a job belongs to."""

    id: str = ""
    name: str = ""
    project: str = ""
    config: dict[str, Any] = {}


class KeptJob:
    """`skip` is told once of each file that cannot be read, and why.

    `earlier_steps` are the env steps of the run's earlier jobs, which this one's continue.
    """

    def __init__(
        self, folder: Path, skip: Callable[[Path, str], None], earlier_steps: int = 0
    ) -> None:
        self.folder = folder
        self.earlier_steps = earlier_steps
        self.series: dict[Series, Slice] = {}  # all of its rows, judged. The oldest comes first
        self.version = 0  # which grows with each change
        self.env_steps = 0  # that this job has taken
        self._skip = skip
        self._files: dict[str, SliceFile | None] = {}  # by name. A file never changes
        self._homes: dict[str, str] = {}  # the name of each episode's file

    @property
    def about(self) -> About:
        """Empty for format 1."""
        return self._read_json(ABOUT, About) or About()

    def refresh(self) -> bool:
        """Read the files that are new. Returns whether anything has changed."""
        before = set(self._files)
        for _ in range(_LISTINGS):
            if self._read_new():
                break
        if before == self._files.keys():
            return False
        found = {name: file for name, file in self._files.items() if file}
        # A merge writes its file before it removes those that it replaces.
        replaced = {name for file in found.values() for name in file.replaces}
        current = {name: file.slice for name, file in found.items() if name not in replaced}
        self._homes = {key: name for name, each in current.items() for key in each.details}
        by_series = defaultdict[Series, list[Slice]](list)
        for each in sorted(current.values(), key=lambda each: each.began):
            by_series[each.series].append(each)
        self.series = {key: Slice.joined(slices).judged() for key, slices in by_series.items()}
        self._fill_in_steps()
        self._drop_pictures_without_models()
        self.version += 1
        return True

    def load(self, episode: Episode) -> Episode:
        """With its data. Raises `OSError` or `ValueError`, as when it was merged away meanwhile."""
        if episode.id in self._homes:
            stored = slice_file.read(self.folder / self._homes[episode.id]).slice.details
            return episode.with_data_of(stored[episode.id])
        raise FileNotFoundError("that episode is no longer kept")

    def steps(self, episode: Episode) -> StepArrays | None:
        """None for format 1, and for an episode that has only its row. Raises as `load` does."""
        data = self.load(episode).step_data if episode.id in self._homes else b""
        return StepArrays.unpacked(data) if data else None

    def _read_new(self) -> bool:
        """False if a file went meanwhile, so that the one which replaces it may be missing."""
        names = self._names()
        self._files = {name: file for name, file in self._files.items() if name in names}
        for name in sorted(names - self._files.keys()):
            path = self.folder / name
            try:
                self._files[name] = slice_file.read(path, with_data=False)
            except (OSError, ValueError) as error:
                if name in self._names():
                    self._files[name] = None
                    self._skip(path, str(error))
        return names == self._names()

    def _read_json(self, name: str, kind: type[T]) -> T | None:
        path = self.folder / name
        with contextlib.suppress(OSError, msgspec.DecodeError, ValueError, RecursionError):
            if path.is_file() and path.stat().st_size <= _MAX_ABOUT_BYTES:
                return msgspec.json.decode(path.read_bytes(), type=kind)
        return None

    def _drop_pictures_without_models(self) -> None:
        left_out = self._read_json(LEFT_OUT, set[str])
        if not left_out:
            return
        for slice_ in self.series.values():
            lacking = [e for e in slice_.details.values() if left_out & {*e.piece_names}]
            for details in lacking:
                details.capture = ""
            is_lacking = slice_.table.has_id_in(each.id for each in lacking)
            no_picture = np.where(is_lacking, _NO_MODEL, slice_.table.no_picture)
            slice_.table = replace(slice_.table, no_picture=no_picture)

    def _names(self) -> set[str]:
        return {name for name in files.names_in(self.folder) if name.endswith(".zip")}

    def _fill_in_steps(self) -> None:
        """For workers' last episodes, which the run's process has not seen yet, or never did."""
        tables = [each.table for each in self.series.values()]
        if not tables:
            return
        clocks = np.concatenate([each.clock for each in tables])
        order = clocks.argsort(kind="stable")

        def highest_until(columns: list[Column], when: Column) -> Column:
            highest: Column = np.fmax.accumulate(np.concatenate(columns)[order])
            return highest[clocks[order].searchsorted(when, side="right") - 1]

        env_steps = [first_known(each.env_step, each.steps_in_process) for each in tables]
        for slice_, table in zip(self.series.values(), tables, strict=True):
            env_step = first_known(table.env_step, highest_until(env_steps, table.clock))
            logged = highest_until([each.global_step for each in tables], table.clock)
            slice_.table = replace(
                table,
                env_step=env_step + self.earlier_steps,
                after_step=first_known(
                    table.after_step, np.where(table.awaits_step == 1, logged, np.nan)
                ),
            )
        self.env_steps = round(first_known(np.concatenate(env_steps), 0).max())
