"""A job's kept episodes. Past a limit it thins them where they are densest, so they stay even."""

import contextlib
import itertools
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._core import files, settings
from ..._core.guard import guarded
from ..._transport.routing import Target
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..storage import evaluations, naming, slice_file
from . import about
from .stretch import Stretch

MAX_FILES = 900  # which leaves room for the slices that come between two thinnings
MAX_ROWS = 250_000
MAX_DETAILS = 5000
PIECE_SECONDS = 20.0  # for which a piece outlives its last use, as its slice may be on its way
_ROWS_SHARE = 0.75  # of `keep_megabytes`, past which rows merge before more pictures go
_FEW_ROWS = 32  # which take less room than their file's own headers
_DETAILS_OF_A_PART = 3  # as a rule: its last, its best and its worst


class KeptEpisodes:
    def __init__(self, target: Target) -> None:
        self.folder = Path(target.episodes)
        self._target = target
        self._stretches: dict[Series, list[Stretch]] = {}  # oldest first
        self._seen: set[str] = set()  # the files that were read or written
        self._piece_sizes: dict[str, int] = {}
        self._models: dict[str, list[str]] = {}  # the pieces of each env's first picture
        self._about = b""  # as it was last written

    @property
    def count(self) -> int:
        return sum(each.episodes for each in self._all())

    def file_names(self) -> list[str]:
        """Of the stretches that are saved."""
        return [each.paths[-1].name for each in self._all() if each.is_saved]

    def models(self) -> set[tuple[str, ...]]:
        """Of those stretches' pictures, each as the names of its pieces."""
        return set().union(*(each.models for each in self._all() if each.is_saved))

    def arrivals(self) -> list[tuple[Path, Slice]]:
        """The slices that the env's processes have written since the last call, oldest first."""
        found = []
        names = set(files.names_in(self.folder))
        for name in names - self._seen:
            if name.startswith(naming.prefix_of(self._target)):
                path = self.folder / name
                cure = "Point WANDB_DIR at a folder that only you can write to."
                with guarded("read the episodes in", str(path), cure):
                    found.append((path, slice_file.read(path).slice))
        self._seen = names
        return sorted(found, key=lambda pair: pair[1].began)

    def add(self, path: Path, slice_: Slice) -> None:
        for details in slice_.details.values():
            if details.has_picture:
                self._models.setdefault(slice_.name, details.piece_names)
        self._stretches.setdefault(slice_.series, []).append(Stretch(path, slice_))

    def mark_failed(self, failed: Episode) -> None:
        """For the episode that turns out to have been under way when the script died."""

        def marked(slice_: Slice) -> Slice:
            table = slice_.table
            is_it = table.id == failed.id
            if failed.id in slice_.details:
                slice_.details[failed.id].error = failed.error
            ending = np.where(is_it, failed.ending, table.ending)
            cause = np.where(is_it, failed.cause, table.cause)
            is_counted = np.where(is_it, 0, table.is_counted)
            return replace(
                slice_, table=replace(table, ending=ending, cause=cause, is_counted=is_counted)
            )

        for stretch in self._stretches.get(failed.series, ()):
            if stretch.began <= failed.clock <= stretch.ended:
                stretch.change(marked)

    def tidy(self, pieces_in_use: set[str]) -> None:
        """Come within the limits, and bring the files up to date."""
        with guarded("keep episodes in", str(self.folder)):
            for name in set(files.names_in(self.folder / "pieces")) - self._piece_sizes.keys():
                with contextlib.suppress(FileNotFoundError):  # it was a draft
                    self._piece_sizes[name] = (self.folder / "pieces" / name).stat().st_size
            for stretch in self._all():
                if stretch.has_new_steps:
                    stretch.change(Slice.with_steps)
            for _ in range(len(self._all()) - MAX_FILES):
                self._join_shortest()
            self._save()
            while self._thin(settings.current().keep_megabytes * 1e6):
                self._save()
            self._remove_pieces(self._pieces() | pieces_in_use, PIECE_SECONDS)
            if self._all():
                self._about = about.write(self.folder, self._target, self._about)

    def close(self) -> None:
        self.tidy(set())
        shutil.rmtree(evaluations.folder_of(self._target), ignore_errors=True)
        if all(each.is_saved for each in self._all()):  # else their pieces are not known
            self._remove_pieces(self._pieces(), 0)
        if not any(name.endswith(".zip") for name in files.names_in(self.folder)):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _all(self) -> list[Stretch]:
        return [each for series in self._stretches.values() for each in series]

    def _pieces(self) -> set[str]:
        return set().union(*(each.piece_names for each in self._all()))

    def _save(self) -> None:
        for stretch in self._all():
            if not stretch.is_saved:
                path = naming.new_path(self._target)
                self._seen.add(path.name)
                stretch.save(path)
            elif not stretch.rows:
                self._stretches[stretch.series].remove(stretch)

    def _thin(self, limit: float) -> bool:
        """One step toward the limits. False if it is within them."""
        stretches = self._all()
        rows_size = sum(each.size - each.data_size for each in stretches if each.rows > _FEW_ROWS)
        rows = sum(each.rows for each in stretches)
        has_too_many_rows = rows > MAX_ROWS or rows_size > _ROWS_SHARE * limit
        if not stretches or not (has_too_many_rows or self._has_too_many_details(limit)):
            return False
        has_thinned = limit and (self._merge_rows() if has_too_many_rows else self._drop_details())
        if not (has_thinned or (limit and self._join_shortest())):
            self._drop(max(stretches, key=lambda each: each.size), limit)
        return True

    def _has_too_many_details(self, limit: float) -> bool:
        stretches = self._all()
        pieces = self._pieces()
        extra = pieces.difference(*self._models.values())
        size = sum(each.size for each in stretches)
        size += sum(self._piece_sizes.get(name, 0) for name in extra)
        # A model's own pieces count too, unless they would leave the episodes little room.
        count = len(stretches) + len(extra) + min(len(pieces - extra), MAX_FILES // 2)
        details = sum(each.details for each in stretches)
        return size > limit or count > MAX_FILES or details > MAX_DETAILS

    def _merge_rows(self) -> bool:
        """The rows of episodes with details stay, so those may have to go first."""
        stretch = max(self._all(), key=lambda each: each.rows)
        rows = stretch.rows
        stretch.change(lambda slice_: slice_.within(rows - 1))
        self._save()
        return stretch.rows < rows or self._drop_details()

    def _drop_details(self) -> bool:
        """About half of those in one stretch."""
        stretch = max(self._all(), key=lambda each: each.spare_details, default=None)
        if stretch is None or not stretch.spare_details:
            return False
        details = stretch.details

        def thinned(slice_: Slice) -> Slice:
            halved = slice_.with_contenders(max(1, details // 2 // _DETAILS_OF_A_PART))
            return halved if len(halved.details) < details else slice_.with_contenders()

        stretch.change(thinned)
        return True

    def _join_shortest(self) -> bool:
        pairs = [pair for each in self._stretches.values() for pair in itertools.pairwise(each)]
        if not pairs:
            return False
        earlier, later = min(pairs, key=lambda pair: pair[1].ended - pair[0].began)
        earlier.absorb(later)
        self._stretches[later.series].remove(later)
        return True

    def _drop(self, stretch: Stretch, limit: float) -> None:
        """Its pictures and steps if it has any, and only else its rows too."""
        if limit:
            settings.hint(
                f"Some episodes of {stretch.series[0]} are not kept, as even one stretch for "
                f"each env would pass keep_megabytes={limit / 1e6:g} or {MAX_FILES} files.",
                topic="keep_megabytes",
            )
        if limit and stretch.details:
            stretch.change(lambda slice_: slice_.with_details_of(()))
            return
        self._stretches[stretch.series].remove(stretch)
        for path in stretch.paths:
            path.unlink(missing_ok=True)

    def _remove_pieces(self, in_use: set[str], seconds: float) -> None:
        for name in self._piece_sizes.keys() - in_use:
            with contextlib.suppress(OSError):
                path = self.folder / "pieces" / name
                if time.time() - path.stat().st_mtime < seconds:
                    continue
                path.unlink()
            del self._piece_sizes[name]
