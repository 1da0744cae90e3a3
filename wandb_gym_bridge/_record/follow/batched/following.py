"""The batches that a process follows, each from its first step until it or its run ends."""

import contextlib
from collections.abc import Iterator

from ...._core import job_end, process_state
from ...._core.clip import Origin, new_id
from ...._core.guard import guarded
from ...._transport import status
from ...capture.base import explain
from .. import slicing
from ..sinks import RunSink, Sink
from .description import Description
from .tracker import BatchTracker

_live = process_state.part(dict[str, "Following"])  # by the id under which each is pending


class Following:
    """After an error of ours, which is one warning, it follows nothing more."""

    def __init__(self, name: str, cure: str, sink: Sink | None = None) -> None:
        self.name = name
        self.has_given_up = False
        self.tracker: BatchTracker | None = None
        self._cure = cure
        self._sink = sink
        self._id = new_id()

    def begin(self, batch: Description) -> BatchTracker:
        self.name = batch.name
        self.tracker = BatchTracker(batch, RunSink() if self._sink is None else self._sink)
        _live()[self._id] = self
        name = f"the last episodes of {batch.name}"
        status.opened(self._id, status.PendingClip(name, Origin.here(), self._end_with_run))
        return self.tracker

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        with guarded("record the episodes of", self.name, self._cure) as attempt:
            yield
        if attempt.failed:
            explain(f"Could not record the episodes of {self.name}, as was warned.")
            self.give_up()

    def give_up(self) -> None:
        self.has_given_up = True
        self._forget()

    def stop(self, *, is_closed: bool = False) -> None:
        """This frees the rings. The next step begins anew."""
        self._end_episodes(is_closed and not job_end.may_be_crashing())
        self._forget()

    def _end_episodes(self, is_closed: bool) -> None:
        tracker, self.tracker = self.tracker, None
        if tracker:
            with self.guard():
                tracker.stop("closed" if is_closed else "")

    def _end_with_run(self) -> None:
        self._end_episodes(is_closed=False)
        slicing.close_all()
        self._forget()  # only now, as the run's process waits for this

    def _forget(self) -> None:
        self.tracker = None
        _live().pop(self._id, None)
        status.closed(self._id)


def catch_up(with_training: bool) -> None:
    """As the script logs."""
    for each in list(_live().values()):
        if tracker := each.tracker:
            with each.guard():
                tracker.catch_up(with_training)
