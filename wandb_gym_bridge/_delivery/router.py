"""Knows this process's live runs, and gives each clip to the right one."""

from __future__ import annotations

import dataclasses
import gc
import os
import sys
import threading
from typing import Any

from .. import _guard, _settings
from .. import _training_step as training_step
from .._clip import Clip, Origin, tick
from .._outlet import Fact
from . import report
from .session import Session

_collecting_thread: int | None = None


def _follow_collector(phase: str, _info: dict[str, int]) -> None:
    global _collecting_thread
    _collecting_thread = threading.get_ident() if phase == "start" else None


def follow_collector(on: bool) -> None:
    """The collector can finalize a recorder anywhere, even while wandb holds its own locks."""
    if on:
        gc.callbacks.append(_follow_collector)
    else:
        gc.callbacks.remove(_follow_collector)


class Router:
    """The `Outlet` of a process that owns its runs."""

    def __init__(self, *, forked: bool = False) -> None:
        self.sessions: list[Session] = []  # replaced, never mutated: threads read it unlocked
        self._lock = threading.Lock()
        self._facts: dict[Fact, str] = {}
        self._last_end = 0
        self._forked = forked

    def start(self, run: Any) -> Session:
        session = Session(run, not_before=self._last_end)
        with self._lock:
            self.sessions = [*self.sessions, session]
        return session

    def end(self, session: Session) -> None:
        with self._lock:
            if session not in self.sessions:
                return
            self.sessions = [other for other in self.sessions if other is not session]
            self._last_end = tick()
        session.close()
        settings = _settings.current()
        if session.monitored and not (settings.quiet or settings.disabled):
            _guard.say(report.summarize(session.tally, self._facts))
        elif session.predates_import and not session.monitored:
            _explain_unmonitored(session)
        if not self.sessions:
            self._facts.pop(Fact.CANNOT_RENDER, None)
            training_step.forget()
            _guard.forget_warnings()

    @property
    def monitoring(self) -> bool:
        return any(session.monitored for session in self.sessions)

    def session_of(self, run: Any) -> Session | None:
        return next((session for session in self.sessions if session.run is run), None)

    def session_for(self, origin: Origin) -> Session | None:
        """The monitored run that was newest when the recorder was made, else the next."""
        monitored = [session for session in self.sessions if session.monitored]
        candidates = [s for s in monitored if s.origin.thread == origin.thread] or monitored
        earlier = [session for session in candidates if session.origin.time < origin.time]
        return earlier[-1] if earlier else next(iter(candidates), None)

    def now(self) -> int:
        return tick()

    def wants(self, origin: Origin) -> bool:
        return self.session_for(origin) is not None

    def note(self, fact: Fact, detail: str = "") -> None:
        self._facts[fact] = detail

    def opened(self, token: str, path: str) -> None:
        self.note(Fact.RECORDER_MADE)  # perhaps before our import

    def closed(self, token: str) -> None:
        pass

    def deliver(self, clip: Clip) -> None:
        if _settings.current().disabled:
            return
        session = self.session_for(clip.origin)
        if session is None:
            self._explain_undelivered(clip)
            return
        if clip.source == "recorder":  # any other comes late, when training has moved on
            clip = dataclasses.replace(clip, global_step=training_step.current())
        if _collecting_thread == threading.get_ident():
            session.postpone(clip)
        else:
            session.accept(clip)

    def lose(self, origin: Origin) -> None:
        if session := self.session_for(origin):
            session.tally.lost += 1

    def _explain_undelivered(self, clip: Clip) -> None:
        if self.sessions:
            _explain_unmonitored(self.sessions[-1])
        elif self._last_end:
            return  # between runs, where nothing is expected
        elif "RAY_RAYLET_PID" in os.environ:
            _settings.hint(
                f"{clip.path} was recorded in a Ray worker, which has no run to send it to. "
                "In the driver, call wandb_gym_bridge.ray.init() in place of ray.init().",
                topic="no run",
            )
        elif self._forked or _is_multiprocessing_child():
            _settings.hint(
                f"{clip.path} was recorded in a child process, which has no run to send it to. "
                "In the parent, call wandb_gym_bridge.watch(folder).",
                topic="no run",
            )


def _is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _explain_unmonitored(session: Session) -> None:
    if session.predates_import:
        _settings.hint(
            "This run's videos are not uploaded, because the bridge was imported after "
            "wandb.init. Import it first, or call wandb_gym_bridge.monitor()."
        )
    else:
        _settings.hint(
            "Videos were recorded during this run but not uploaded. To upload them, "
            "pass monitor_gym=True to wandb.init."
        )
