"""A run's start and end. This module is the `Listener` of wandb's hooks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._core import job_end, process_state, settings
from .._core.clip import clock
from .._core.guard import guarded
from .._sources.watch import watcher
from .._transport import routing, status
from .._transport.notices import notices
from .._transport.status import PendingClip
from .._wandb import hooks, stock_patch
from . import launched, record_switch

if TYPE_CHECKING:
    from .._delivery.session import Session


class Runs:
    def __init__(self) -> None:
        self.live: tuple[Session, ...] = ()  # replaced, never mutated: threads read it unlocked
        self.unsent: list[Session] = []  # ended, but wandb may not have sent everything yet
        self.monitor_next = False


runs = process_state.part(Runs)


def configure(changes: Mapping[str, Any]) -> None:
    for session in runs().live:  # a clip that is finished goes by the settings of its time
        session.wait_for_clips()
    settings.update(changes)
    notices().post()


def apply_record_setting() -> None:
    """If `record` has come on since the last call, it monitors the live runs too."""
    if record_switch.update():
        for session in runs().live:
            _monitor(session)


def monitor() -> None:
    with guarded("monitor the run"):
        run = getattr(sys.modules.get("wandb"), "run", None)
        session = session_of(run) or next(reversed(runs().live), None)
        if session:
            _monitor(session)
        elif not hooks.was_started_here(run):
            runs().monitor_next = True


def session_with_summary(summary: Any) -> Session | None:
    return next((session for session in runs().live if session.run.summary is summary), None)


def session_of(run: Any) -> Session | None:
    for session in runs().live:  # a plain loop, as every `log` call comes here
        if session.run is run:
            return session
    return None


def run_starting() -> None:
    launched.note_run()
    apply_record_setting()
    if stock_patch.remove():  # while wandb knows of a patch, it ignores `monitor_gym`
        monitor()


def run_started(run: Any, flagged: bool) -> None:
    chosen = settings.current()
    flagged = flagged or runs().monitor_next or chosen.monitor_all or chosen.record
    runs().monitor_next = False
    if hooks.is_live_here(run):
        session = session_of(run) or start_session(run)  # init can return the live run again
        if flagged:
            _monitor(session)
    elif chosen.record and run.disabled:
        _explain_disabled()


def run_ending(run: Any, exit_code: int | None = None) -> None:
    """Each step may be repeated, as a signal's handler may call this while it is under way."""
    session = session_of(run)
    if session is None:
        return

    def is_its(_clip_id: str, recording: PendingClip) -> bool:
        return routing.target_for(recording.origin, asked=recording.last) is session.target

    try:
        with guarded("finish the run's last videos"), job_end.finishing_with(exit_code):
            status.finish_pending(lambda clip_id, each: is_its(clip_id, each) and not each.last)
            session.collect()
            status.finish_pending(is_its)
    finally:
        session.close(has_failed=bool(exit_code))
        _forget(session)


def release(run: Any = None, *, is_sent: bool = True) -> None:
    """After wandb has ended `run`, or by default every run."""
    for session in [each for each in runs().unsent if run is None or each.run is run]:
        with guarded("remove", session.target.outbox.folder):
            session.release(is_sent and not hooks.may_have_timed_out(session.run))
        runs().unsent = [each for each in runs().unsent if each is not session]


def end_all(exit_code: int | None = None) -> None:
    for session in runs().live:
        with guarded("deliver the run's last videos"):
            run_ending(session.run, exit_code)


def collect(is_due: Callable[[status.WorkerReport], bool]) -> None:
    """From workers that are about to be killed."""
    for session in runs().live:
        session.collect(is_due)


def start_session(run: Any, predates_import: bool = False) -> Session:
    # Only a process with a run pays for this, and here, as our threads must import nothing.
    from .._delivery.session import Session

    session = Session(run, predates_import)
    _set_live((*runs().live, session))
    process_state.forget(job_end.last_exit)  # the script caught it, and went on
    job_end.call_first_at_exit(end_all)
    return session


def _monitor(session: Session) -> None:
    session.target.monitored = True
    session.target.wake()
    notices().post()
    watcher().start()
    record_switch.select_episodes()


def _forget(session: Session) -> None:
    runs().unsent.append(session)
    routing.routes().last_run_ended = clock()
    _set_live(tuple(each for each in runs().live if each is not session))
    status.counts().pop(session.target.outbox.folder, None)
    notices().post()
    if any(target.monitored for target in routing.routes().targets):
        watcher().start()
    if not runs().live:
        process_state.forget(*process_state.PER_RUN)


def _set_live(sessions: tuple[Session, ...]) -> None:
    runs().live = sessions
    routing.routes().targets = tuple(session.target for session in sessions)


def _explain_disabled() -> None:
    parent = routing.parent()
    has_other_run = routing.target_for() or (parent and parent.rank)
    if not has_other_run:
        settings.hint(
            'The run is disabled, so --record makes no videos. wandb.init(mode="offline") '
            "makes them with no account."
        )
