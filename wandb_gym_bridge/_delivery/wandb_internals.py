"""Every use of a private name of wandb, so that a wandb release costs one edit."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys
import threading
from types import ModuleType
from typing import Any, Protocol

from .. import _patching
from .._guard import guarded
from .._patching import Function

_INIT_MODULE = "wandb.sdk.wandb_init"
_ENDING = "deliver the run's last videos"
# `wandb.watch` leaves rows of these open, but the script did not ask for them.
WATCH_PREFIXES = ("gradients/", "parameters/")


class Listener(Protocol):
    """What happens in wandb."""

    def monitor(self) -> None: ...
    def run_started(self, run: Any, flagged: bool) -> None: ...
    def run_ending(self, run: Any) -> None: ...
    def end_all(self) -> None: ...
    def log_interceptor(self, run: Any) -> Function | None: ...


class _ThisThread(threading.local):
    flagged = False  # the `wandb.init` under way has `monitor_gym=True`
    writing = False  # the `_log` under way is ours


_thread = _ThisThread()


def hook(wandb: ModuleType, listener: Listener) -> None:
    init_class = importlib.import_module(_INIT_MODULE)._WandbInit
    run_class = importlib.import_module("wandb.sdk.wandb_run").Run

    def monitor() -> None:
        # Inside init the live run, if any, is the previous one.
        if sys._getframe(1).f_globals.get("__name__") == _INIT_MODULE:
            _thread.flagged = True
        else:
            listener.monitor()

    def init_begins(*_args: Any, **_kwargs: Any) -> None:
        _thread.flagged = False  # an init that failed may have left it set
        if remove_stock_patch():
            listener.monitor()

    def wrap_init(original: Function) -> Function:
        def init(*args: Any, **kwargs: Any) -> Any:
            run = original(*args, **kwargs)
            if _patching.active:
                with guarded("follow the new run"):
                    listener.run_started(run, _thread.flagged)
            return run

        return init

    def wrap_log(original: Function) -> Function:
        def log(run: Any, *args: Any, **kwargs: Any) -> Any:
            intercept = None if _thread.writing else listener.log_interceptor(run)
            if intercept is None:
                return original(run, *args, **kwargs)
            return intercept(original, *args, **kwargs)

        return log

    # `wandb.gym` is a lazy loader with its own copy of the name.
    for owner in (wandb.gym, importlib.import_module("wandb.integration.gym")):
        owner.monitor  # noqa: B018 - loads it
        _patching.replace(owner, "monitor", monitor)
    _patching.wrap(run_class, "_log", wrap_log)
    _patching.wrap(
        run_class,
        "_finish",
        _patching.before(lambda run, *_, **__: listener.run_ending(run), _ENDING),
    )
    _patching.wrap(
        wandb, "teardown", _patching.before(lambda *_, **__: listener.end_all(), _ENDING)
    )
    _patching.wrap(init_class, "__init__", _patching.after(init_begins, "follow wandb.init"))
    _patching.wrap(init_class, "init", wrap_init)
    if hasattr(init_class, "make_disabled_run"):  # before it existed, `init` made those too
        _patching.wrap(init_class, "make_disabled_run", wrap_init)


def remove_stock_patch() -> bool:
    """Undo wandb's own gym patch, for good. Returns whether it had run."""
    patched = _patched("gym")
    had_run = bool(patched)
    while patched:
        recorder = pkgutil.resolve_name(patched.pop()[0])
        recorder.close = recorder.orig_close
    return had_run


def was_started_here(run: Any) -> bool:
    """False for no run, and for one that a child process got from its parent."""
    return run is not None and run._init_pid == os.getpid()


def is_live_here(run: Any) -> bool:
    return was_started_here(run) and not run.disabled


def write_row(run: Any, data: dict[str, Any], **when: Any) -> None:
    """Log without being taken for the script."""
    _thread.writing = True
    try:
        run._log(data, **when)
    finally:
        _thread.writing = False


def log_arguments(data: Any, step: Any = None, commit: Any = None) -> tuple[Any, Any, Any]:
    """The signature of `Run._log`."""
    return data, step, commit


def tensorboard_is_patched() -> bool:
    return bool(_patched("tensorboard"))


def ignores_steps(run: Any) -> bool:
    return tensorboard_is_patched() or bool(run._settings._shared)


def is_synced(summary_writer: Any) -> bool:
    """Whether wandb reads what this TensorBoard writer writes."""
    event_writer = getattr(summary_writer.file_writer, "event_writer", None)
    return type(event_writer).__module__.startswith("wandb.")


def _patched(integration: str) -> list[list[str]]:
    return sys.modules["wandb"].patched[integration]  # type: ignore[no-any-return]
