"""The wiring: install, fork, and a run's start and end."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from . import _ending, _exit, _patching, _publish, _settings, _state, _training_step
from ._clip import clock
from ._delivery import stock_patch, wandb_internals
from ._delivery.session import Session
from ._guard import Warnings, guarded, warn
from ._processes import children, tune, vector_envs
from ._processes.board import Board
from ._publish import Fact, Recording
from ._sources.folders import Watcher
from ._sources.recorders import table, takes
from ._sources.replay import crew
from ._sources.replay import hooks as replay_hooks


class Runs:
    def __init__(self) -> None:
        self.live: tuple[Session, ...] = ()  # replaced, never mutated: threads read it unlocked
        self.unsent: list[Session] = []  # ended, but wandb may not have sent everything yet
        self.monitor_next = False


def runs() -> Runs:
    return _state.of(Runs)


def install() -> None:
    if _patching.active:
        return
    with guarded("install"):
        _settings.current()  # a bad variable warns now
        for suggestion in _settings.unknown_variables():
            warn(suggestion)
        _patching.activate()
        atexit.register(all_ended)  # early, so that it runs after wandb's own handler
        # First, so that wandb's own patch is off a recorder before ours goes on.
        _patching.when_imported("wandb", _hook_wandb)
        table.hook()
        replay_hooks.hook()
        _training_step.hook()
        children.hook()
        tune.hook()
        _vector_hooks.install()
        children.follow_ranks()


def uninstall() -> None:
    if not _patching.active:
        return
    end_all()
    all_ended()
    takes.finish_streams()  # or their stops would raise
    _state.renew(_state.of(_settings.Configured))
    for handler in (end_all, all_ended):
        atexit.unregister(handler)
    _patching.deactivate()


def launched(folders: list[str]) -> None:
    """At the start of each Python under `wandb-gym-bridge run`."""
    with guarded("follow the launcher"):
        children.follow_launcher()
        for folder in folders:
            _state.of(Watcher).add(folder)


def configure(changes: Mapping[str, Any]) -> None:
    for session in runs().live:  # a clip that is finished goes by the settings of its time
        session.courier.ask(session.receive)
    _settings.update(changes)
    _state.of(Board).post()
    if changes.get("record"):
        for session in runs().live:
            _monitor(session)


def monitor() -> None:
    with guarded("monitor the run"):
        run = getattr(sys.modules.get("wandb"), "run", None)
        if session := session_of(run) or next(reversed(runs().live), None):
            _monitor(session)
        elif not wandb_internals.was_started_here(run):
            runs().monitor_next = True


def session_where(matches: Callable[[Any], bool]) -> Session | None:
    return next((session for session in runs().live if matches(session.run)), None)


def session_of(run: Any) -> Session | None:
    return session_where(lambda each: each is run)


def run_starting() -> None:
    if stock_patch.remove():  # while wandb knows of a patch, it ignores `monitor_gym`
        monitor()


def run_started(run: Any, flagged: bool) -> None:
    settings = _settings.current()
    flagged = flagged or runs().monitor_next or settings.monitor_all or settings.record
    runs().monitor_next = False
    if wandb_internals.is_live_here(run):
        session = session_of(run) or _start(run)  # init can return the live run again
        if flagged:
            _monitor(session)


def run_ending(run: Any, exit_code: int | None = None) -> None:
    """Each step may be repeated, as a signal's handler may call this while it is under way."""
    session = session_of(run)
    if session is None:
        return

    def is_its(_clip_id: str, recording: Recording) -> bool:
        return _publish.target_for(recording.origin) is session.target

    try:
        with guarded("finish the run's last videos"):
            _publish.finish_recordings(lambda key, each: is_its(key, each) and not each.last)
            _ending.collect(session)
            _publish.finish_recordings(is_its)
    finally:
        session.close(exit_code)
        _forget(session)


def run_ended(run: Any) -> None:
    _release([session for session in runs().unsent if session.run is run])


def end_all(exit_code: int | None = None) -> None:
    for session in runs().live:
        with guarded("deliver the run's last videos"):
            run_ending(session.run, exit_code)


def all_ended() -> None:
    _release(list(runs().unsent))


def end_runs_at_exit() -> None:
    _exit.call_first(end_all)


def collect(is_due: Callable[[dict[str, Any]], bool]) -> None:
    """From workers that are about to be killed."""
    for session in runs().live:
        _ending.collect(session, is_due)


def _start(run: Any) -> Session:
    session = Session(run, each_round=_state.of(Board).tend)
    _set_live((*runs().live, session))
    end_runs_at_exit()
    return session


def _monitor(session: Session) -> None:
    session.target.monitored = True
    session.courier.wake()
    _state.of(Board).post()
    _state.of(Watcher).start()
    crew.start()


def _forget(session: Session) -> None:
    desk = _publish.desk()
    runs().unsent.append(session)
    desk.last_run_ended = clock()
    _set_live(tuple(each for each in runs().live if each is not session))
    desk.counts.pop(session.target.outbox.folder, None)
    _state.of(Board).post()
    if any(target.monitored for target in desk.targets):
        _state.of(Watcher).start()
    if not runs().live:
        for fact in (Fact.CANNOT_RENDER, Fact.NO_IMAGE):
            desk.facts.pop(fact, None)
        _state.forget(_training_step.Progress)
        _state.of(Warnings).said.clear()


def _set_live(sessions: tuple[Session, ...]) -> None:
    runs().live = sessions
    _publish.desk().targets = tuple(session.target for session in sessions)


def _release(sessions: list[Session]) -> None:
    for session in sessions:
        with guarded("remove", session.target.outbox.folder):
            session.release()
    runs().unsent = [session for session in runs().unsent if session not in sessions]


def _hook_wandb(wandb: ModuleType) -> None:
    cure = f"wandb {wandb.__version__} is unsupported; install a version that the README lists."
    with guarded("hook", "wandb", cure):
        stock_was_monitoring = stock_patch.remove()
        listener: Any = sys.modules[__name__]
        wandb_internals.hook(wandb, listener)
        if wandb_internals.is_live_here(wandb.run):
            _start(wandb.run).target.predates_import = True
        if stock_was_monitoring:
            monitor()
            if wandb.run is not None:
                _settings.hint(
                    "Imported after wandb.init, so any earlier videos are not uploaded. "
                    "Later ones are, as if you had called wandb_gym_bridge.monitor()."
                )


def _after_fork() -> None:
    """The runs, recordings and workers are the parent's, not ours."""
    # Kept, because a lock that is finalized here would be released for the parent too.
    _inherited.append(_state.renew(_state.of(_settings.Configured)))
    children.after_fork()


_inherited: list[object] = []
_vector_hooks = vector_envs.Hooks(lambda pids: collect(lambda report: report["pid"] in pids))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=children.before_fork, after_in_child=_after_fork)
