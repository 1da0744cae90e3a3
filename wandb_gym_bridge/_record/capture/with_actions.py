"""Keeps the actions of every episode of an env from `make`, and snapshots where there is time."""

import functools
from collections.abc import Callable
from typing import Any

from ..._core.guard import retried_later
from ..trace import Trace
from . import sources
from .base import STEP_BYTES, Capture
from .own_actions import OwnActions
from .snapshots import Snapshots

_MAX_REPLAY_BYTES = 4 << 20  # in reserve, which is some 25,000 steps


class WithActions(Capture):
    """The actions are the picture of an episode without snapshots.

    Beside snapshots they are a reserve, for an env whose copy turns out not to draw.
    """

    name = Snapshots.name

    def __init__(self, snapshots: Snapshots, actions: OwnActions) -> None:
        super().__init__(snapshots.api)
        self._snapshots = snapshots
        self._actions: OwnActions | None = actions  # until they turn out not to work
        self._trace = Trace("")
        self._replay: Trace | None = None  # beside the snapshots of the episode under way
        self._replay_bytes = 0

    def begin(self, env: Any, trace: Trace) -> bool:
        self._trace = trace
        self._replay = None
        self._replay_bytes = 0
        self.replays = False
        replay = Trace(trace.name, setup=trace.setup)
        if self._actions:
            with retried_later():
                self._actions.begin(env, replay)
                self._replay = replay
            if self._replay is None:
                self._actions = None
        if not self._snapshots.begin(env, trace) and self._replay:
            self._turn_to_actions(self._replay)
            return True
        return not self._snapshots.why_not

    def before_step(self, trace: Trace) -> None:
        self._snapshots.before_step(trace)
        self._note_reward()
        if self._actions and (self.replays or self._replay):
            self._actions.before_step(trace)

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        kept = None if self.replays else self._snapshots.keep(env, action, observation)
        if self._replay and self._snapshots.why_not:
            self._turn_to_actions(self._replay)
        if self._actions and self.replays:
            return self._actions.keep(env, action, observation)
        if kept and self._actions and self._replay:
            action_state, action_size = self._actions.keep(env, action, observation)
            self._replay.states.append(action_state)
            self._replay_bytes += action_size + STEP_BYTES
            if self._replay_bytes > _MAX_REPLAY_BYTES:
                self._replay = None
        return kept

    def last_state(self, env: Any, trace: Trace) -> Any:
        state = self._snapshots.last_state(env, trace)
        if state:
            self._replay = None
            self.replays = False
            trace.capture = Snapshots.name
            trace.is_in_doubt = False
        return state

    def seal(self, trace: Trace) -> bool:
        self._note_reward()
        replay = self._replay
        if not self.replays and self._snapshots.seal(trace):
            if replay:
                self._add_reserve(trace, replay)
            return True
        if replay:
            self._turn_to_actions(replay)
        return bool(self.replays and self._actions and self._actions.seal(trace))

    def release(self) -> None:
        self._snapshots.release()
        self._trace = Trace("")
        self._replay = None

    def _note_reward(self) -> None:
        """Of the step that was last kept. The trace itself may forget its older steps."""
        replay = self._replay
        if replay and len(replay.rewards) < len(replay.states) - 1:
            replay.rewards.append(self._trace.rewards[-1])

    def _turn_to_actions(self, replay: Trace) -> None:
        trace = self._trace
        trace.capture = OwnActions.name
        trace.is_in_doubt = True
        trace.no_picture = ""
        trace.setup = replay.setup
        trace.states = replay.states
        trace.rewards = replay.rewards
        trace.checksums = []
        trace.first_step = 0
        trace.earlier_return = 0.0
        trace.steps_per_second = replay.steps_per_second
        self._replay = None
        self.replays = True

    def _add_reserve(self, trace: Trace, replay: Trace) -> None:
        replay.steps = trace.steps
        if self._actions and self._actions.seal(replay):
            replay.setup.stored_maker["rewards"] = replay.rewards if trace.first_step else []
            trace.replay = replay.setup, replay.states
            trace.confirm = functools.partial(_confirm_both, trace, trace.confirm, replay)


def _confirm_both(trace: Trace, confirm: Callable[[], str] | None, replay: Trace) -> str:
    why = confirm() if confirm else ""
    if why or (replay.confirm and replay.confirm()):
        trace.replay = None
    else:
        sources.merge(trace, replay)
    return why
