"""What the tracker asks of a capture."""

import abc
from typing import Any, ClassVar

from ..._transport import status
from ..apis.generic import Api
from ..traces.trace import Trace


class NoCapture(Exception):
    """Its text is the cause and the cure."""


class Planned(NoCapture):
    """The env was put back to an earlier state, so some of its steps were only a planner's."""

    def __init__(self, name: str, earlier: str = "states") -> None:
        super().__init__(
            f"An env of {name} has no videos, as it is put back to earlier {earlier} in "
            "mid-episode, as by a planner. Plan on a copy.deepcopy of it."
        )


class Capture(abc.ABC):
    """For one env. If a method raises, that env has no more pictures in the run.

    `draw/players.py` has the other half of each.
    """

    name: ClassVar[str]
    replays: ClassVar[bool] = False  # whether a state is of use only with all those before it
    calls_env: ClassVar[bool] = False  # which is done only for a run

    def __init__(self, api: Api) -> None:
        self.api = api

    @abc.abstractmethod
    def begin(self, env: Any, trace: Trace) -> bool:
        """Just before the first step. False to leave this episode out."""

    def before_step(self, env: Any, trace: Trace) -> None:  # noqa: B027
        """Before each later one. It may raise `Planned`."""

    @abc.abstractmethod
    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        """The state as it is now, and its size. None to keep no more of the episode."""

    def keep_last(self, env: Any, trace: Trace, observation: Any) -> None:  # noqa: B027
        """The step that was just kept turns out to be the last."""

    def last_state(self, env: Any) -> Any:
        """For a failure in an episode that was not kept to its end, if the capture can give one."""
        return None

    @abc.abstractmethod
    def seal(self, trace: Trace) -> bool:
        """Add the large parts as the episode ends. False if its picture would not be true.

        Then `trace.no_picture` says why.
        """

    def release(self, trace: Trace) -> None:  # noqa: B027
        """The episode is over."""


def explain(why: str) -> None:
    """For the run's last line, should it have no video."""
    status.note(status.Fact.REPLAY, why)
