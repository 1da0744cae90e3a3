"""Delivery to one live run. `receive` and the private methods run on its courier."""

from __future__ import annotations

import dataclasses
import functools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .._core import files, process_state, settings, training_step
from .._core.budgets import Budgets
from .._core.clip import Origin
from .._core.guard import guarded, say, warn
from .._core.patching import Function
from .._transport import routing, status
from .._transport.outbox import Entry, Outbox
from .._transport.routing import Target
from .._transport.status import LOST, Fact
from .._wandb import internals
from . import last_line
from .calls import Call
from .keys import Keys, Upload
from .outboxes import Outboxes
from .rows import Rows
from .selection import Selection
from .thread import DeliveryThread
from .uploader import Uploader

# wandb sends rows in batches, so a job that is killed may take its latest with it.
KEEP_SECONDS = 120.0


class Session:
    def __init__(self, run: Any, each_round: Callable[[], None]) -> None:
        self.run = run
        self.closed = self.preempting = False
        self.tensorboard: dict[str, str] = {}
        self.reports: dict[str, dict[str, Any]] = {}  # each worker's latest
        self._missed: Counter[str] = Counter()  # by reason
        self.thread = DeliveryThread(self.receive)
        outbox = Outbox.new(run.settings.root_dir or os.curdir, f"{run.project}/{run.id}")
        self.target = Target(outbox, Origin.here(), wake=self.thread.wake)
        self._each_round = each_round
        self._started = time.time()
        self._keys = Keys(run)
        self._rows = Rows(run, self._keys, self.tensorboard)
        self._outboxes = Outboxes(outbox)
        budgets = Budgets()
        self._selection = Selection(self._missed, routing.routes().last_run_ended, budgets)
        self._uploader = Uploader(run, self._keys, self._missed, budgets, self._uploaded)
        self._in_doubt: list[Upload] = []  # an earlier job put them in rows that may not have come
        self.thread.tell(self._keys.read_summary)
        self.thread.tell(self._adopt)
        self.thread.start()

    @property
    def delivered(self) -> int:
        return self._uploader.delivered.total()

    def missed(self) -> Counter[str]:
        """The clips that were lost or skipped, in any process, by reason."""
        missed = self._missed + status.sources().counts[self.target.outbox.folder]
        for worker in self.reports.copy().values():
            missed.update(worker["counts"])
        return missed

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Make the script's call, with what waits added to its row."""
        call = None
        with guarded("add videos to a logged row"):
            data, step, commit = internals.log_arguments(*args, **kwargs)
            call = Call.of(self.run, data, step, commit)
        if call is None:
            return original(self.run, *args, **kwargs)
        accepted = False
        try:
            if self.thread.ask(functools.partial(self._before, call)):
                result = original(self.run, data, step, False)
                self.thread.ask(functools.partial(self._rows.join, call))
                if call.commit:
                    original(self.run, {}, step, True)
            else:
                result = original(self.run, *args, **kwargs)
            accepted = True
        finally:
            self.thread.tell(functools.partial(self._rows.after, call, accepted))
        training_step.logged(call.global_step)
        return result

    def summary_written(self, keys: Iterable[str]) -> None:
        self.thread.ask(lambda: self._keys.scripts.update(keys))

    def add_metrics(self, values: dict[str, Any]) -> None:
        def add() -> None:
            self._prepare_row()
            self._rows.add_metrics(values)

        self.thread.ask(add)

    def catch_up(self) -> None:
        """Wait until wandb has all that was published and chosen."""

        def is_busy() -> bool:
            self.receive()
            return self._uploader.is_busy

        while self.thread.ask(is_busy):
            time.sleep(0.01)

    def give_up(self, clip_id: str, path: str, cause: str) -> None:
        """Count a worker's recording as lost, unless it has come."""

        def lose() -> None:
            if clip_id not in self._selection.seen:
                self._selection.seen.add(clip_id)
                self._missed[LOST] += 1
                cure = "Look for an error from that worker, and close the env before the run ends."
                warn(f"{path} is lost: {cause}. {cure}", topic="worker lost")

        self.thread.ask(lose)

    def awaited(self) -> Iterable[tuple[dict[str, Any], str]]:
        """The report and the id of each recording that workers have open."""
        reports = self.reports.copy().values()
        return [
            (r, id) for r in reports for id in r["recordings"] if id not in self._selection.seen
        ]

    def close(self, exit_code: int | None) -> None:
        try:
            self.thread.ask(self._choose_last)
            self.catch_up()
        finally:
            self.thread.ask(functools.partial(self._close, exit_code))
            self.thread.stop()

    def release(self) -> None:
        """For when wandb has sent everything."""
        while self._rows.committed:
            self._rows.committed.popleft()[1].remove()
        self._outboxes.release()

    def receive(self) -> None:
        if self.closed:
            return
        is_on = self.target.monitored and self.target in routing.live_targets()
        if is_on or os.path.isdir(self.target.outbox.folder):
            self._outboxes.claim()
        self._each_round()
        for item in self._outboxes.receive():
            self._accept(item) if isinstance(item, Entry) else self._hear(item)
        self._uploader.convert()
        if self._in_doubt and (settings.current().own_row or internals.ignores_steps(self.run)):
            self._settle_doubts()
        self._rows.write_own_rows()
        committed = self._rows.committed
        while committed and committed[0][0] < time.monotonic() - KEEP_SECONDS:
            committed.popleft()[1].remove()

    def _adopt(self) -> None:
        if not settings.current().disabled:
            for entry in self._outboxes.adopt():
                self._accept(entry)

    def _accept(self, entry: Entry) -> None:
        with guarded("deliver", entry.clip.path) as attempt:
            entry.digest = entry.digest or files.sha256(entry.file)
            if entry.clip.global_step is None and entry.ended is not None:
                step = process_state.of(training_step.Progress).at(entry.ended)
                entry.clip = dataclasses.replace(entry.clip, global_step=step)
            self._uploader.add(self._selection.offer(entry))
        if attempt.failed:
            entry.remove()
            self._missed[LOST] += 1
        self.thread.progress += 1

    def _hear(self, worker: dict[str, Any]) -> None:
        if worker["number"] > self.reports.get(worker["sender"], {"number": -1})["number"]:
            self.reports[worker["sender"]] = worker
        for topic, message in worker["warnings"].items():
            warn(message, topic=topic)

    def _uploaded(self, upload: Upload) -> None:
        if upload.entry.in_row:
            self._in_doubt.append(upload)
        else:
            self._rows.add_video(upload, settings.current().own_row)
        self.thread.progress += 1

    def _before(self, call: Call) -> bool:
        self._keys.scripts |= call.keys
        self._selection.logged_by_script |= call.video_digests
        ours = self._selection.from_folders, self._selection.from_recorders
        if any(digest in digests for digest in call.video_digests for digests in ours):
            settings.hint(
                "Your script, or its logger, logs a video that the bridge also delivers, so it "
                "shows twice. Remove that call, or monitor_gym=True and any watch(folder)."
            )
        self._prepare_row()
        return self._rows.before(call)

    def _prepare_row(self) -> None:
        with guarded("deliver videos"):
            self._settle_doubts()  # first, while the run is still at the step where it resumed
            self.receive()

    def _settle_doubts(self) -> None:
        doubts, self._in_doubt = self._in_doubt, []
        first_step = None
        if doubts and self.run.resumed:
            internals.write_row(self.run, {}, commit=False)
            first_step = internals.current_step(self.run)
        for upload in reversed(doubts):
            step = upload.entry.step
            if first_step is None or step is None or step < first_step:
                self._rows.committed.append((time.monotonic(), upload.entry))
            else:
                upload.entry.in_row = False
                upload.entry.save()
                self._uploader.count(upload)
                self._rows.add_earlier_video(upload, settings.current().own_row)

    def _choose_last(self) -> None:
        self._adopt()  # an earlier job may have died only since we began
        self.receive()
        self._uploader.add(self._selection.close(self._keys.had_videos or self.delivered > 0))

    def _close(self, exit_code: int | None) -> None:
        if self.closed:
            return
        self.closed = True
        may_go_on = bool(self.run.settings.resume) or self.preempting
        failed = internals.has_failed(self.run, exit_code) or self.preempting
        with guarded("log the run's last videos", cure="Check the disk and wandb's service."):
            if not failed or self._rows.waiting:
                self._settle_doubts()
            self._rows.close(may_go_on, failed)
        kept = len(self._rows.waiting) + len(self._uploader.abandon())
        if self.target.predates_import and not self.target.monitored:
            if "RAY_RAYLET_PID" not in os.environ:  # Tune's logger imports us by unpickling results
                routing.explain_unmonitored(self.target)
        elif self.target.monitored and not settings.current().quiet:
            say(self._summarize(kept))

    def _summarize(self, kept: int) -> str:
        facts = dict(status.sources().facts)
        for worker in self.reports.values():
            facts.update({Fact(name): detail for name, detail in worker["facts"].items()})
        line = last_line.summarize(self._uploader.delivered, self.missed(), facts, self._started)
        if kept:
            line += (
                f" The history gets the last {kept} when the run is resumed, "
                f"or from `wandb-gym-bridge upload --id {self.run.id}`."
            )
        return line
