"""Delivery to one live run, as the script's threads see it."""

import functools
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._core import job_end, settings, training_step
from .._core.clip import Origin
from .._core.guard import guarded, retried_later, say, warn
from .._core.patching import Function
from .._media import ffmpeg
from .._transport import status
from .._transport.outbox import Outbox
from .._transport.routing import Target
from .._transport.status import WorkerReport
from .._wandb import internals
from . import last_line
from .calls import Call
from .pipeline import POLL_SECONDS, Pipeline
from .run_file import RunFile
from .thread import DeliveryThread

# A `log` call waits this long for clips, and then at most twice this long for its turn.
CLIP_SECONDS = 1.0
TURN_SECONDS = 0.4


class Session:
    def __init__(self, run: Any, predates_import: bool) -> None:
        self.run = run
        self.closed = False
        self.preempting = False
        self.tensorboard: dict[str, str] = {}
        self.thread = DeliveryThread(self._advance)
        outbox = Outbox.new(run.settings.root_dir or os.curdir, f"{run.project}/{run.id}")
        episodes = os.path.join(os.path.dirname(os.path.abspath(run.dir)), "episodes")
        self.target = Target(
            outbox=outbox,
            origin=Origin.here(),
            episodes=episodes,
            predates_import=predates_import,
            wake=self._wake,
            send_file=self._send_file,
            name_and_config=functools.partial(internals.name_and_config, run),
        )
        self.pipeline = Pipeline(run, self.target, self.tensorboard)
        self._run_file = RunFile(run, self.pipeline.budgets)
        self._started = time.time()
        self._expects_clips = False
        self._is_behind = False
        self._service_has_all = False
        for first_use in (ffmpeg.path, internals.load_serializers):
            with retried_later():  # it imports modules, which our threads must not
                first_use()
        self.thread.tell(self.pipeline.begin)
        self.thread.start()
        self.thread.ask(lambda: None)  # the run's first step must be read before the script logs

    @property
    def delivered(self) -> int:
        return self.pipeline.uploader.delivered.total()

    def missed(self) -> Counter[str]:
        """The clips that were lost or skipped, in any process, by reason."""
        own = status.counts()[self.target.outbox.folder]
        return self.pipeline.missed + own + self.pipeline.workers.missed()

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Make the script's call, with what waits added to its row."""
        pipeline = self.pipeline
        call = None
        with guarded("add videos to a logged row"):
            data, step, commit = internals.log_arguments(*args, **kwargs)
            call = Call.of(self.run, data, step, commit, pipeline.definitions.axes)
        if call is None:
            return original(self.run, *args, **kwargs)
        with retried_later():  # at the next call
            _note_step(call)
        takes_point = pipeline.rows.takes_point(call)
        if takes_point:
            self._count_latest_episodes()
        try:
            pipeline.keys.scripts |= call.keys
            pipeline.calls.under_way.add(call)
            has_work = self._has_work(takes_point) or call.video_digests
            if has_work and self._prepare(call) and type(commit) in (bool, type(None)):
                result = original(self.run, data, step, False)
                self.thread.ask(lambda: pipeline.rows.join(call), TURN_SECONDS)
                if call.commit:
                    original(self.run, {"_timestamp": call.timestamp}, step, True)
            else:
                result = original(self.run, *args, **kwargs)
            call.is_accepted = True
        finally:
            pipeline.calls.end(call)
        return result

    def summary_written(self, keys: Iterable[str]) -> None:
        self.pipeline.keys.scripts.update(keys)
        if self._has_work():  # a clip that is going up may be about to use one of them
            self.thread.ask(lambda: None, TURN_SECONDS)

    def metric_defined(self, definition: internals.Definition) -> None:
        self.pipeline.definitions.add(definition)

    def add_metrics(self, values: dict[str, Any]) -> None:
        def add() -> None:
            self.pipeline.follow_calls()
            self.pipeline.rows.add_metrics(values)
            self._advance()

        self._count_latest_episodes()
        self.wait_for_clips()
        self.thread.tell(add)
        self.thread.ask(lambda: None, TURN_SECONDS)

    def wait_for_clips(self) -> None:
        """Briefly, and only once for a backlog: what is not ready then joins a later row."""
        if not self._is_behind:
            self._is_behind = not self.catch_up(CLIP_SECONDS)

    def catch_up(self, seconds: float = math.inf) -> bool:
        """Wait until wandb has all that was published and chosen. Returns whether it has."""
        deadline = time.monotonic() + seconds
        while True:
            pause = self.thread.ask(self._advance, deadline - time.monotonic())
            if pause is None:
                return False
            if pause == POLL_SECONDS:
                return True
            time.sleep(pause)

    def collect(self, is_due: Callable[[WorkerReport], bool] = lambda _: True) -> None:
        """Wait for the clips that workers are recording."""
        self.pipeline.workers.collect(self.catch_up, is_due)

    def close(self, has_failed: bool) -> None:
        has_failed = has_failed or self.preempting or job_end.is_early()
        try:
            # An earlier job may have died only since we began.
            for job in (self.pipeline.adopt, self.pipeline.choose_last):
                self.thread.ask(job)
                self.catch_up()
        finally:
            self.thread.ask(lambda: self._close(has_failed))
            self.thread.stop()

    def release(self, is_sent: bool) -> None:
        """After wandb's own end. Unless that sent everything, the latest clips stay."""
        committed = self.pipeline.rows.committed
        if is_sent and self._service_has_all:
            while committed:
                _, upload = committed.popleft()
                upload.entry.remove()
        elif committed and self._service_has_all:
            warn(
                "wandb may not have sent all of this run, so its last videos are kept on disk. "
                f"{last_line.how_to_send(self.target.outbox.run)}"
            )
        self.pipeline.outboxes.release()

    def _count_latest_episodes(self) -> None:
        with guarded("add the latest episodes to the curves"):
            self.target.before_row()

    def _send_file(self, draft: Path, name: str) -> None:
        self.thread.tell(lambda: self._run_file.offer(draft, name))

    def _wake(self) -> None:
        self._expects_clips = True
        self.thread.wake()

    def _has_work(self, takes_point: bool = True) -> bool:
        """In the order in which a clip travels, so that none is missed."""
        pipeline = self.pipeline
        has_news = self._expects_clips and pipeline.outboxes.has_news()
        has_point = takes_point and pipeline.rows.has_point
        return has_news or pipeline.is_busy or pipeline.rows.has_work or has_point

    def _prepare(self, call: Call) -> bool | None:
        """Returns whether the call's row must stay open for our values."""

        def before() -> bool:
            self.pipeline.follow_calls()
            return self.pipeline.rows.before(call)

        if call.video_digests:
            self.thread.tell(lambda: self.pipeline.selection.note_logged(call.video_digests))
        self.wait_for_clips()
        return self.thread.ask(before, TURN_SECONDS)

    def _advance(self) -> float:
        pause = POLL_SECONDS if self.closed else self.pipeline.advance()
        if not self.pipeline.is_busy:
            self._is_behind = False
        return pause

    def _may_take_steps(self, has_failed: bool) -> bool:
        """Whether rows of clips alone can cost a later job of this run nothing."""
        rows = self.pipeline.rows
        resume = self.run.settings.resume
        is_resumable = bool(resume) or self.preempting
        if resume == "never":
            return True
        if rows.script_has_logged:
            return not (rows.script_counts_steps and (is_resumable or has_failed))
        # We cannot know whether the script counts steps. But a job that ends well, having made
        # videos and no row, was there for the videos.
        made_videos = any(each.entry.outbox == self.target.outbox for each in rows.waiting)
        return not is_resumable or (made_videos and not has_failed)

    def _close(self, has_failed: bool) -> None:
        if self.closed:
            return
        self.closed = True
        pipeline = self.pipeline
        rows = pipeline.rows
        with guarded("log the run's last videos", cure="wandb's service may have died."):
            pipeline.follow_calls()
            may_take_steps = self._may_take_steps(has_failed)
            rows.close(may_take_steps, bool(pipeline.calls.under_way))
            if not may_take_steps:  # so the last point went straight to the summary
                pipeline.keys.drop_details()
            if rows.committed:
                internals.read_summary(self.run)  # its answer shows that the service has our rows
            self._service_has_all = True
        self._run_file.send()
        in_doubt = [] if self._service_has_all else [upload for _, upload in rows.committed]
        unsent = Counter(each.name for each in (*rows.outside_rows(), *in_doubt) if each.name)
        pipeline.uploader.delivered -= unsent
        kept = unsent.total() + pipeline.abandon()
        if self.target.monitored and not settings.current().quiet:
            facts = {**status.facts(), **pipeline.workers.facts()}
            counts = last_line.Counts(pipeline.uploader.delivered, self.missed(), kept)
            folder = os.path.join(self.run.dir, "media", "videos") if self.run.offline else None
            say(last_line.summarize(counts, facts, self._started, self.target.outbox.run, folder))


def _note_step(call: Call) -> None:
    """Before the call is made, as the clips that join its row may have its step."""
    if call.is_tensorboards:
        training_step.progress().tensorboard_row(call.global_step, call.timestamp)
    else:
        training_step.progress().row_logged(call.global_step, call.step, call.commit)
