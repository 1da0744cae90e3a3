"""Gathers a process's episodes into slices, writes those every few seconds, and forgets them."""

import contextlib
import dataclasses
import threading
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from ..._core import process_state, settings
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded
from ..._core.threads import OurThread
from ..._transport import routing, status
from ..._transport.routing import Target
from ..episodes import labels
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..relay import sending
from ..storage import naming, picture_file, slice_file
from ..traces.trace import USE_A_RECORDER, Trace
from .endings import FollowedTrace

SLICE_SECONDS = 3.0
_STEP_ON_SECONDS = 0.25  # for which an urgent episode waits, as its script may step on

process_id = process_state.part(new_id)  # unlike a pid, it is the same on no other machine


class Sink(Protocol):
    def has_run(self) -> bool:
        """Whether an episode that ended now would be kept."""

    def offer(self, slice_: Slice, /) -> None:
        """Called with the episodes that have just ended, whether or not they have a picture."""

    def withdraw(self, episode: Episode, /) -> bool:
        """Take back the last offer, as that episode goes on. False if it is too late."""

    def settle(self) -> None:
        """The last offer will not be withdrawn."""


class _Key(NamedTuple):
    series: Series
    window: int | None = 0  # under `record_every_steps`. None while its row is yet to be logged
    is_in_curves: bool = False


class SliceWriter:
    """For one run. Whoever pops a slice owns it, so the env's thread needs no lock."""

    def __init__(self, target: Target) -> None:
        self.is_open = True
        self._target = target
        self._far_parent = routing.far_parent()
        self._id = new_id()
        self._every = settings.current().record_every_steps
        self._slices: dict[_Key, Slice] = {}
        self._unsettled: dict[object, Slice] = {}  # by their sink
        self._has_evaluation = False  # that no row has had yet
        self._begun: set[tuple[Series, bool]] = set()  # without a picture, and with one
        self._writing = threading.RLock()
        self._woken: SimpleQueue[None] = SimpleQueue()  # which a signal's handler may use
        pending = status.PendingClip("the last episodes", target.origin_inside, self.close)
        status.opened(self._id, pending)
        target.before_row = self._before_row
        OurThread("slices", self._work).start()

    def offer(self, sink: object, slice_: Slice) -> None:
        self.settle(sink)
        is_urgent = False
        for episode in slice_.episodes:
            _stamp(episode)
            kind = episode.series, episode.has_picture
            if episode.ending in ("whole", "cut") and kind not in self._begun:
                episode.is_first = True
                self._begun.add(kind)
            is_failure = episode.ending == "failure" and episode.has_picture
            is_urgent = is_urgent or episode.is_first or is_failure
        slice_.began = slice_.ended = slice_.episodes[-1].time
        self._unsettled[sink] = slice_
        self._has_evaluation = self._has_evaluation or slice_.is_evaluation
        if is_urgent:
            self._woken.put(None)

    def withdraw(self, sink: object, episode: Episode) -> bool:
        if self._unsettled.pop(sink, None) is None:
            return False
        if episode.is_first:
            episode.is_first = False
            self._begun.discard((episode.series, episode.has_picture))
        return True

    def settle(self, sink: object) -> None:
        slice_ = self._unsettled.pop(sink, None)
        if slice_ and self._every and not routing.parent():
            self._add_by_step(slice_, self._every)
        elif slice_:
            self._add(_Key(slice_.series), slice_)

    def flush(self) -> None:
        """What cannot be written now, as on a full disk, is tried again by the next call."""
        guard = guarded("keep episodes in", self._target.episodes)
        if self._far_parent:
            guard = guarded("send episodes to Ray's driver", cure="They are sent once it answers.")
        with self._writing, guard as attempt:
            self._add_to_curves()
            for key in self._keys():
                slice_ = self._slices.pop(key, None)
                if slice_ is None:
                    continue
                try:
                    self._write(dataclasses.replace(slice_, is_in_curves=key.is_in_curves))
                except OSError:  # as a timeout is
                    self._add(key._replace(window=0), slice_)
                    raise
        if attempt.failed:
            status.note(status.Fact.REPLAY, "Its episodes could not be written, as was warned.")

    def close(self) -> None:
        self.is_open = False
        self._woken.put(None)
        self.flush()
        status.closed(self._id)

    def _work(self) -> None:
        while self.is_open:
            chosen = settings.current()
            self._every = chosen.record_every_steps
            with contextlib.suppress(Empty):
                self._woken.get(timeout=max(0.1, min(SLICE_SECONDS, chosen.record_every)))
                time.sleep(_STEP_ON_SECONDS if self._unsettled else 0)
            self.flush()

    def _before_row(self) -> None:
        """So that a point has every episode of this process that ended before its row."""
        curves = self._target.curves
        if curves and (self._has_evaluation or curves.is_due()):
            self._has_evaluation = False
            self._add_to_curves()
            curves.make_due()

    def _add_to_curves(self) -> None:
        """Only the run's process has the curves. It reads the other processes' files for them."""
        for sink in list(self._unsettled):
            self.settle(sink)
        curves, every = self._target.curves, self._every
        for key in self._keys():
            if curves and not key.is_in_curves and (slice_ := self._slices.pop(key, None)):
                curves.add(slice_)
                window = _window_of(slice_, every) if every and key.window is None else key.window
                self._add(_Key(key.series, window, is_in_curves=True), slice_)

    def _keys(self) -> list[_Key]:
        """Oldest first, as the env that comes first gets the plain keys in W&B."""
        slices = self._slices.copy()
        return sorted(slices, key=lambda key: slices[key].began)

    def _add_by_step(self, slice_: Slice, every: int) -> None:
        """So that no slice lies in two windows."""
        waiting = self._slices.pop(_Key(slice_.series, None), None)
        for each in (waiting, slice_) if waiting else (slice_,):
            self._add(_Key(each.series, _window_of(each, every)), each)

    def _add(self, key: _Key, slice_: Slice) -> None:
        while self._slices.setdefault(key, slice_) is not slice_:
            earlier = self._slices.pop(key, None)
            if earlier:
                slice_ = earlier.merged(slice_)

    def _write(self, slice_: Slice) -> None:
        episodes = []
        pieces: dict[str, Any] = {}
        for trace in slice_.episodes:
            assert isinstance(trace, Trace)
            episodes.append(_packed(trace))
            pieces.update(trace.pieces)
        packed = dataclasses.replace(slice_, episodes=episodes)
        if self._far_parent:
            sending.send(
                self._far_parent,
                self._target,
                packed,
                lambda names: {name: bytes(pieces[name]) for name in names},
            )
            return
        for name, piece in pieces.items():
            slice_file.write_piece(Path(self._target.episodes), name, piece)
        slice_file.write(naming.new_path(self._target), packed)


