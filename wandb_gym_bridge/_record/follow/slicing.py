"""Gathers a process's episodes into slices, writes those every few seconds, and forgets them."""

import contextlib
import dataclasses
import functools
import os
import sys
import threading
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from types import FrameType

from ..._core import process_state, settings, training_step
from ..._core.clip import Origin, clock, new_id, words_in
from ..._core.guard import guarded, warn
from ..._core.training_step import Progress
from ..._transport import routing, status
from ..._transport.routing import Target
from .. import slice as slices
from ..episode import Episode
from ..slice import Series, Slice
from ..trace import Trace

SLICE_SECONDS = 3.0
_NOT_IN_RAY = (
    "record cannot reach the envs of Ray's workers. For RLlib, use VideoCallback; "
    "else give those envs a recorder such as RecordVideo."
)

trained = process_state.part(set[str], per_run=True)  # the envs that have had a training episode


class SliceWriter:
    """For one run. Whoever pops a slice owns it, so the env's thread needs no lock."""

    def __init__(self, target: Target) -> None:
        self.is_open = True
        self._every = settings.current().record_every_steps
        self._target, self._id = target, new_id()
        self._slices: dict[tuple[Series, int], Slice] = {}  # by series and window
        self._begun: set[Series] = set()
        self._writing = threading.RLock()
        self._woken: SimpleQueue[None] = SimpleQueue()  # which a signal's handler may use
        pending = status.PendingClip("the last episodes", origin_in(target), self.close)
        status.opened(self._id, pending)
        threading.Thread(target=self._work, name="wandb-gym-bridge-slices", daemon=True).start()

    def offer(self, trace: Trace) -> None:
        _stamp(trace)
        new = Slice(trace.name, trace.is_evaluation, trace.time, trace.time)
        if trace.ending == "whole":
            new.count, new.total_return = 1, trace.score
            new.successes = None if trace.success is None else int(trace.merit[0] > 0)
        step, every = trace.global_step or trace.env_steps, self._every
        key = new.series, (step - 1) // every if every and not routing.parent() else 0
        if trace.has_picture and self._wants(trace, self._slices.get(key)):
            new.episodes.append(trace)
            if trace.ending in ("whole", "cut") and new.series not in self._begun:
                trace.is_first = True
                self._begun.add(new.series)
        self._add(key, new)
        if trace.is_first or trace.ending == "failure":
            self._woken.put(None)

    def flush(self) -> None:
        """What cannot be written now, as on a full disk, is tried again by the next call."""
        with self._writing, guarded("keep episodes in", self._target.episodes) as attempt:
            for key in list(self._slices):
                if slice_ := self._slices.pop(key, None):
                    try:
                        self._write(slice_)
                    except OSError:
                        self._add((key[0], 0), slice_)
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
            self._every = (chosen := settings.current()).record_every_steps
            with contextlib.suppress(Empty):
                self._woken.get(timeout=max(0.1, min(SLICE_SECONDS, chosen.record_every)))
            self.flush()

    def _wants(self, trace: Trace, slice_: Slice | None) -> bool:
        peers = [each for each in slice_.episodes if each.ending == trace.ending] if slice_ else []
        return trace.ending != "failure" or all(each.cause != trace.cause for each in peers)

    def _add(self, key: tuple[Series, int], slice_: Slice) -> None:
        while self._slices.setdefault(key, slice_) is not slice_:
            if earlier := self._slices.pop(key, None):
                slice_ = earlier.merged(slice_)

    def _write(self, slice_: Slice) -> None:
        folder = Path(self._target.episodes)
        folder.mkdir(0o700, exist_ok=True)
        traces = [each for each in slice_.episodes if isinstance(each, Trace)]
        for name, piece in {k: v for each in traces for k, v in each.pieces.items()}.items():
            slices.write_piece(folder, name, piece)
        packed = [each.packed() for each in traces]
        for episode in packed:
            episode.folders = _own_folders()
        path = folder / f"{prefix_of(self._target)}-{new_id()}.zip"
        slices.write(path, dataclasses.replace(slice_, episodes=packed))


def origin_in(target: Target) -> Origin:
    """One that belongs to that run, whichever others are live."""
    return target.origin._replace(time=target.origin.time + 1)


def prefix_of(target: Target) -> str:
    """How this job's files begin. A run that is resumed within a second has the same folder."""
    return target.outbox.folder[-8:]


def _stamp(trace: Trace) -> None:
    trace.time, trace.clock, trace.pid = time.time(), clock(), os.getpid()
    if way := routing.routes().parent:
        trace.process_rank, trace.worker = way.rank, way.worker if routing.parent() else None
    if not routing.parent():
        progress = training_step.progress()
        is_exact = progress.is_exact
        trace.global_step = progress.current() if is_exact else progress.on_curve(trace.env_steps)
        count_last_step(trace, progress)


def count_last_step(episode: Episode, progress: Progress) -> None:
    if episode.global_step is not None and episode.ending == "whole" and not episode.is_evaluation:
        episode.global_step += progress.uncounted


def is_evaluation(name: str) -> bool:
    """By the names of the functions that step the env.

    Ask at an episode's first step, as a vector env resets in the call that ended the last.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame and not _says_evaluation(frame.f_code.co_name):
        frame = frame.f_back
    if frame is None:
        trained().add(name)
    return frame is not None and name in trained()


@functools.lru_cache(maxsize=4096)
def _says_evaluation(function: str) -> bool:
    return bool(words_in(function) & {"eval", "evaluate", "evaluation"})


def _own_folders() -> list[str]:
    """Where the script's own modules and files may lie."""
    own = (each for each in (".", *sys.path) if not each.startswith((sys.prefix, sys.base_prefix)))
    return list(dict.fromkeys(map(os.path.abspath, own)))


_writers = process_state.part(dict[str, SliceWriter])  # by their run's outbox


def flush(target: Target) -> None:
    if writer := _writers().get(target.outbox.folder):
        writer.flush()


def close_all() -> None:
    for writer in list(_writers().values()):
        writer.close()


class RunSink:
    """Takes one env's traces to its run."""

    def __init__(self) -> None:
        self._origin = Origin.here()
        self._writer: SliceWriter | None = None

    def offer(self, trace: Trace) -> None:
        # To look for the run costs as much as a short episode, so it is done only once.
        if self._writer is None or not self._writer.is_open:
            self._writer = self._find()
        if self._writer:
            self._writer.offer(trace)

    def _find(self) -> SliceWriter | None:
        if (target := routing.target_for(self._origin)) is None:
            return None
        if getattr(routing.parent(), "is_remote", False):
            warn(_NOT_IN_RAY)
            status.note(status.Fact.REPLAY, _NOT_IN_RAY)
            return None
        writers = _writers()
        for folder in [folder for folder, each in writers.copy().items() if not each.is_open]:
            writers.pop(folder, None)
        if target.outbox.folder not in writers:
            writers[target.outbox.folder] = SliceWriter(target)
        return writers[target.outbox.folder]


class KeptTraces(list[Trace]):
    """A sink that keeps every episode, for trying an env."""

    def offer(self, trace: Trace) -> None:
        if trace.has_picture:
            self.append(trace)
