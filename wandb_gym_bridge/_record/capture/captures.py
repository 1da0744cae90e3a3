"""Runs one env's captures. Whatever befalls them, its episodes keep their numbers."""

import sys
import weakref
from typing import Any

from ..._core import process_state, settings
from ..._core.guard import is_ours, warn
from ..apis.generic import Api
from ..traces.observations import checksum
from ..traces.trace import USE_A_RECORDER, Trace
from . import choice
from .base import STEP_BYTES, Capture, NoCapture, Planned, explain

MAX_BYTES = 16 << 20  # of one trace
PROCESS_BYTES = 128 << 20  # of all that are under way, if they can forget their older steps
_LEFT_OUT = "It ended before any of its states was kept."

_all = process_state.part(weakref.WeakSet["Captures"])


class Captures:
    """Its methods raise only what is not ours, such as `KeyboardInterrupt`."""

    def __init__(self, env: Any, api: Api, name: str, spec: Any) -> None:
        # Best first. They are chosen at the first step, as a reset may make the env's model.
        self.choices: list[Capture] | None = None
        self.needs_actions = False
        self.is_keeping = False  # whether the episode under way still has room
        self.is_planned_on = False  # then its steps and returns are not those of its episodes
        self._api = api
        self._name = name
        self._maker = api.maker(env, spec)
        self._refusal = ""  # why there are no choices
        self._named: str | None = None  # `record_envs`, at that refusal
        self._capture: Capture | None = None  # of the episode under way
        self._start: Any = None
        self._room = 0
        self._half = 0
        self._older = 0  # the steps to forget when the trace is next full
        _all().add(self)

    def choose(self, env: Any) -> None:
        """Raises `NoCapture`."""
        self.choices = choice.captures_for(env, self._api, self._name, self._maker)

    def before_reset(self, env: Any, args: Any, kwargs: Any, is_new_run: bool) -> None:
        try:
            was_refused = self.choices == []
            if was_refused and (is_new_run or self._named != settings.current().record_envs):
                self.choices = None
                self.is_planned_on = False
            may_replay = self.choices is None or any(each.replays for each in self.choices)
            self.needs_actions = may_replay and self._maker is not None
            self._start = None
            if self.needs_actions:
                self._start = self._api.before_reset(env, *args, **kwargs)
        except Exception:
            self._give_up()

    def begin(self, env: Any, trace: Trace, observation: Any) -> None:
        """Just before the first step, when every wrapper has made its changes to the env."""
        self._capture = None
        self.is_keeping = False
        if self.choices is None:
            try:
                self.choose(env)
            except Exception:
                self._give_up()
        while self.choices and self._capture is None:
            try:
                self._begin(self.choices[0], env, trace, observation)
            except Exception:
                self._drop_capture(trace)

    def before_step(self, trace: Trace) -> None:
        """Before each later step, while `is_keeping`."""
        assert self._capture
        try:
            self._capture.before_step(trace)
        except Exception:
            trace.drop_picture(self._give_up())

    def keep(self, env: Any, trace: Trace, action: Any, observation: Any, reward: float) -> None:
        """After each step, while `is_keeping`."""
        assert self._capture
        try:
            kept = self._capture.keep(env, action, observation)
        except Exception:
            self._drop_capture(trace)
            return
        if kept is None:
            self.is_keeping = False
            return
        state, size = kept
        trace.states.append(state)
        trace.rewards.append(reward)
        _note_observation(self._capture, trace, observation)
        self._room -= size + STEP_BYTES
        if self._room <= 0:
            self._make_room(trace)

    def end(self, env: Any, trace: Trace, *, must_show_the_end: bool) -> None:
        """Complete the picture while the env still stands as it ended, or say why there is none.

        `env` is None if it has been freed.
        """
        capture = self._capture
        self._capture = None
        self.is_keeping = False
        if capture is None:
            trace.drop_picture(trace.no_picture or self._refusal)
            return
        try:
            if must_show_the_end and env is not None:
                _show_the_end(capture, env, trace)
            if not (trace.states and capture.seal(trace)):
                trace.drop_picture(trace.no_picture or _LEFT_OUT)
            capture.release()
        except Exception:
            trace.drop_picture(self._give_up())

    def _begin(self, capture: Capture, env: Any, trace: Trace, observation: Any) -> None:
        trace.capture = capture.name
        trace.setup = self._start
        trace.no_picture = ""
        trace.is_in_doubt = False
        is_taken = capture.begin(env, trace)
        first = capture.keep(env, None, observation) if is_taken else None
        if first:
            state, _size = first
            trace.states.append(state)
            _note_observation(capture, trace, observation)
        self._capture = capture
        self.is_keeping = first is not None
        self._half = min(MAX_BYTES, PROCESS_BYTES // max(1, len(_all()))) // 2
        self._room = MAX_BYTES if capture.replays else self._half
        self._older = 0

    def _make_room(self, trace: Trace) -> None:
        """A replay needs its first steps. The others forget their older half."""
        assert self._capture
        if self._capture.replays:
            self.is_keeping = False
            return
        trace.first_step += self._older
        trace.earlier_return += sum(trace.rewards[: self._older])
        del trace.states[: self._older]
        del trace.rewards[: self._older]
        del trace.checksums[: self._older]
        self._older = len(trace.rewards)
        self._room = self._half

    def _drop_capture(self, trace: Trace) -> None:
        """Call it while handling an error. The next capture takes over, if there is one."""
        error = sys.exc_info()[1]
        if is_ours(error) and self.choices and len(self.choices) > 1:
            del self.choices[0]
            self._capture = None
            self.is_keeping = False
            trace.drop_picture(f"Its state could not be copied ({error}).")
        else:
            trace.drop_picture(self._give_up())

    def _give_up(self) -> str:
        """Call it while handling an error. Returns the cause and the cure, having said them."""
        error = sys.exc_info()[1]
        self._capture = None
        self.is_keeping = False
        if not is_ours(error):
            raise
        self.choices = []
        self.needs_actions = False
        self.is_planned_on = isinstance(error, Planned)
        self._named = settings.current().record_envs
        self._refusal = str(error)
        if not isinstance(error, NoCapture):
            cause = f"{type(error).__name__}: {error}"
            self._refusal = f"Could not record the episodes of {self._name} ({cause}). "
            self._refusal += USE_A_RECORDER
        explain(self._refusal)
        if isinstance(error, choice.NotNamed):
            settings.hint(self._refusal)
        else:
            warn(self._refusal)
        return self._refusal


def _note_observation(capture: Capture, trace: Trace, observation: Any) -> None:
    if capture.name == "snapshots" and not capture.replays:  # the others' states show what moves
        trace.checksums.append(checksum(observation, sampled=True))


def _show_the_end(capture: Capture, env: Any, trace: Trace) -> None:
    is_missing = trace.first_step + len(trace.states) <= trace.steps
    is_wanted = is_missing or trace.is_in_doubt  # a failure is too rare to leave to a replay
    state = capture.last_state(env, trace) if is_wanted else None
    if state:
        trace.states = [state]
        trace.rewards = []
        trace.checksums = []
        trace.first_step = trace.steps
        trace.earlier_return = trace.episode_return or 0
