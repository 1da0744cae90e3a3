"""A stretch of one env's episodes in one phase, and its file. See docs/architecture.md."""

from __future__ import annotations

import codecs
import dataclasses
import gzip
import io
import json
import os
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .._core import files
from .episode import Episode
from .trace import Piece

VERSION = 1
MAX_FAILURES = 32  # in one slice
_MAX_INDEX_BYTES = 10_000_000
codecs.lookup("cp437")  # zipfile would import it on first use, on a thread of ours

Series = tuple[str, bool]  # an env's name, and whether it is being evaluated


@dataclass(eq=False)
class Slice:
    """It counts every whole episode, and holds only the few that someone may want to see."""

    name: str
    is_evaluation: bool
    began: float
    ended: float
    count: int = 0
    total_return: float = 0.0
    successes: int | None = None  # None if the env does not tell
    episodes: list[Episode] = field(default_factory=list)

    @property
    def series(self) -> Series:
        return self.name, self.is_evaluation

    def winners(self) -> dict[str, Episode]:
        """The last, the best and the worst. A tie goes to the newer."""
        newest_first = sorted(self.episodes, key=lambda each: (each.time, each.clock), reverse=True)
        # A part of an episode proves little, so it competes only if there is no whole one.
        rivals = [each for each in newest_first if each.ending == "whole"]
        rivals = rivals or [each for each in newest_first if each.ending == "cut"]
        if not rivals:
            return {}
        found = {"last": rivals[0], "best": max(rivals, key=lambda each: each.merit)}
        rivals.remove(found["best"])
        return {**found, "worst": min(rivals, key=lambda each: each.merit)} if rivals else found

    def under_way(self) -> Episode | None:
        """Of those that never ended, the one that stepped last."""
        unfinished = [each for each in self.episodes if each.ending == "unfinished"]
        return max(unfinished, key=lambda e: (e.cause != "closed", e.env_steps), default=None)

    def merged(self, other: Slice) -> Slice:
        successes = [each.successes for each in (self, other) if each.successes is not None]
        both = Slice(
            self.name,
            self.is_evaluation,
            min(self.began, other.began),
            max(self.ended, other.ended),
            self.count + other.count,
            self.total_return + other.total_return,
            sum(successes) if successes else None,
            self.episodes + other.episodes,
        )
        if self.episodes and other.episodes:
            failures = [each for each in both.episodes if each.ending == "failure"][:MAX_FAILURES]
            wanted = {*both.winners().values(), *failures, both.under_way()}
            both.episodes = [each for each in both.episodes if each.is_first or each in wanted]
        return both


def write(path: Path, slice_: Slice) -> None:
    """Its episodes must be packed."""
    index = dataclasses.asdict(slice_)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for number, facts in enumerate(index["episodes"]):
            archive.writestr(f"{number}.pickle.gz", facts.pop("data"))
        archive.writestr("slice.json", json.dumps({"version": VERSION, **index}))
    files.write_whole(path, buffer.getvalue())


def read(path: Path) -> Slice:
    """It unpickles nothing. Raises `OSError`, or `ValueError` for a damaged or newer file."""
    content = _read_own(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            index = json.loads(archive.open("slice.json").read(_MAX_INDEX_BYTES))
            if (version := index.pop("version")) == VERSION:
                episodes = [
                    Episode(**facts, data=archive.read(f"{number}.pickle.gz"))
                    for number, facts in enumerate(index.pop("episodes"))
                ]
                for episode in episodes:  # thousands of them may name the same pieces
                    episode.piece_names = list(map(sys.intern, episode.piece_names))
                return Slice(**index, episodes=episodes)
    except Exception as error:
        raise ValueError(f"it is damaged ({error})") from None
    raise ValueError(f"it has format version {version}, which needs a newer wandb-gym-bridge")


def write_piece(folder: Path, name: str, piece: bytes | Piece) -> None:
    path = folder / "pieces" / name
    try:
        os.utime(path)  # it is in use again, so it is not to be removed just now
    except FileNotFoundError:
        path.parent.mkdir(0o700, exist_ok=True)
        files.write_whole(path, gzip.compress(piece, 1))


def read_pieces(folder: Path, names: Iterable[str]) -> dict[str, bytes]:
    return {name: gzip.decompress(_read_own(folder / "pieces" / name)) for name in names}


def _read_own(path: Path) -> bytes:
    """It will be unpickled, and whoever may write beside its folder could have swapped that."""
    with path.open("rb") as opened:
        found = os.fstat(opened.fileno())
        is_link = found.st_nlink > 1 or not os.path.samestat(found, path.lstat())
        if hasattr(os, "getuid") and (is_link or found.st_uid != os.getuid()):
            raise PermissionError(f"{path} is a link, or another user's")
        return opened.read()
