"""Keeps an env's actions beside its snapshots."""

from typing import Any

from ..trace import Trace
from .actions import Actions
from .base import Capture


class WithActions(Capture):
    """Another capture, and the actions beside it, for an env that turns out not to draw that."""

    name = "snapshots"

    def __init__(self, first: Capture, actions: Actions) -> None:
        self._first, self._actions = first, actions
        self._spare: Trace | None = None

    def begin(self, env: Any, trace: Trace) -> bool:
        self._trace, self._spare = trace, Trace(trace.name, setup=trace.setup)
        return self._first.begin(env, trace) and self._actions.begin(env, self._spare)

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        kept = self._first.keep(env, action, observation)
        if kept is None or self._spare is None or self._trace.first_step:
            return kept
        state, size = self._actions.keep(env, action, observation)
        self._spare.states.append(state)
        return kept[0], kept[1] + size

    def last_state(self, env: Any, trace: Trace) -> Any:
        self._spare = None
        return self._first.last_state(env, trace)

    def seal(self, trace: Trace) -> bool:
        is_true = self._first.seal(trace)
        if is_true and self._spare and not trace.first_step:
            self._spare.pieces = trace.pieces
            self._actions.seal(self._spare)
            trace.replay = self._spare.setup, self._spare.states
        return is_true

    def release(self) -> None:
        self._first.release()
