"""In Ray's relay: joins all workers' slices, and asks only for the pictures that may win.

An interval lasts until the driver takes its slice, so what the driver gets does not grow with
the number of workers.
"""

import io
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..._core import process_state
from ..episodes.contenders import Contenders, Firsts, SpareTime
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..storage import slice_file

PIECES_BYTES = 512_000_000
NEWER_SECONDS = 0.2  # between two episodes that are asked for only because they are the newest
MAX_ROWS = 10_000  # of one env and phase, in an interval


class Wanted(NamedTuple):
    episodes: set[str]  # their ids
    pieces: set[str]  # of those episodes, that the pool lacks


class Taken(NamedTuple):
    slices: list[bytes]
    env_steps: dict[str, int]  # by process


class _Interval:
    """Of one env in one phase."""

    def __init__(self) -> None:
        self.arrived: Slice | None = None
        self._asked_for = Contenders()
        self._newer_due = 0.0

    def choose(self, offered: list[Episode]) -> list[Episode]:
        """Those that may win. Being the newest, or as good as an older one, seldom is enough."""
        known = self._asked_for.episodes()
        contenders = Contenders([*known, *offered]).episodes()
        if time.monotonic() >= self._newer_due:
            self._newer_due = time.monotonic() + NEWER_SECONDS
        else:
            contenders = Contenders([*offered, *known]).episodes(with_the_last=False)
        chosen = [each for each in offered if each in contenders]
        for episode in chosen:
            self._asked_for.add(episode)
        return chosen


class _Run:
    def __init__(self) -> None:
        self.intervals: defaultdict[Series, _Interval] = defaultdict(_Interval)
        self.env_steps: dict[str, int] = {}
        self.firsts = Firsts()
        self.spare_time = SpareTime()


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
    """A worker's first call, with the episodes that have details. It counts nothing."""
    offered = _decoded(facts)
    state = _runs()[run]
    episodes = offered.episodes()
    chosen = state.intervals[offered.series].choose(episodes)
    others = [each for each in episodes if each not in chosen]
    chosen += [each for each in others if state.spare_time.pays_for(each.steps)]
    names = [name for episode in chosen for name in episode.piece_names]
    return Wanted({episode.id for episode in chosen}, _pieces().lacking(names))


def put(run: str, encoded: bytes, pieces: Mapping[str, bytes]) -> None:
    """Its second, with all of its rows and the details that were asked for."""
    for name, piece in pieces.items():
        _pieces().add(name, piece)
    slice_ = _decoded(encoded)
    state = _runs()[run]
    for process, steps in zip(slice_.table.process, slice_.table.steps_in_process, strict=True):
        state.env_steps[process] = max(state.env_steps.get(process, 0), round(steps))
    for episode in slice_.detailed().episodes():
        slice_.details[episode.id].is_first = state.firsts.admit(episode)
    interval = state.intervals[slice_.series]
    interval.arrived = Slice.joined([*filter(None, [interval.arrived]), slice_]).within(MAX_ROWS)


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
    for details in slice_.details.values():
        details.is_first = False  # each worker has one
    return slice_
