"""Runs a director and a studio for one run, on a thread of their own."""

from __future__ import annotations

import functools
import shutil
import threading
from pathlib import Path

from ..._core import settings
from ..._core.clip import Clip
from ..._core.guard import guarded
from ..._transport import publishing, routing, status
from ..._transport.routing import Target
from ..._transport.status import Fact, PendingClip
from .candidates import folder_in
from .render_queue import RenderQueue
from .selection import EpisodeSelector

POLL_SECONDS = 0.25
_ACTION = "film episodes by replay"


def start() -> None:
    """For each monitored run that has none, if `record` is on."""
    for target in routing.live_targets():
        is_due = target.monitored and target.outbox.folder not in status.sources().pending
        if is_due and settings.current().record:
            with guarded(_ACTION):
                RenderThread(target).start()


class RenderThread:
    def __init__(self, target: Target) -> None:
        self._outbox = target.outbox
        self._origin = target.origin._replace(time=target.origin.time + 1)  # so, that run's
        count = functools.partial(status.count, target)
        self._queue = RenderQueue(target.outbox.scratch, self._deliver, count)
        self._selector = EpisodeSelector(target.outbox, self._queue.add)
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._work, name="wandb-gym-bridge-replay", daemon=True
        )

    def start(self) -> None:
        self._thread.start()
        status.note(Fact.REPLAY)
        status.opened(self._outbox.folder, PendingClip("replays", self._origin, self._end, True))

    def _work(self) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            with guarded(_ACTION):
                self._selector.poll(settings.current().record_every)
                self._queue.poll()

    def _end(self) -> None:
        try:
            self._stopped.set()
            self._thread.join()
            self._selector.poll(0)
            self._queue.finish()
        finally:
            self._queue.abandon()
            shutil.rmtree(folder_in(self._outbox), ignore_errors=True)
            status.closed(self._outbox.folder)

    def _deliver(self, clip: Clip, video: Path) -> None:
        if staged := publishing.stage(clip, self._origin, file=str(video)):
            staged.send(global_step=clip.global_step)  # even if unknown: training has moved on
