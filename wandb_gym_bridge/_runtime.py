"""The wiring: the only module that knows both where clips come from and where they go."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _guard, _outlet, _patching, _settings
from . import _training_step as training_step
from ._clip import Origin
from ._delivery import wandb_internals
from ._delivery.router import Router, follow_collector
from ._delivery.session import Session
from ._guard import guarded
from ._outlet import Outlet
from ._patching import Function
from ._processes import inbox, vector_envs
from ._processes.child import ParentOutlet
from ._processes.messages import Uplink
from ._sources.folders import Watcher
from ._sources.recorders import table, takes


class Bridge:
    def __init__(self) -> None:
        self.router = Router()
        self.watcher = Watcher()
        self.parent: ParentOutlet | None = None
        self._monitor_next_run = False
        self._vector_hooks = vector_envs.Hooks(join_parent, self.end_runs_at_exit)

    def install(self) -> None:
        if _patching.active:
            return
        with guarded("install"):
            _settings.current()  # a bad variable warns now
            follow_collector(True)
            _patching.activate()
            # First, so that wandb's own patch is off a recorder before ours goes on.
            _patching.when_imported("wandb", self._hook_wandb)
            table.hook()
            training_step.hook()
            self._vector_hooks.install()

    def uninstall(self) -> None:
        if not _patching.active:
            return
        self.end_all()
        takes.finish_where(lambda take: take.stream is not None)  # or its stop would raise
        takes.forget_all()
        self.watcher = Watcher()
        atexit.unregister(self._at_exit)
        follow_collector(False)
        self._monitor_next_run = False
        _patching.deactivate()

    def outlet(self) -> Outlet:
        """A worker's clips go to its parent, unless it monitors a run of its own."""
        if self.parent and not self.router.monitoring:
            return self.parent
        return self.router

    def monitor(self) -> None:
        with guarded("monitor the run"):
            run = getattr(sys.modules.get("wandb"), "run", None)
            session = self.router.session_of(run) or next(reversed(self.router.sessions), None)
            if session:
                self._monitor(session)
            elif not wandb_internals.was_started_here(run):
                self._monitor_next_run = True

    def run_started(self, run: Any, flagged: bool) -> None:
        flagged = flagged or self._monitor_next_run or _settings.current().monitor_all
        self._monitor_next_run = False
        if not wandb_internals.is_live_here(run):
            return
        session = self.router.session_of(run)  # init can return the live run again
        if session is None:
            self._gather()  # what was finished before this run is not its own
            session = self.router.start(run)
            self.end_runs_at_exit()
        if flagged:
            self._monitor(session)

    def run_ending(self, run: Any) -> None:
        session = self.router.session_of(run)
        if session is None:
            return

        def is_its(origin: Origin) -> bool:
            return self.router.session_for(origin) is session

        with guarded("finish the run's last videos"):
            takes.finish_where(lambda take: is_its(take.origin))
            inbox.collect([each for each in inbox.inboxes if is_its(each.origin)])
            self._gather()
            if is_its(self.watcher.origin):
                self.watcher.scan(last=True)
        self.router.end(session)
        if not self.router.monitoring:
            self.watcher.stop()
        self.update_workers()

    def end_all(self) -> None:
        for session in self.router.sessions:
            with guarded("deliver the run's last videos"):
                self.run_ending(session.run)

    def log_interceptor(self, run: Any) -> Function | None:
        session = self.router.session_of(run)
        return session.log if session else None

    def update_workers(self) -> None:
        for each in list(inbox.inboxes):
            each.update_workers()

    def end_runs_at_exit(self) -> None:
        # These refuse to load at exit, where a first video makes wandb or moviepy import them.
        for module in ("concurrent.futures.thread", "concurrent.futures.process"):
            importlib.import_module(module)
        # Last in, first out: we must precede wandb's handler, which stops its service,
        # and multiprocessing's, which kills the workers.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)

    def leave_to_parent_process(self) -> None:
        """After a fork: the runs, recordings and workers are the parent's, not ours."""
        self.router = Router(forked=True)
        self.watcher = Watcher()
        self.parent = None
        self._monitor_next_run = False
        takes.forget_all()
        inbox.inboxes.clear()
        vector_envs.forget_all()
        training_step.forget()
        _guard.forward_warnings(None)

    def _monitor(self, session: Session) -> None:
        session.monitored = True
        self.watcher.start()
        self.update_workers()

    def _gather(self) -> None:
        for each in list(inbox.inboxes):
            each.drain()
        vector_envs.retire_dropped()

    def _at_exit(self) -> None:
        self.end_all()
        # CPython forgets an unhandled Ctrl-C once source text is run, as by an import just
        # now, and would exit with 1 instead of by SIGINT. Raising it that way reminds it.
        if getattr(sys, "last_type", None) is KeyboardInterrupt and not hasattr(sys, "ps1"):
            with contextlib.suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def _hook_wandb(self, wandb: ModuleType) -> None:
        cure = f"wandb {wandb.__version__} is unsupported; install a version that the README lists."
        with guarded("hook", "wandb", cure):
            stock_was_monitoring = wandb_internals.remove_stock_patch()
            wandb_internals.hook(wandb, self)
            if wandb_internals.is_live_here(wandb.run):
                self.router.start(wandb.run).predates_import = True
                self.end_runs_at_exit()
            if stock_was_monitoring:
                self.monitor()
                if wandb.run is not None:
                    _settings.hint(
                        "Imported after wandb.init, so any earlier videos are not uploaded. "
                        "Later ones are, as if you had called wandb_gym_bridge.monitor()."
                    )


def join_parent(uplink: Uplink, worker: int | None) -> Callable[[], None]:
    """Make this process a worker. Returns what to call when it exits."""
    parent = bridge.parent = ParentOutlet(
        uplink, worker, lambda time: takes.finish_where(lambda take: take.began < time)
    )
    _guard.forward_warnings(parent.warn)

    def leave() -> None:
        takes.finish_where(lambda take: parent.wants(take.origin))
        for take in takes.open_takes():
            take.drop_stream()

    return leave


bridge = Bridge()
_outlet.current = bridge.outlet
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=bridge.leave_to_parent_process)
