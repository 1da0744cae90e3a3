"""A job's kept episodes. Past a limit it merges neighbours, so the stretches grow evenly."""

import contextlib
import dataclasses
import itertools
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..._core import files, settings
from ..._core.guard import guarded
from ..._transport.routing import Target
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..storage import naming, slice_file
from . import about

MAX_FILES = 900  # which leaves room for the slices that come between two thinnings
PIECE_SECONDS = 20.0  # for which a piece outlives its last use, as its slice may be on its way
_FACTS_BYTES = 1000  # of an episode
_NO_ROOM = "Its picture would have passed keep_megabytes."


@dataclass(eq=False)
class _Stretch:
    slice: Slice
    paths: list[Path]  # the files that hold its episodes, until it is saved as one
    is_saved: bool = False


class KeptEpisodes:
    """It holds their facts, and leaves their data on disk."""

    def __init__(self, target: Target) -> None:
        self.folder = Path(target.episodes)
        self._target = target
        self._stretches: dict[Series, list[_Stretch]] = {}  # oldest first
        self._seen: set[str] = set()  # the files that were read or written
        self._sizes: dict[str, int] = {}  # by episode
        self._piece_sizes: dict[str, int] = {}
        self._models: dict[str, list[str]] = {}  # the pieces of each env's first picture
        self._about = b""  # as it was last written

    def episodes(self) -> Iterator[Episode]:
        return (episode for each in self._all() for episode in each.slice.episodes)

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
        for episode in slice_.episodes:
            self._sizes[episode.id] = len(episode.data) + len(episode.step_data) + _FACTS_BYTES
            if episode.has_picture:
                self._models.setdefault(episode.name, episode.piece_names)
        episodes = [each.without_data() for each in slice_.episodes]
        stretch = _Stretch(dataclasses.replace(slice_, episodes=episodes), [path])
        self._stretches.setdefault(slice_.series, []).append(stretch)

    def mark_failed(self, failed: Episode) -> None:
        """For the episode that turns out to have been under way when the script died."""
        for stretch in self._all():
            for episode in stretch.slice.episodes:
                if episode.id == failed.id:
                    episode.ending = failed.ending
                    episode.cause = failed.cause
                    stretch.is_saved = False

    def tidy(self, pieces_in_use: set[str]) -> None:
        """Come within the limits, and bring the files up to date."""
        with guarded("keep episodes in", str(self.folder)):
            for name in set(files.names_in(self.folder / "pieces")) - self._piece_sizes.keys():
                with contextlib.suppress(FileNotFoundError):  # it was a draft
                    self._piece_sizes[name] = (self.folder / "pieces" / name).stat().st_size
            self._find_steps()
            self._thin()
            self._sizes = {each.id: self._sizes[each.id] for each in self.episodes()}
            self._remove_pieces(self._pieces() | pieces_in_use, PIECE_SECONDS)
            for stretch in self._all():
                if not stretch.is_saved:
                    self._save(stretch)
            if self._all():
                self._about = about.write(self.folder, self._target, self._about)

    def close(self) -> None:
        self.tidy(set())
        self._remove_pieces(self._pieces(), 0)
        if not any(name.endswith(".zip") for name in files.names_in(self.folder)):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _all(self) -> list[_Stretch]:
        return [each for series in self._stretches.values() for each in series]

    def _pieces(self) -> set[str]:
        return set().union(*(each.piece_names for each in self.episodes()))

    def _find_steps(self) -> None:
        for stretch in self._all():
            for episode in stretch.slice.episodes:
                if episode.awaits_step and episode.find_step():
                    stretch.is_saved = False

    def _thin(self) -> None:
        limit = settings.current().keep_megabytes * 1e6
        while self._all() and not self._is_within(limit):
            stretches = self._all()
            merges = max(1, len(stretches) - MAX_FILES, len(stretches) // 100)
            merged = sum(self._merge_shortest() for _ in range(merges)) if limit else 0
            if not merged:
                self._drop(max(stretches, key=self._size_of), limit)

    def _is_within(self, limit: float) -> bool:
        stretches = self._all()
        pieces = self._pieces()
        extra = pieces.difference(*self._models.values())
        size = sum(map(self._size_of, stretches))
        size += sum(self._piece_sizes.get(name, 0) for name in extra)
        # A model's own pieces count too, unless they would leave the episodes little room.
        count = len(stretches) + len(extra) + min(len(pieces - extra), MAX_FILES // 2)
        return limit > 0 and size <= limit and count <= MAX_FILES

    def _size_of(self, stretch: _Stretch) -> int:
        return sum(self._sizes[each.id] for each in stretch.slice.episodes)

    def _merge_shortest(self) -> bool:
        pairs = [pair for each in self._stretches.values() for pair in itertools.pairwise(each)]
        if not pairs:
            return False
        earlier, later = min(pairs, key=lambda pair: pair[1].slice.ended - pair[0].slice.began)
        earlier.slice = earlier.slice.merged(later.slice)
        earlier.paths += later.paths
        earlier.is_saved = False
        self._stretches[later.slice.series].remove(later)
        return True

    def _drop(self, stretch: _Stretch, limit: float) -> None:
        """Its pictures and steps if that frees any room, and only else its numbers too."""
        if limit:
            settings.hint(
                f"Some episodes of {stretch.slice.name} are not kept, as even one stretch for "
                f"each env would pass keep_megabytes={limit / 1e6:g} or {MAX_FILES} files.",
                topic="keep_megabytes",
            )
        episodes = stretch.slice.episodes
        if limit and self._size_of(stretch) > _FACTS_BYTES * len(episodes):
            stretch.slice.episodes = [each.without_picture(_NO_ROOM) for each in episodes]
            stretch.is_saved = False
            self._sizes.update({each.id: _FACTS_BYTES for each in episodes})
            return
        self._stretches[stretch.slice.series].remove(stretch)
        for path in stretch.paths:
            path.unlink(missing_ok=True)

    def _save(self, stretch: _Stretch) -> None:
        """As a new file, which names those that it replaces: a kill may leave them too."""
        stored: dict[str, Episode] = {}
        for path in stretch.paths:
            with contextlib.suppress(FileNotFoundError, ValueError):  # it was removed, or damaged
                stored.update({each.id: each for each in slice_file.read(path).slice.episodes})
        found = [each for each in stretch.slice.episodes if each.id in stored]
        episodes = [
            each if self._sizes[each.id] == _FACTS_BYTES else each.with_data_of(stored[each.id])
            for each in found
        ]
        path = naming.new_path(self._target)
        replaces = [each.name for each in stretch.paths]
        slice_file.write(path, dataclasses.replace(stretch.slice, episodes=episodes), replaces)
        self._seen.add(path.name)
        stretch.slice.episodes = found
        stretch.is_saved = True
        stretch.paths.append(path)
        while len(stretch.paths) > 1:
            stretch.paths[0].unlink(missing_ok=True)
            del stretch.paths[0]

    def _remove_pieces(self, in_use: set[str], seconds: float) -> None:
        for name in self._piece_sizes.keys() - in_use:
            with contextlib.suppress(OSError):
                path = self.folder / "pieces" / name
                if time.time() - path.stat().st_mtime < seconds:
                    continue
                path.unlink()
            del self._piece_sizes[name]
