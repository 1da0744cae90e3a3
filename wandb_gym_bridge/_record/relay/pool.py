"""In Ray's relay: merges all workers' slices, and asks only for the pictures that may win.

An interval lasts until the driver takes its slice, so what the driver gets does not grow with
the number of workers.
"""

import dataclasses
import io
import time
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..._core import process_state
from ..episodes import labels
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..storage import slice_file

PIECES_BYTES = 512_000_000
NEWER_SECONDS = 0.2  # between two episodes that are asked for only because they are the newest
_NOT_SENT = "Its worker did not send the picture, as it seemed to have lost to another's."


class Wanted(NamedTuple):
    episodes: set[str]  # their ids
    pieces: set[str]  # of those episodes, that the pool lacks


class Taken(NamedTuple):
    slices: list[bytes]
    env_steps: dict[str, int]  # by process


class _Interval:
    """Of one env in one phase."""

    def __init__(self) -> None:
        self.promised: Slice | None = None  # with the facts of the episodes that were asked for
        self.arrived: Slice | None = None
        self.newer_due = 0.0

    def choose(self, offered: Slice) -> list[Episode]:
        """Those whose pictures and steps are worth sending."""
        if self.promised is None:
            self.promised = offered
            self.newer_due = time.monotonic() + NEWER_SECONDS
            return offered.episodes
        kept = [e for e in self.promised.merged(offered).episodes if e in offered.episodes]
        if time.monotonic() < self.newer_due:
            kept = [each for each in kept if self.stands_out(each)]
        elif kept:
            self.newer_due = time.monotonic() + NEWER_SECONDS
        self.promised = self.promised.merged(dataclasses.replace(offered, episodes=kept))
        return kept

    def stands_out(self, episode: Episode) -> bool:
        """Whether it is a failure, or better or worse than all of its kind that were asked for."""
        if episode.ending == "failure" or self.promised is None:
            return True
        merits = [each.merit for each in self.promised.episodes if _can_stand_for(each, episode)]
        return not merits or not min(merits) <= episode.merit <= max(merits)


class _Run:
    def __init__(self) -> None:
        self.intervals: defaultdict[Series, _Interval] = defaultdict(_Interval)
        self.env_steps: dict[str, int] = {}
        self.begun: set[tuple[Series, bool]] = set()  # without a picture, and with one


class _Pieces:
    """Those that were last in use."""

    def __init__(self) -> None:
        self.by_name: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def add(self, name: str, piece: bytes) -> None:
        if name not in self.by_name:
            self.by_name[name] = piece
            self._size += len(piece)
        while self._size > PIECES_BYTES:
            _, oldest = self.by_name.popitem(last=False)
            self._size -= len(oldest)

    def lacking(self, names: Iterable[str]) -> set[str]:
        """The others count as used just now."""
        names = set(names)
        for name in names & self.by_name.keys():
            self.by_name.move_to_end(name)
        return names - self.by_name.keys()


_runs = process_state.part(lambda: defaultdict[str, _Run](_Run))  # by their outbox
_pieces = process_state.part(_Pieces)


def offer(run: str, facts: bytes) -> Wanted:
    """A worker's first call. It counts nothing, so it may be repeated."""
    offered = _decoded(facts)
    chosen = _runs()[run].intervals[offered.series].choose(offered)
    names = [name for episode in chosen for name in episode.piece_names]
    return Wanted({episode.id for episode in chosen}, _pieces().lacking(names))


def put(run: str, encoded: bytes, whole: Collection[str], pieces: Mapping[str, bytes]) -> None:
    """Its second. Only the episodes whose ids are in `whole` have their data."""
    for name, piece in pieces.items():
        _pieces().add(name, piece)
    slice_ = _decoded(encoded)
    state = _runs()[run]
    interval = state.intervals[slice_.series]
    episodes = []
    for episode in labels.oldest_first(slice_.episodes):
        known = state.env_steps.get(episode.process, 0)
        state.env_steps[episode.process] = max(known, episode.steps_in_process)
        if episode.id in whole:
            _mark_if_first(episode, state.begun)
            episodes.append(episode)
        elif interval.stands_out(episode):  # a new interval has begun since the offer
            episodes.append(episode.without_picture(_NOT_SENT))
    slice_.episodes = episodes
    interval.arrived = interval.arrived.merged(slice_) if interval.arrived else slice_


def take(run: str) -> Taken:
    """The driver's call, which ends the interval."""
    state = _runs()[run]
    slices = [each.arrived for each in state.intervals.values() if each.arrived]
    taken = Taken(list(map(slice_file.encode, slices)), state.env_steps)
    state.intervals.clear()
    state.env_steps = {}
    return taken


def pieces(names: Iterable[str]) -> dict[str, bytes]:
    held = _pieces().by_name
    return {name: held[name] for name in names if name in held}


def _decoded(encoded: bytes) -> Slice:
    slice_ = slice_file.decode(io.BytesIO(encoded)).slice
    for episode in slice_.episodes:
        episode.is_first = False  # each worker has one
    return slice_


def _mark_if_first(episode: Episode, begun: set[tuple[Series, bool]]) -> None:
    kind = episode.series, episode.has_picture
    if episode.ending in ("whole", "cut") and kind not in begun:
        episode.is_first = True
        begun.add(kind)


def _can_stand_for(other: Episode, episode: Episode) -> bool:
    """Whether `other` is ranked and can be drawn wherever `episode` is and can."""
    if other.ending == "failure":
        return False
    if other.has_picture != episode.has_picture:
        return False
    if labels.is_whole(episode, None):
        return labels.is_whole(other, None)
    return other.ending == episode.ending and other.steps >= episode.steps
