"""Keeps what an env's `render` reads, at each step. Only `render` runs again, on a copy.

This file decides which episodes there is time for. `state/` finds and copies the state.
"""

import gc
import time
import weakref
from collections import Counter
from typing import Any

from ..._core import process_state, settings
from ..._core.budgets import TimeShare
from ..apis.generic import Api
from ..traces.observations import checksum
from ..traces.trace import USE_A_RECORDER, Trace
from .base import Capture, NoCapture, Planned, explain
from .state.copier import Copier, State, Unpicklable, Untrue, label
from .state.large import Large, TooCostly
from .state.planning import Lookaheads
from .state.survey import survey_of

SHARE = 0.015  # of the wall time
BURST_SECONDS = 0.1
MAX_SECONDS = 1.0  # beyond the share, for one episode. Then the rest of it is given up
_INSTALMENT_SECONDS = 0.001
_NO_TIME = "Copying this env's state at each step takes time, so only some episodes are captured."


class _Budget(TimeShare):
    """For all the envs of a process. An episode is paid for as it begins, so that it can end."""

    def __init__(self) -> None:
        super().__init__(SHARE, BURST_SECONDS)
        self.usual = BURST_SECONDS / 8  # for one episode
        self.begun: set[tuple[str, bool]] = set()  # the names and phases that have had their first
        self.overruns: Counter[str] = Counter()  # by name, the copies that passed their deadline


_budget = process_state.part(_Budget, per_run=True)


class _Episode:
    """One that is being captured."""

    def __init__(self, env: Any, trace: Trace) -> None:
        self.trace = trace
        self.name = trace.name
        self.series = trace.name, trace.is_evaluation
        self.copier = Copier(survey_of(type(env)), env)
        self.lookaheads = Lookaheads()
        self.states = 0
        self.copy_seconds = 0.0
        self.seconds = 0.0  # in all
        self.paid_seconds = 0.0


