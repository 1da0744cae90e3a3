"""The patches through which we hear what happens in wandb."""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Protocol

from .._core import patching
from .._core.guard import guarded
from .._core.patching import Function
from .internals import Definition
from .stock_patch import GYM_MODULE

_INIT_MODULE = "wandb.sdk.wandb_init"
_ENDING = "deliver the run's last videos"
_FOLLOW = "follow the run"
_SERVICE_MODULES = ("wandb.sdk.lib.service_connection", "wandb.sdk.lib.service.service_connection")


class RunListener(Protocol):
    """What the script does with one run."""

    preempting: bool
    tensorboard: dict[str, str]  # each folder that the run syncs, and its `root_logdir`

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any: ...
    def summary_written(self, keys: Iterable[str]) -> None: ...
    def metric_defined(self, definition: Definition) -> None: ...


class Listener(Protocol):
    """What happens in wandb."""

    def monitor(self) -> None: ...
    def run_starting(self) -> None: ...
    def run_started(self, run: Any, flagged: bool) -> None: ...
    def run_ending(self, run: Any, exit_code: int | None = None) -> None: ...
    def end_all(self, exit_code: int | None = None) -> None: ...
    def release(self, run: Any = None, *, is_sent: bool = True) -> None: ...
    def session_of(self, run: Any) -> RunListener | None: ...
    def session_with_summary(self, summary: Any) -> RunListener | None: ...


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.flagged = False  # the `wandb.init` under way has `monitor_gym=True`
        self.is_delivering = False  # so what it logs is not the script's


_thread = _ThisThread()


def hook(wandb: ModuleType, listener: Listener) -> None:
    # First, so that nothing is patched in a wandb that lacks one of them.
    init_class = importlib.import_module(_INIT_MODULE)._WandbInit
    run_class = importlib.import_module("wandb.sdk.wandb_run").Run
    summary_class = importlib.import_module("wandb.sdk.wandb_summary").Summary
    _hook_monitor(wandb, listener)
    _hook_logging(run_class, summary_class, listener)
    _hook_finish(wandb, run_class, listener)
    _hook_init(init_class, listener)


def _hook_monitor(wandb: ModuleType, listener: Listener) -> None:
    def monitor() -> None:
        # Inside init the live run, if any, is the previous one.
        if sys._getframe(1).f_globals.get("__name__") == _INIT_MODULE:
            _thread.flagged = True
        else:
            listener.monitor()

    # `wandb.gym` is a lazy loader with its own copy of the name.
    with contextlib.suppress(AttributeError, ImportError):  # a later wandb may drop it
        wandb.gym.monitor  # noqa: B018 - loads it first, or it would copy ours as its original
        for owner in (importlib.import_module(GYM_MODULE), wandb.gym):
            patching.replace(owner, "monitor", monitor)


def _hook_init(init_class: type, listener: Listener) -> None:
    def init_begins(*_args: Any, **_kwargs: Any) -> None:
        _thread.flagged = False  # an init that failed may have left it set
        listener.run_starting()

    def init(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        run = original(*args, **kwargs)
        with guarded("follow the new run"):
            listener.run_started(run, _thread.flagged)
        return run

    patching.wrap(init_class, "__init__", patching.after(init_begins, "follow wandb.init"))
    patching.wrap(init_class, "init", patching.around(init))
    if hasattr(init_class, "make_disabled_run"):  # before it existed, `init` made those too
        patching.wrap(init_class, "make_disabled_run", patching.around(init))


def _hook_logging(run_class: type, summary_class: type, listener: Listener) -> None:
    def wrap_log(original: Function) -> Function:  # too hot for `patching.around`
        def log(run: Any, *args: Any, **kwargs: Any) -> Any:
            session = listener.session_of(run)
            if session and not _thread.is_delivering:
                return session.log(original, *args, **kwargs)
            return original(run, *args, **kwargs)

        return log

    def summary_written(summary: Any, record: Any) -> None:
        if _thread.is_delivering:
            return
        session = listener.session_with_summary(summary)
        if session:
            session.summary_written([item.key[0] for item in record.update])

    def metric_defined(run: Any, record: Any) -> None:
        session = listener.session_of(run)
        if session and not _thread.is_delivering:
            session.metric_defined(Definition.of(record))

    def preempting(run: Any) -> None:
        session = listener.session_of(run)
        if session:
            session.preempting = True

    def syncing(run: Any, logdir: str, save: bool = True, root_logdir: str = "") -> None:
        session = listener.session_of(run)
        if session:
            session.tensorboard[logdir] = root_logdir

    patching.wrap(run_class, "_log", wrap_log)
    patching.wrap(run_class, "_metric_callback", patching.before(metric_defined, _FOLLOW))
    patching.wrap(run_class, "mark_preempting", patching.before(preempting, _FOLLOW))
    patching.wrap(run_class, "_tensorboard_callback", patching.before(syncing, _FOLLOW))
    patching.wrap(summary_class, "_update", patching.before(summary_written, _FOLLOW))


def _hook_finish(wandb: ModuleType, run_class: type, listener: Listener) -> None:
    def ending(run: Any, exit_code: int | None = None, *_args: Any, **_kwargs: Any) -> None:
        listener.run_ending(run, exit_code)

    def finish(original: Function, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        with guarded(_ENDING):
            ending(run, *args, **kwargs)
        result = original(run, *args, **kwargs)
        with guarded(_ENDING):
            listener.release(run)
        return result

    def stop_service(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """At exit, or by `wandb.teardown`. It sends all that is left."""
        exit_code = 1
        try:
            exit_code = original(*args, **kwargs)
        finally:
            with guarded(_ENDING):
                listener.release(is_sent=not exit_code)
        return exit_code

    patching.wrap(run_class, "_finish", patching.around(finish))
    patching.wrap(wandb, "teardown", patching.before(listener.end_all, _ENDING))
    for name in _SERVICE_MODULES:
        patching.wrap_when_imported(
            name, "ServiceConnection.teardown", patching.around(stop_service)
        )


def become_delivery_thread() -> None:
    _thread.is_delivering = True


def was_started_here(run: Any) -> bool:
    """False for no run, and for one that a child process got from its parent."""
    return run is not None and run._init_pid == os.getpid()


def is_live_here(run: Any) -> bool:
    return was_started_here(run) and not run.disabled


def may_have_timed_out(run: Any) -> bool:
    """Under `finish_timeout`, only wandb's word after a `finish` shows that it sent everything."""
    is_sent = vars(run).get("_is_finished") and vars(run).get("_finish_timed_out") is False
    return bool(getattr(run.settings, "finish_timeout", 0)) and not is_sent
