"""Brings episodes to the curves before a row is logged, with no wait for their slices."""

from ..._core import training_step
from ..._core.guard import guarded
from ..._core.threads import Busy
from ..._transport import routing
from ..._transport.routing import Target
from ..follow import slicing
from ..follow.batched import following as batches
from ..follow.tracker import trackers
from ..storage import evaluations
from .curves import Curves


class Feed:
    """It has those of this process, and those that its vector envs' workers have evaluated."""

    def __init__(self, target: Target, curves: Curves) -> None:
        self._target = target
        self._curves = curves
        self._has_evaluation = False  # of a worker, that no row has had yet
        self._taking = Busy()

    def begin(self) -> None:
        self._target.curves = self._curves
        self._target.before_row = self._before_row
        training_step.progress().on_event = self._before_point
        folder = evaluations.folder_of(self._target)
        with guarded("keep episodes in", self._target.episodes):
            folder.parent.mkdir(0o700, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)

    def take_evaluations(self) -> None:
        if routing.routes().has_children:
            with self._taking:
                for rows in evaluations.take(self._target):
                    self._curves.add(rows)
                    self._has_evaluation = True

    def _before_row(self) -> None:
        self._curves.waits_for_events = False
        self._before_point()

    def _before_point(self) -> None:
        """On the script's thread, so that it has all that ended before its row or event."""
        self.take_evaluations()
        self._taking.wait(slicing.ROW_WAIT_SECONDS)
        _offer_those_that_seem_over(with_training=False)
        writer = slicing.open_writer(self._target)
        has_evaluation = self._has_evaluation or (writer and writer.wants_point)
        if has_evaluation or self._curves.is_time_for_point():
            self._has_evaluation = False
            _offer_those_that_seem_over(with_training=True)
            if writer := slicing.open_writer(self._target):
                writer.add_to_curves()
            self._curves.make_due()


def _offer_those_that_seem_over(with_training: bool) -> None:
    for each in list(trackers().values()):
        each.offer_early_if_over(with_training)
    batches.catch_up(with_training)
