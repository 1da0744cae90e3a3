"""Keeps the actions of every episode of an env from `make`, and snapshots where there is time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ..._core.guard import is_ours
from ..traces.trace import Trace
from .base import STEP_BYTES, Capture
from .own_actions import OwnActions
from .snapshots import Snapshots
from .state import sources

T = TypeVar("T")

_MAX_RESERVE_BYTES = 4 << 20  # which is some 25,000 steps


class WithActions(Capture):
    """The actions are the picture of an episode without snapshots.

    Beside snapshots they are a reserve, for an env whose copy turns out not to draw.
    """

    name = Snapshots.name

    def __init__(self, snapshots: Snapshots, actions: OwnActions) -> None:
        super().__init__(snapshots.api)
        self._snapshots = snapshots
        self._actions = actions
        self._has_actions = True  # until they turn out not to work
        # Of the episode under way.
        self._trace = Trace("")
        self._reserve: Trace | None = None
        self._reserve_bytes = 0

    def begin(self, env: Any, trace: Trace) -> bool:
        self.replays = False
        self._trace = trace
        self._reserve = None
        self._reserve_bytes = 0
        reserve = Trace(trace.name, setup=trace.setup)
        if self._try(self._actions.begin, env, reserve):
            self._reserve = reserve
        if self._snapshots.begin(env, trace):
            return True
        self._turn_to_actions()
        return self.replays

    def before_step(self, trace: Trace) -> None:
        self._snapshots.before_step(trace)
        self._actions.before_step(trace)
        self._note_reward()

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        kept = self._snapshots.keep(env, action, observation)
        if self._snapshots.why_not:
            self._turn_to_actions()
        if self.replays:
            return self._try(self._actions.keep, env, action, observation)
        if kept and self._reserve:
            self._keep_in_reserve(self._reserve, env, action, observation)
        return kept

    def last_state(self, env: Any, trace: Trace) -> Any:
        state = self._snapshots.last_state(env, trace)
        if state:
            self.replays = False
            self._reserve = None
            trace.capture = Snapshots.name
            trace.is_in_doubt = False
        return state

    def seal(self, trace: Trace) -> bool:
        self._note_reward()
        if not self.replays and self._snapshots.seal(trace):
            self._seal_reserve(trace)
            return True
        self._turn_to_actions()
        if self.replays and self._try(self._actions.seal, trace):
            return True
        trace.no_picture = self._snapshots.why_not
        return False

    def release(self) -> None:
        self._snapshots.release()
        self._trace = Trace("")
        self._reserve = None

    def _try(self, method: Callable[..., T], *arguments: Any) -> T | None:
        """Whatever befalls the actions, the snapshots go on."""
        if not self._has_actions:
            return None
        try:
            return method(*arguments)
        except Exception as error:
            if not is_ours(error):
                raise
            self._has_actions = False
            self._reserve = None
            return None

    def _keep_in_reserve(self, reserve: Trace, env: Any, action: Any, observation: Any) -> None:
        kept = self._try(self._actions.keep, env, action, observation)
        if kept:
            state, size = kept
            reserve.states.append(state)
            self._reserve_bytes += size + STEP_BYTES
        if self._reserve_bytes > _MAX_RESERVE_BYTES:
            self._reserve = None

    def _note_reward(self) -> None:
        """Of the step that was last kept. The trace itself may forget its older steps."""
        reserve = self._reserve
        if reserve and len(reserve.rewards) < len(reserve.states) - 1:
            reserve.rewards.append(self._trace.rewards[-1])

    def _turn_to_actions(self) -> None:
        """If the episode has them."""
        reserve = self._reserve
        if reserve is None:
            return
        trace = self._trace
        trace.drop_picture("")
        trace.capture = OwnActions.name
        trace.is_in_doubt = True
        trace.setup = reserve.setup
        trace.states = reserve.states
        trace.rewards = reserve.rewards
        trace.first_step = 0
        trace.earlier_return = 0.0
        trace.steps_per_second = reserve.steps_per_second
        self._reserve = None
        self.replays = True

    def _seal_reserve(self, trace: Trace) -> None:
        reserve = self._reserve
        if reserve is None:
            return
        reserve.steps = trace.steps
        if self._try(self._actions.seal, reserve):
            reserve.setup.stored_maker["rewards"] = reserve.rewards if trace.first_step else []
            trace.replay = reserve.setup, reserve.states
            trace.confirm = functools.partial(_confirm_both, trace.confirm, reserve)


def _confirm_both(confirm: Callable[[Trace], str] | None, reserve: Trace, trace: Trace) -> str:
    why = confirm(trace) if confirm else ""
    if why or (reserve.confirm and reserve.confirm(reserve)):
        trace.replay = None
    else:
        sources.merge(trace, reserve)
    return why
