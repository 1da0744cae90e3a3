"""Runs a director and a studio for one run, on a thread of their own."""

from __future__ import annotations

import functools
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from ..._core import process_state, settings
from ..._core.clip import Clip
from ..._core.guard import guarded
from ..._transport import publishing, routing, status
from ..._transport.routing import Target
from ..._transport.status import Fact, PendingClip
from .candidates import folder_in
from .render_queue import RenderJob, RenderQueue
from .selection import EpisodeSelector

POLL_SECONDS = 0.25
_ACTION = "film episodes by replay"


class _Threads(dict[str, "RenderThread"]):
    """By the folder of their run's outbox."""


def start() -> None:
    """Select episodes for each monitored run, if `record` is on."""
    for target in routing.live_targets():
        if target.monitored and settings.current().record:
            with guarded(_ACTION):
                of(target).select_episodes()


def of(target: Target) -> RenderThread:
    threads = process_state.of(_Threads)
    if target.outbox.folder not in threads:
        threads[target.outbox.folder] = RenderThread(target)
    return threads[target.outbox.folder]


class RenderThread:
    def __init__(self, target: Target) -> None:
        self._outbox = target.outbox
        self._origin = target.origin._replace(time=target.origin.time + 1)  # so, that run's
        count = functools.partial(status.count, target)
        self._queue = RenderQueue(target.outbox.scratch, self._deliver, count)
        self._selector: EpisodeSelector | None = None
        self._given: deque[RenderJob] = deque()
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._work, name="wandb-gym-bridge-replay", daemon=True
        )
        self._thread.start()
        status.opened(self._outbox.folder, PendingClip("replays", self._origin, self._end, True))

    def select_episodes(self) -> None:
        self._selector = self._selector or EpisodeSelector(self._outbox, self._queue.add)
        status.note(Fact.REPLAY)

    def add(self, job: RenderJob) -> None:
        """From any thread."""
        self._given.append(job)

    def _work(self) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            with guarded(_ACTION):
                self._take_jobs(settings.current().record_every)
                self._queue.poll()

    def _take_jobs(self, window_seconds: float) -> None:
        while self._given:
            self._queue.add(self._given.popleft())
        if self._selector:
            self._selector.poll(window_seconds)

    def _end(self) -> None:
        try:
            self._stopped.set()
            self._thread.join()
            self._take_jobs(0)
            self._queue.finish()
        finally:
            self._queue.abandon()
            shutil.rmtree(folder_in(self._outbox), ignore_errors=True)
            process_state.of(_Threads).pop(self._outbox.folder, None)
            status.closed(self._outbox.folder)

    def _deliver(self, clip: Clip, video: Path) -> None:
        if staged := publishing.stage(clip, self._origin, file=str(video)):
            staged.send(global_step=clip.global_step)  # even if unknown: training has moved on


def render_now(jobs: list[RenderJob], deliver: Callable[[Clip, bytes], None]) -> None:
    """With no run and no thread."""
    queue = RenderQueue(
        tempfile.gettempdir, lambda clip, video: deliver(clip, video.read_bytes()), lambda _: None
    )
    try:
        for job in jobs:
            queue.add(job)
        queue.finish()
    finally:
        queue.abandon()