def _stamp(episode: Episode) -> None:
    episode.time = time.time()
    episode.process = process_id()
    episode.awaits_step = True
    episode.find_step()
    way = routing.routes().parent
    if way:
        episode.process_rank = way.rank
        episode.worker = way.worker if routing.parent() else None


def _window_of(slice_: Slice, every: int) -> int | None:
    for episode in slice_.episodes:
        episode.find_step()
    last = labels.oldest_first(slice_.episodes)[-1]
    if last.awaits_step and last.after_step is not None:
        return None
    step = last.steps_in_process if last.global_step is None else last.global_step
    return (step - 1) // every


def _packed(trace: Trace) -> Episode:
    """Whatever befalls its picture, its numbers are kept."""
    trace.find_step()
    with guarded("keep an episode of", trace.name, USE_A_RECORDER):
        if isinstance(trace, FollowedTrace):
            trace.store_steps()
        return picture_file.packed(trace)
    trace.drop_picture("Its picture could not be written, as was warned.")
    return picture_file.packed(trace)


_writers = process_state.part(dict[str, SliceWriter])  # by their run's outbox


def flush(target: Target) -> None:
    writer = _writers().get(target.outbox.folder)
    if writer:
        writer.flush()


def flush_all() -> None:
    for writer in list(_writers().values()):
        writer.flush()


def close_all() -> None:
    for writer in list(_writers().values()):
        writer.close()


class RunSink:
    """Takes one env's episodes to its run."""

    def __init__(self) -> None:
        self._origin = Origin.here()
        self._writer: SliceWriter | None = None

    def has_run(self) -> bool:
        # To look for the run costs as much as a short episode, so it is done only once.
        if self._writer is None or not self._writer.is_open:
            self._writer = self._find()
        return self._writer is not None

    def offer(self, slice_: Slice) -> None:
        if self.has_run() and self._writer:
            self._writer.offer(self, slice_)

    def withdraw(self, episode: Episode) -> bool:
        return self._writer is None or self._writer.withdraw(self, episode)

    def settle(self) -> None:
        if self._writer:
            self._writer.settle(self)

    def _find(self) -> SliceWriter | None:
        target = routing.target_for(self._origin)
        if sending.is_refused() or target is None:
            return None
        writers = _writers()
        for folder, writer in writers.copy().items():
            if not writer.is_open:
                writers.pop(folder, None)
        if target.outbox.folder not in writers:
            writers[target.outbox.folder] = SliceWriter(target)
        return writers[target.outbox.folder]


class KeptTraces(list[Trace]):
    """A sink that keeps every episode which has a picture, for trying an env."""

    def has_run(self) -> bool:
        return True

    def offer(self, slice_: Slice) -> None:
        for trace in slice_.episodes:
            if isinstance(trace, FollowedTrace) and trace.has_picture:
                trace.store_steps()
                self.append(trace)

    def withdraw(self, episode: Episode) -> bool:
        self[:] = [each for each in self if each is not episode]
        return True

    def settle(self) -> None:
        pass
