"""Has the runners' tapes filmed on the driver's node."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from .._core.clip import Clip, new_id
from .._core.guard import guarded
from .._sources.episodes.render_queue import RenderJob, RenderQueue
from .._sources.episodes.render_thread import POLL_SECONDS
from .._transport import publishing, routing, status

_INTERVAL = "every_n_iterations"


class Replays:
    """For one run's training or evaluation, on a thread that the run's end stops."""

    def __init__(self, target: routing.Target, evaluation: bool) -> None:
        self._origin = target.origin._replace(time=target.origin.time + 1)  # so, that run's
        self._evaluation = evaluation
        count = functools.partial(status.count, target)
        self._queue = RenderQueue(target.outbox.scratch, self._deliver, count, _INTERVAL)
        self._jobs: deque[RenderJob] = deque()
        self._id, self._stopped = new_id(), threading.Event()
        self._thread = threading.Thread(
            target=self._work, name="wandb-gym-bridge-rllib", daemon=True
        )
        self._thread.start()
        status.opened(self._id, status.PendingClip("replays", self._origin, self._end, True))

    @property
    def is_over(self) -> bool:
        return self._stopped.is_set()

    def add(self, jobs: list[RenderJob]) -> None:
        self._jobs += jobs

    def _work(self) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            with guarded("film RLlib's episodes by replay"):
                self._queue_jobs()
                self._queue.poll()

    def _queue_jobs(self) -> None:
        while self._jobs:
            self._queue.add(self._jobs.popleft())

    def _end(self) -> None:
        try:
            self._stopped.set()
            self._thread.join()
            self._queue_jobs()
            self._queue.finish()
        finally:
            self._queue.abandon()
            status.closed(self._id)

    def _deliver(self, clip: Clip, video: Path) -> None:
        publishing.publish(_named(clip, self._evaluation), self._origin, file=str(video))


def render_now(
    jobs: list[RenderJob], evaluation: bool, deliver: Callable[[Clip, bytes], None]
) -> None:
    """For Tune, where nothing can follow a trial's last result, and any may be the last."""
    queue = RenderQueue(
        tempfile.gettempdir,
        lambda clip, video: deliver(_named(clip, evaluation), video.read_bytes()),
        lambda _reason: None,
        _INTERVAL,
    )
    try:
        for job in jobs:
            queue.add(job)
        queue.finish()
    finally:
        queue.abandon()


def _named(clip: Clip, evaluation: bool) -> Clip:
    """Our orders count their steps in iterations, which are no `global_step`."""
    name = f"iteration-{clip.global_step}.mp4"
    return dataclasses.replace(clip, path=name, global_step=None, evaluation=evaluation)
