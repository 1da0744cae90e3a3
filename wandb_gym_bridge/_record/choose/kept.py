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
from .. import slice as slices
from ..episode import Episode
from ..follow import slicing
from ..slice import Series, Slice

MAX_FILES = 900  # which leaves room for the slices that come between two thinnings
PIECE_SECONDS = 20.0  # for which a piece outlives its last use, as its slice may be on its way
_FACTS_BYTES = 1000  # of an episode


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
        self._models: dict[str, list[str]] = {}  # the pieces of each env's first episode

    def episodes(self) -> Iterator[Episode]:
        return (episode for each in self._all() for episode in each.slice.episodes)

    def arrivals(self) -> list[tuple[Path, Slice]]:
        """The slices that the env's processes have written since the last call, oldest first."""
        found, names = [], set(files.names_in(self.folder))
        for name in names - self._seen:
            if name.startswith(slicing.prefix_of(self._target)):
                cure = "Point WANDB_DIR at a folder that only you can write to."
                with guarded("read the episodes in", str(self.folder / name), cure):
                    found.append((self.folder / name, slices.read(self.folder / name)))
        self._seen = names
        return sorted(found, key=lambda pair: pair[1].began)

    def add(self, path: Path, slice_: Slice) -> list[Episode]:
        """Returns its own copies of the episodes."""
        episodes = [dataclasses.replace(each, data=b"") for each in slice_.episodes]
        for episode in slice_.episodes:
            self._sizes[episode.id] = len(episode.data) + _FACTS_BYTES
            self._models.setdefault(episode.name, episode.piece_names)
        stretch = _Stretch(dataclasses.replace(slice_, episodes=episodes), [path])
        self._stretches.setdefault(slice_.series, []).append(stretch)
        return episodes

    def update(self, changed: list[Episode]) -> None:
        """Take over what was learnt of these episodes later."""
        by_id = {each.id: each for each in changed}
        for stretch in self._all() if changed else ():
            for episode in stretch.slice.episodes:
                if newer := by_id.get(episode.id):
                    for name in ("global_step", "ending", "cause"):
                        setattr(episode, name, getattr(newer, name))
                    stretch.is_saved = False

    def tidy(self, pieces_in_use: set[str]) -> None:
        """Come within the limits, and bring the files up to date."""
        with guarded("keep episodes in", str(self.folder)):
            for name in set(files.names_in(self.folder / "pieces")) - self._piece_sizes.keys():
                with contextlib.suppress(FileNotFoundError):  # it was a draft
                    self._piece_sizes[name] = (self.folder / "pieces" / name).stat().st_size
            self._thin()
            self._sizes = {each.id: self._sizes[each.id] for each in self.episodes()}
            self._remove_pieces(self._pieces() | pieces_in_use, PIECE_SECONDS)
            for stretch in self._all():
                if not stretch.is_saved:
                    self._save(stretch)

    def close(self) -> None:
        self.tidy(set())
        self._remove_pieces(self._pieces(), 0)
        if not any(name.endswith(".zip") for name in files.names_in(self.folder)):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _all(self) -> list[_Stretch]:
        return [each for series in self._stretches.values() for each in series]

    def _pieces(self) -> set[str]:
        return set().union(*(each.piece_names for each in self.episodes()))

    def _thin(self) -> None:
        limit = settings.current().keep_megabytes * 1e6
        while stretches := self._all():
            pieces = self._pieces()
            extra = pieces.difference(*self._models.values())
            size = sum(map(self._size_of, stretches))
            size += sum(self._piece_sizes.get(name, 0) for name in extra)
            # A model's own pieces count too, unless they would leave the episodes little room.
            count = len(stretches) + len(extra) + min(len(pieces - extra), MAX_FILES // 2)
            if limit and size <= limit and count <= MAX_FILES:
                return
            merges = range(max(1, len(stretches) - MAX_FILES, len(stretches) // 100))
            if not (limit and sum(self._merge_shortest() for _ in merges)):
                self._drop(max(stretches, key=self._size_of), limit)

    def _size_of(self, stretch: _Stretch) -> int:
        return sum(self._sizes[each.id] for each in stretch.slice.episodes)

    def _merge_shortest(self) -> bool:
        pairs = [pair for each in self._stretches.values() for pair in itertools.pairwise(each)]
        if not pairs:
            return False
        earlier, later = min(pairs, key=lambda pair: pair[1].slice.ended - pair[0].slice.began)
        earlier.slice, earlier.is_saved = earlier.slice.merged(later.slice), False
        earlier.paths += later.paths
        self._stretches[later.slice.series].remove(later)
        return True

    def _drop(self, stretch: _Stretch, limit: float) -> None:
        self._stretches[stretch.slice.series].remove(stretch)
        for path in stretch.paths:
            path.unlink(missing_ok=True)
        if limit:
            settings.hint(
                f"Some episodes of {stretch.slice.name} are not kept, as even one stretch for "
                f"each env would pass keep_megabytes={limit / 1e6:g} or {MAX_FILES} files.",
                topic="keep_megabytes",
            )

    def _save(self, stretch: _Stretch) -> None:
        data = {}
        for path in stretch.paths:
            with contextlib.suppress(FileNotFoundError, ValueError):  # it was removed, or damaged
                data.update({each.id: each.data for each in slices.read(path).episodes})
        found = [each for each in stretch.slice.episodes if each.id in data]
        episodes = [dataclasses.replace(each, data=data[each.id]) for each in found]
        self.folder.mkdir(0o700, exist_ok=True)
        slices.write(stretch.paths[0], dataclasses.replace(stretch.slice, episodes=episodes))
        self._seen.add(stretch.paths[0].name)
        stretch.slice.episodes, stretch.is_saved = found, True
        while len(stretch.paths) > 1:
            stretch.paths.pop().unlink(missing_ok=True)

    def _remove_pieces(self, in_use: set[str], seconds: float) -> None:
        for name in self._piece_sizes.keys() - in_use:
            with contextlib.suppress(OSError):
                path = self.folder / "pieces" / name
                if time.time() - path.stat().st_mtime < seconds:
                    continue
                path.unlink()
            del self._piece_sizes[name]
