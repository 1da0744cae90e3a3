"""The wiring: install, fork, and a run's start and end."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import _launched, _record_switch
from ._core import following, job_end, patching, process_state, settings, task_names, training_step
from ._core.clip import clock
from ._core.guard import guarded, warn
from ._sources.recorders import recordings, table
from ._sources.watch import watcher
from ._transport import launchers, routing, starting, status, tune, vector_envs
from ._transport.notices import notices
from ._transport.status import PendingClip
from ._wandb import hooks

if TYPE_CHECKING:
    from ._delivery.session import Session


class Runs:
    def __init__(self) -> None:
        self.live: tuple[Session, ...] = ()  # replaced, never mutated: threads read it unlocked
        self.unsent: list[Session] = []  # ended, but wandb may not have sent everything yet
        self.monitor_next = False


runs = process_state.part(Runs)
# These outlast a fork and `uninstall`.
_USERS_CHOICES = (settings.configured, following.named_classes)


def install() -> None:
    if patching.active:
        return
    with guarded("install"):
        settings.current()  # a bad variable warns now
        for suggestion in settings.unknown_variables():
            warn(suggestion)
        patching.activate()
        # Python empties our modules after this, and an env's `__del__` may run later still.
        atexit.register(patching.deactivate)
        atexit.register(release)  # for a process that uses another's wandb service
        # First, so that wandb's own patch is off a recorder before ours goes on.
        patching.when_imported("wandb", _hook_wandb)
        job_end.hook()
        table.hook()
        task_names.hook()
        training_step.hook()
        starting.hook()
        tune.hook()
        vector_envs.hook(lambda pids: collect(lambda report: report["pid"] in pids))
        # The script may set the variable of `record` at any time. `make` calls this first.
        making = patching.before(_apply_record_setting, "switch record on")
        patching.wrap_when_imported("gymnasium.envs.registration", "_find_spec", making)
        _apply_record_setting()
        launchers.follow_ranks()


def uninstall() -> None:
    if not patching.active:
        return
    end_all()
    release()
    recordings.finish_streams()  # or their stops would raise
    process_state.renew(*_USERS_CHOICES)
    for handler in (end_all, release, patching.deactivate):
        atexit.unregister(handler)
    patching.deactivate()


def configure(changes: Mapping[str, Any]) -> None:
    for session in runs().live:  # a clip that is finished goes by the settings of its time
        session.wait_for_clips()
    settings.update(changes)
    notices().post()


def monitor() -> None:
    with guarded("monitor the run"):
        run = getattr(sys.modules.get("wandb"), "run", None)
        if session := session_of(run) or next(reversed(runs().live), None):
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
    _apply_record_setting()
    if hooks.remove_stock_patch():  # while wandb knows of a patch, it ignores `monitor_gym`
        monitor()


def run_started(run: Any, flagged: bool) -> None:
    chosen = settings.current()
    flagged = flagged or runs().monitor_next or chosen.monitor_all or chosen.record
    runs().monitor_next = False
    _launched.note_run()
    if hooks.is_live_here(run):
        session = session_of(run) or _start(run)  # init can return the live run again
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
            status.finish_pending(lambda key, each: is_its(key, each) and not each.last)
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


def _start(run: Any, predates_import: bool = False) -> Session:
    # Only a process with a run pays for this, and here, as our threads must import nothing.
    from ._delivery.session import Session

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
    _record_switch.select_episodes()


def _apply_record_setting(*_args: Any, **_kwargs: Any) -> None:
    if _record_switch.update():
        for session in runs().live:
            _monitor(session)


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
    way = routing.parent()
    if not (routing.target_for() or (way and way.rank)):  # else another run gets the videos
        settings.hint(
            'The run is disabled, so --record makes no videos. wandb.init(mode="offline") '
            "makes them with no account."
        )


def _hook_wandb(wandb: ModuleType) -> None:
    cure = f"wandb {wandb.__version__} is unsupported; install a version that the README lists."
    with guarded("hook", "wandb", cure):
        stock_was_monitoring = hooks.remove_stock_patch()
        listener: Any = sys.modules[__name__]
        hooks.hook(wandb, listener)
        if hooks.is_live_here(wandb.run):
            _start(wandb.run, predates_import=True)
        if stock_was_monitoring:
            monitor()
            if wandb.run is not None:
                settings.hint(
                    "Imported after wandb.init, so any earlier videos are not uploaded. "
                    "Later ones are, as if you had called wandb_gym_bridge.monitor()."
                )


def _after_fork() -> None:
    """The runs, recordings and workers are the parent's, not ours."""
    # Kept, because a lock that is finalized here would be released for the parent too.
    _inherited.append(process_state.renew(*_USERS_CHOICES))
    starting.after_fork()


_inherited: list[object] = []
settings.listeners.append(_apply_record_setting)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=starting.before_fork, after_in_child=_after_fork)
