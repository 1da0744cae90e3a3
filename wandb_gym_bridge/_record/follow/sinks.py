"""Where a tracker's episodes go."""

from typing import Protocol

from ..._core.clip import Origin
from ..._transport import routing
from ..episodes.slice import Slice
from ..relay import sending
from ..traces.trace import Trace
from . import slicing
from .endings import FollowedTrace


class Sink(Protocol):
    def has_run(self) -> bool:
        """Whether an episode that ended now would be kept."""

    def offer(self, trace: FollowedTrace, /) -> None:
        """Called with each episode as it ends, whether or not it has a picture."""

    def offer_early(self, trace: FollowedTrace, /) -> bool:
        """For the curves alone, of an episode that seems over. Returns whether they took it."""

    def offer_rows(self, rows: Slice, /) -> None:
        """For those episodes of a batched env that have no trace."""

    def withdraw(self, trace: FollowedTrace, /) -> bool:
        """Take back the last offer, as that episode goes on. False if it is too late."""

    def settle(self) -> None:
        """The last offer will not be withdrawn."""


class RunSink:
    """Takes one env's episodes to its run."""

    def __init__(self) -> None:
        self._origin = Origin.here()
        self._writer: slicing.SliceWriter | None = None

    def has_run(self) -> bool:
        # To look for the run costs as much as a short episode, so it is done only once.
        if self._writer is None or not self._writer.is_open:
            target = routing.target_for(self._origin)
            self._writer = (
                None if sending.is_refused() or not target else slicing.writer_for(target)
            )
        return self._writer is not None

    def offer(self, trace: FollowedTrace) -> None:
        if self.has_run() and self._writer:
            self._writer.offer(self, trace)

    def offer_early(self, trace: FollowedTrace) -> bool:
        return bool(self.has_run() and self._writer and self._writer.offer_early(trace))

    def offer_rows(self, rows: Slice) -> None:
        if self.has_run() and self._writer:
            self._writer.offer_rows(rows)

    def withdraw(self, trace: FollowedTrace) -> bool:
        return self._writer is None or self._writer.withdraw(self)

    def settle(self) -> None:
        if self._writer:
            self._writer.settle(self)


class KeptTraces(list[Trace]):
    """A sink that keeps every episode which has a picture, for trying an env."""

    def has_run(self) -> bool:
        return True

    def offer(self, trace: FollowedTrace) -> None:
        if trace.has_picture:
            trace.store_steps()
            self.append(trace)

    def offer_early(self, trace: FollowedTrace) -> bool:
        return False

    def offer_rows(self, rows: Slice) -> None:
        pass

    def withdraw(self, trace: FollowedTrace) -> bool:
        self[:] = [each for each in self if each is not trace]
        return True

    def settle(self) -> None:
        pass
