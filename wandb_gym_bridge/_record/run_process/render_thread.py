"""The thread that selects and renders one run's episodes."""

from __future__ import annotations

import contextlib
import functools
import os
import shlex
from collections import deque
from collections.abc import Callable
from pathlib import Path
from queue import Empty, SimpleQueue

from ..._core import job_end, process_state, settings
from ..._core.clip import Clip, new_id
from ..._core.guard import guarded
from ..._core.threads import OurThread
from ..._transport import publishing, routing, status
from ..._transport.routing import Target
from ..._transport.status import Fact, PendingClip
from ..draw.request import RenderRequest
from ..follow import discover
from .render_queue import RenderQueue, Wanted
from .uploading import EpisodesUpload
from .windows import EpisodeSelector

POLL_SECONDS = 0.25
WINDOW_SECONDS = 10.0  # for which a trainer waits for the end of its window
_ACTION = "render episodes"
_threads = process_state.part(dict[str, "RenderThread"])  # by their run's outbox


def start() -> None:
    """Select episodes for each monitored run, if `record` is on."""
    for target in routing.live_targets():
        if target.monitored and settings.current().record:
            with guarded(_ACTION):
                of(target).select_episodes()


def of(target: Target) -> RenderThread:
    threads = _threads()
    if target.outbox.folder not in threads:
        threads[target.outbox.folder] = RenderThread(target)
    return threads[target.outbox.folder]


class RenderThread:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._queue = RenderQueue(
            scratch=target.outbox.make,
            deliver=functools.partial(publishing.publish_bytes, target),
            count=functools.partial(status.count, target),
        )
        self._selector: EpisodeSelector | None = None
        self._upload: EpisodesUpload | None = None
        self._given: deque[Wanted] = deque()
        self._is_stopped = False
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()  # for the thread to make
        self._thread = OurThread("render", self._work)
        self._thread.start()
        self._id = new_id()
        pending = PendingClip("the last episodes", target.origin_inside, self._end, last=True)
        status.opened(self._id, pending)

    def select_episodes(self) -> None:
        if self._selector is None:
            self._selector = EpisodeSelector(self._target, self._queue.add)
            self._selector.feed.begin()
            self._upload = EpisodesUpload(self._target, self._selector.kept)

    def add(self, request: RenderRequest, clip: Clip) -> None:
        """From any thread."""
        self._given.append(Wanted(request, clip))

    def end_window(self, is_evaluation: bool, *, show: bool, show_next: bool) -> bool:
        """The selector's, from the script's thread. It waits, or later episodes could slip in."""
        answers: SimpleQueue[bool] = SimpleQueue()

        def call() -> None:
            has_ended = False
            try:
                if self._selector:
                    has_ended = self._selector.end_window(
                        is_evaluation, show=show, show_next=show_next
                    )
            finally:
                answers.put(has_ended)

        self._calls.put(call)
        with contextlib.suppress(Empty):
            return answers.get(timeout=WINDOW_SECONDS)
        return False

    def _work(self) -> None:
        while not self._is_stopped:
            with guarded(_ACTION), contextlib.suppress(Empty):
                call = self._calls.get(timeout=POLL_SECONDS)
                call()
            if self._is_stopped:
                return
            with guarded(_ACTION):
                self._queue.poll()
            with guarded(_ACTION):
                self._queue_given()
                is_tidy = self._selector and self._selector.poll(self._queue.pieces_in_use)
                if is_tidy and self._upload:
                    self._upload.poll()

    def _queue_given(self) -> None:
        while self._given:
            self._queue.add(self._given.popleft())

    def _end(self) -> None:
        error = job_end.crash()
        selector = self._selector
        try:
            self._is_stopped = True
            self._calls.put(lambda: None)
            self._thread.join()
            with guarded(_ACTION):
                self._queue_given()
                if selector:
                    selector.finish(error)
                    selector.kept.tidy(self._queue.pieces_in_use())  # a kill may end the wait
                if self._upload:
                    self._upload.send()
            self._queue.finish(selector.show_progress if selector else lambda: None)
        finally:
            _threads().pop(self._target.outbox.folder, None)
            status.closed(self._id)
            if selector:
                selector.kept.close()
                self._explain(selector.kept.count)

    def _explain(self, kept: int) -> None:
        """For the run's last line."""
        if not status.facts().get(Fact.REPLAY):
            status.note(Fact.REPLAY, discover.why_none())
        run = Path(self._target.episodes).parent
        if kept > self._queue.rendered or (kept and run.name.startswith("offline-")):
            is_near = run.parent == Path(os.environ.get("WANDB_DIR", ""), "wandb").absolute()
            name = self._target.outbox.run.rpartition("/")[2] if is_near else str(run)
            command = shlex.join(["wandb-gym-bridge", "view", name])
            status.note(Fact.KEPT, f"To see the episodes kept on disk ({kept}), run `{command}`.")
