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
from .._sources.episodes.render_queue import Order, Studio
from .._sources.episodes.render_thread import POLL_SECONDS
from .._transport import publishing

_INTERVAL = "every_n_iterations"


class Replays:
    """For one run's training or evaluation, on a thread that the run's end stops."""

    def __init__(self, target: publishing.Target, evaluation: bool) -> None:
        self._origin = target.origin._replace(time=target.origin.time + 1)  # so, that run's
        self._evaluation = evaluation
        count = functools.partial(publishing.count, target)
        self._studio = Studio(target.outbox.scratch, self._deliver, count, _INTERVAL)
        self._orders: deque[Order] = deque()
        self._id, self._stopped = new_id(), threading.Event()
        self._thread = threading.Thread(
            target=self._work, name="wandb-gym-bridge-rllib", daemon=True
        )
        self._thread.start()
        publishing.opened(self._id, publishing.Recording("replays", self._origin, self._end, True))

    @property
    def is_over(self) -> bool:
        return self._stopped.is_set()

    def add(self, orders: list[Order]) -> None:
        self._orders += orders

    def _work(self) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            with guarded("film RLlib's episodes by replay"):
                self._place_orders()
                self._studio.poll()

    def _place_orders(self) -> None:
        while self._orders:
            self._studio.order(self._orders.popleft())

    def _end(self) -> None:
        try:
            self._stopped.set()
            self._thread.join()
            self._place_orders()
            self._studio.finish()
        finally:
            self._studio.abandon()
            publishing.closed(self._id)

    def _deliver(self, clip: Clip, video: Path) -> None:
        publishing.publish(_named(clip, self._evaluation), self._origin, file=str(video))


def film_now(orders: list[Order], evaluation: bool, deliver: Callable[[Clip, bytes], None]) -> None:
    """For Tune, where nothing can follow a trial's last result, and any may be the last."""
    studio = Studio(
        tempfile.gettempdir,
        lambda clip, video: deliver(_named(clip, evaluation), video.read_bytes()),
        lambda _reason: None,
        _INTERVAL,
    )
    try:
        for order in orders:
            studio.order(order)
        studio.finish()
    finally:
        studio.abandon()


def _named(clip: Clip, evaluation: bool) -> Clip:
    """Our orders count their steps in iterations, which are no `global_step`."""
    name = f"iteration-{clip.global_step}.mp4"
    return dataclasses.replace(clip, path=name, global_step=None, evaluation=evaluation)