class Snapshots(Capture):
    name = "snapshots"

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.why_not = ""  # the episode under way has no snapshots, if it has none
        self._episode: _Episode | None = None
        self._env: weakref.ref[Any] | None = None
        self._slow: list[Large] = []  # which the next episode need not read again

    def begin(self, env: Any, trace: Trace) -> bool:
        budget = _budget()
        series = trace.name, trace.is_evaluation
        self.release()
        if series in budget.begun and not budget.is_due():
            self.why_not = _NO_TIME
            trace.no_picture = _NO_TIME
            return False
        budget.begun.add(series)
        self._start(env, trace)
        return True

    def before_step(self, trace: Trace) -> None:
        episode = self._episode
        env = self._env() if self._env else None
        if episode is None or self.why_not or env is None:
            return
        began = time.thread_time()
        try:
            state = episode.copier.peek(env)
        except Untrue as untrue:
            self._leave_out(episode, untrue)
            return
        if state and episode.lookaheads.is_put_back(state.parts()):
            raise Planned(
                f"An env of {episode.name} has no videos, as it is put back to earlier states in "
                "mid-episode, as by a planner. Plan on a copy.deepcopy of it."
            )
        self._pay(episode, time.thread_time() - began)

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        episode = self._episode
        if episode is None or self.why_not:
            return None
        began = time.thread_time()
        try:
            state, size = self._snapshot(env, episode)
        except Untrue as untrue:
            self._leave_out(episode, untrue)
            return None
        except TooCostly:
            self._overrun(env, episode)
            return None
        finally:
            seconds = time.thread_time() - began - episode.copier.large.take_free_seconds()
            episode.copy_seconds += seconds
            self._pay(episode, seconds)
        if episode.states and min(episode.copy_seconds, _budget().debt()) > MAX_SECONDS:
            self._hint_at_cost(env, episode)
            return None
        episode.states += 1
        episode.lookaheads.note(state.parts(), checksum(observation, sampled=True))
        return tuple(state), size

    def last_state(self, env: Any, trace: Trace) -> Any:
        """On its own, as the episode's other states are dropped."""
        self.release()
        self._start(env, trace)
        kept = self.keep(env, None, None)
        return kept[0] if kept else None

    def seal(self, trace: Trace) -> bool:
        episode = self._episode
        if episode is not None and not self.why_not:
            began = time.thread_time()
            try:
                episode.copier.store(trace)
            except Untrue as untrue:
                self._leave_out(episode, untrue)
            self._pay(episode, time.thread_time() - began)
        trace.no_picture = self.why_not
        return not self.why_not

    def release(self) -> None:
        episode = self._episode
        self._episode = None
        if episode is not None:
            budget = _budget()
            budget.spend(episode.seconds - episode.paid_seconds)
            budget.usual = episode.seconds or budget.usual
            self._slow = episode.copier.large.close()

    def _start(self, env: Any, trace: Trace) -> None:
        budget = _budget()
        self.why_not = ""
        self._env = weakref.ref(env)
        self._episode = _Episode(env, trace)
        self._episode.paid_seconds = budget.usual
        budget.spend(budget.usual)
        trace.steps_per_second = self.api.steps_per_second(env)

    def _snapshot(self, env: Any, episode: _Episode) -> tuple[State, int]:
        try:
            return _copy(episode.copier, env)
        except Unpicklable as found:
            part = f"its attribute `{found.key}` does not pickle ({found.error})"
            if not isinstance(found.key, str):
                cause = f"`{label(found.key)}`: {found.error}"
                part = f"a global that its code uses does not pickle ({cause})"
            raise NoCapture(
                f"{episode.name} has no videos, as {part}. If only render() needs it, make it "
                "there. Else wrap the env in a recorder such as RecordVideo."
            ) from found.error

    def _pay(self, episode: _Episode, seconds: float) -> None:
        episode.seconds += seconds
        if episode.seconds > episode.paid_seconds:
            _budget().spend(episode.seconds + _INSTALMENT_SECONDS - episode.paid_seconds)
            episode.paid_seconds = episode.seconds + _INSTALMENT_SECONDS

    def _leave_out(self, episode: _Episode, untrue: Untrue) -> None:
        self.why_not = str(untrue)
        episode.trace.no_picture = self.why_not
        said = f"An episode of {episode.name} has no snapshots. {untrue}"
        explain(said)
        if untrue.will_recur:
            settings.hint(f"{said} {USE_A_RECORDER}", topic=f"{episode.name} is too large")
        elif not episode.copier.large.is_read and episode.copier.large.known.may_read_freely:
            _budget().begun.discard(episode.series)  # so the next episode reads on

    def _overrun(self, env: Any, episode: _Episode) -> None:
        """One copy took too long. The first time, that may have been the machine."""
        overruns = _budget().overruns
        overruns[episode.name] += 1
        if episode.states:
            self._hint_at_cost(env, episode)
            return
        part = label(episode.copier.largest_key(env))
        why = f"What its render() reads is too large to copy within a step, most of all `{part}`."
        self._leave_out(episode, Untrue(why, will_recur=overruns[episode.name] > 1))
        if overruns[episode.name] == 1:
            _budget().begun.discard(episode.series)

    def _hint_at_cost(self, env: Any, episode: _Episode) -> None:
        settings.hint(
            f"The videos of {episode.name} may show only the start of an episode, as copying its "
            "state at each step takes too long. Its largest part is "
            f"`{label(episode.copier.largest_key(env))}`. Have render() read less of what changes.",
            topic=f"{episode.name} is slow to copy",
        )


def _copy(copier: Copier, env: Any) -> tuple[State, int]:
    """A full garbage collection can outlast the deadline, and says nothing of the state's size."""
    collections = _full_collections()
    try:
        return copier.copy(env)
    except TooCostly:
        if _full_collections() == collections:
            raise
    return copier.copy(env)


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])
