"""Runs one env's capture. Whatever befalls that, its episodes keep their numbers."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from ..._core import process_state, settings
from ..._core.guard import is_ours, warn
from ..apis.generic import Api
from ..traces.trace import USE_A_RECORDER, Trace
from . import choice, makers
from .base import Capture, NoCapture, Planned, explain

MAX_BYTES = 16 << 20  # of one trace
PROCESS_BYTES = 128 << 20  # of all that are under way, if they can forget their older steps
_STEP_BYTES = 160  # a reward, and a state without its data
_NO_RUN = "It began before the run, and so was not filmed."
_LEFT_OUT = "It ended before any of its states was kept."

_all = process_state.part(weakref.WeakSet["Captures"])


class Captures:
    """Its methods raise only what is not ours, such as `KeyboardInterrupt`."""

    def __init__(self, env: Any, api: Api, name: str, spec: Any) -> None:
        # It is chosen at the first step, as a reset may make the env's model.
        self.capture: Capture | None = None
        self.needs_actions = False
        self.is_keeping = False  # whether the episode under way still has room
        self.is_planned_on = False  # then its steps and returns are not those of its episodes
        self._api = api
        self._name = name
        self._maker = api.maker(env, spec) or makers.noted(env)
        self._refusal = ""  # why there is no capture
        self._named: str | None = None  # `record_envs`, at that choice or refusal
        self._start: Any = None
        self._has_begun = False  # the capture, in the episode under way
        self._room = 0
        self._half = 0
        self._older = 0  # the steps to forget when the trace is next full
        _all().add(self)

    def choose(self, env: Any) -> None:
        """Raises `NoCapture`."""
        self._named = settings.value("record_envs")
        self.capture = choice.capture_for(env, self._api, self._name, self._maker)

    def before_reset(self, env: Any, args: Any, kwargs: Any, is_new_run: bool) -> None:
        try:
            is_renamed = self._named != settings.value("record_envs")
            if is_renamed or (is_new_run and self._refusal):
                self.capture = None
                self._refusal = ""
                self.is_planned_on = False
            if self.capture:
                self.needs_actions = self.capture.replays
            else:
                self.needs_actions = not self._refusal and choice.is_known(self._api, self._maker)
            self._start = None
            if self.needs_actions:
                self._start = self._api.before_reset(env, *args, **kwargs)
        except Exception:
            self._give_up()

    def begin(self, env: Any, trace: Trace, observation: Any, has_run: Callable[[], bool]) -> None:
        """Just before the first step, when every wrapper has made its changes to the env."""
        self.is_keeping = False
        try:
            if not (self.capture or self._refusal):
                self.choose(env)
            self._has_begun = bool(self.capture and (not self.capture.calls_env or has_run()))
            if self.capture and self._has_begun:
                self._begin(self.capture, env, trace, observation)
        except Exception:
            self._give_up()

    def leave_out(self, trace: Trace, why: str) -> None:
        """In place of `begin`, for an episode whose first steps have gone by."""
        self._has_begun = self.is_keeping = False
        trace.drop_picture(why)

    def before_step(self, env: Any, trace: Trace) -> None:
        """Before each later step, while `is_keeping`."""
        assert self.capture
        try:
            self.capture.before_step(env, trace)
        except Exception:
            self._give_up()

    def keep(self, env: Any, trace: Trace, action: Any, observation: Any, reward: float) -> None:
        """After each step, while `is_keeping`."""
        assert self.capture
        try:
            kept = self.capture.keep(env, action, observation)
        except Exception:
            self._give_up()
            return
        if kept is None or not self.is_keeping:  # a signal's handler may have ended the run
            self.is_keeping = False
            return
        state, size = kept
        trace.states.append(state)
        trace.rewards.append(reward)
        self._room -= size + _STEP_BYTES
        if self._room <= 0:
            self._make_room(trace)

    def keep_last(self, env: Any, trace: Trace, observation: Any) -> None:
        """Once the env and its wrappers have ended the episode, and before anything else."""
        try:
            if self.capture and self.is_keeping:
                self.capture.keep_last(env, trace, observation)
        except Exception:
            self._give_up()

    def end(self, env: Any, trace: Trace, *, must_show_the_end: bool) -> None:
        """Complete the picture while the env still stands as it ended, or say why there is none.

        `env` is None if it has been freed.
        """
        self.is_keeping = False
        if self.capture is None or not self._has_begun:
            trace.drop_picture(self._refusal or trace.no_picture or _NO_RUN)
            return
        try:
            if must_show_the_end and env is not None:
                _show_the_end(self.capture, env, trace)
            if not (trace.states and self.capture.seal(trace)):
                trace.drop_picture(trace.no_picture or _LEFT_OUT)
            self.capture.release(trace)
        except Exception:
            self._give_up()
            trace.drop_picture(self._refusal)

    def _begin(self, capture: Capture, env: Any, trace: Trace, observation: Any) -> None:
        trace.capture = capture.name
        trace.setup = self._start
        first = capture.keep(env, None, observation) if capture.begin(env, trace) else None
        if first:
            state, _size = first
            trace.states.append(state)
        self.is_keeping = first is not None
        self._half = min(MAX_BYTES, PROCESS_BYTES // max(1, len(_all()))) // 2
        self._room = MAX_BYTES if capture.replays else self._half
        self._older = 0

    def _make_room(self, trace: Trace) -> None:
        """A replay needs its first steps. The others forget their older half."""
        assert self.capture
        if self.capture.replays:
            self.is_keeping = False
            return
        trace.forget_before(self._older)
        self._older = len(trace.rewards)
        self._room = self._half

    def _give_up(self) -> None:
        """Call it while handling an error. It says the cause and the cure."""
        error = sys.exc_info()[1]
        self.is_keeping = False
        if not is_ours(error):
            raise
        self.capture = None
        self.needs_actions = False
        self.is_planned_on = isinstance(error, Planned)
        self._named = settings.value("record_envs")
        self._refusal = str(error)
        if isinstance(error, choice.NotNamed):
            settings.hint(self._refusal, topic=type(error).__name__)  # a suite may have hundreds
        elif isinstance(error, NoCapture):
            warn(self._refusal)
        else:
            cause = f"{type(error).__name__}: {error}"
            self._refusal = f"Could not record the episodes of {self._name} ({cause}). "
            self._refusal += USE_A_RECORDER
            warn(self._refusal)
        explain(self._refusal)


def _show_the_end(capture: Capture, env: Any, trace: Trace) -> None:
    if any(trace.states) and trace.first_step + len(trace.states) > trace.steps:
        return
    state = capture.last_state(env)
    if state:
        trace.states = [state]
        trace.rewards = []
        # The step that failed is not among the episode's steps, but the env has taken it.
        trace.first_step = trace.steps + (trace.ending == "failure")
        trace.earlier_return = trace.episode_return or 0
        trace.no_picture = ""
