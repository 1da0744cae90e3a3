"""The patches through which we hear what happens in wandb."""

import contextlib
import importlib
import os
import pkgutil
import sys
import threading
from collections.abc import Iterable
from types import CellType, FunctionType, ModuleType
from typing import Any, Protocol

from .._core import patching
from .._core.guard import guarded
from .._core.patching import Function

_INIT_MODULE = "wandb.sdk.wandb_init"
_ENDING = "deliver the run's last videos"
_FOLLOW = "follow the run"
_SERVICE_MODULES = ("wandb.sdk.lib.service_connection", "wandb.sdk.lib.service.service_connection")
_GYM_MODULE = "wandb.integration.gym"


class RunListener(Protocol):
    """What the script does with one run."""

    preempting: bool
    tensorboard: dict[str, str]  # each folder that the run syncs, and its `root_logdir`

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any: ...
    def summary_written(self, keys: Iterable[str]) -> None: ...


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


class _Calling(threading.local):
    flagged = False  # the `wandb.init` under way has `monitor_gym=True`
    is_delivering = False  # so what it logs is not the script's


_thread = _Calling()


def hook(wandb: ModuleType, listener: Listener) -> None:
    init_class = importlib.import_module(_INIT_MODULE)._WandbInit
    run_class = importlib.import_module("wandb.sdk.wandb_run").Run
    summary_class = importlib.import_module("wandb.sdk.wandb_summary").Summary

    def monitor() -> None:
        # Inside init the live run, if any, is the previous one.
        if sys._getframe(1).f_globals.get("__name__") == _INIT_MODULE:
            _thread.flagged = True
        else:
            listener.monitor()

    def init_begins(*_args: Any, **_kwargs: Any) -> None:
        _thread.flagged = False  # an init that failed may have left it set
        listener.run_starting()

    def init(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        run = original(*args, **kwargs)
        with guarded("follow the new run"):
            listener.run_started(run, _thread.flagged)
        return run

    def wrap_log(original: Function) -> Function:  # too hot for `patching.around`
        def log(run: Any, *args: Any, **kwargs: Any) -> Any:
            if not _thread.is_delivering and (session := listener.session_of(run)):
                return session.log(original, *args, **kwargs)
            return original(run, *args, **kwargs)

        return log

    def summary_written(summary: Any, record: Any) -> None:
        if not _thread.is_delivering and (session := listener.session_with_summary(summary)):
            session.summary_written([item.key[0] for item in record.update])

    def preempting(run: Any) -> None:
        if session := listener.session_of(run):
            session.preempting = True

    def syncing(run: Any, logdir: str, save: bool = True, root_logdir: str = "") -> None:
        if session := listener.session_of(run):
            session.tensorboard[logdir] = root_logdir

    def wrap_finish(original: Function) -> Function:
        def ending(run: Any, exit_code: int | None = None, *_args: Any, **_kwargs: Any) -> None:
            listener.run_ending(run, exit_code)

        ended = patching.after(lambda run, *_, **__: listener.release(run), _ENDING)
        return ended(patching.before(ending, _ENDING)(original))

    def stop_service(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """At exit, or by `wandb.teardown`. It sends all that is left."""
        exit_code = 1
        try:
            return (exit_code := original(*args, **kwargs))
        finally:
            with guarded(_ENDING):
                listener.release(is_sent=not exit_code)

    # `wandb.gym` is a lazy loader with its own copy of the name.
    with contextlib.suppress(AttributeError, ImportError):  # a later wandb may drop it
        for owner in (importlib.import_module(_GYM_MODULE), wandb.gym):
            owner.monitor  # noqa: B018 - loads it
            patching.replace(owner, "monitor", monitor)
    patching.wrap(run_class, "_log", wrap_log)
    patching.wrap(run_class, "mark_preempting", patching.before(preempting, _FOLLOW))
    patching.wrap(run_class, "_tensorboard_callback", patching.before(syncing, _FOLLOW))
    patching.wrap(summary_class, "_update", patching.before(summary_written, _FOLLOW))
    patching.wrap(run_class, "_finish", wrap_finish)
    patching.wrap(wandb, "teardown", patching.before(listener.end_all, _ENDING))
    for name in _SERVICE_MODULES:
        patching.wrap_when_imported(
            name, "ServiceConnection.teardown", patching.around(stop_service)
        )
    patching.wrap(init_class, "__init__", patching.after(init_begins, "follow wandb.init"))
    patching.wrap(init_class, "init", patching.around(init))
    if hasattr(init_class, "make_disabled_run"):  # before it existed, `init` made those too
        patching.wrap(init_class, "make_disabled_run", patching.around(init))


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


def remove_stock_patch() -> bool:
    """Take wandb's own gym patch off. Returns whether any that wandb knows of was on."""
    patches = sys.modules["wandb"].patched.get("gym", [])
    was_on = bool(patches)
    for name in {name for name, _ in patches}:
        with contextlib.suppress(ImportError, AttributeError, ValueError):  # no class is so named
            if _undo(pkgutil.resolve_name(name)):
                patches[:] = [patch for patch in patches if patch[0] != name]
    return was_on


def _undo(recorder: Any) -> bool:
    """Returns False, having changed nothing, for any patch but the one that wandb ships today."""
    state = vars(recorder)
    replaced = {name for name, value in state.items() if _is_wandbs(value)}
    if not (replaced and "orig_close" in state and replaced <= {"close", "orig_close", "__del__"}):
        return False
    for name in replaced - {"close"}:  # `orig_close` too, if it ran twice
        original = _lost(recorder, name.removeprefix("orig_"))
        setattr(recorder, name, original) if original else delattr(recorder, name)
    if "close" in replaced:
        recorder.close = recorder.orig_close
        del recorder.orig_close
    elif not hasattr(recorder, "enabled"):
        recorder.enabled = False  # someone has wrapped it since, so it stays, and lies idle
    return True


def _is_wandbs(value: object) -> bool:
    return getattr(value, "__globals__", None) is vars(sys.modules.get(_GYM_MODULE, sys))


def _lost(recorder: type, name: str) -> Any:
    """A method that wandb overwrote without keeping it: ours, or else from the class's source."""
    if ours := patching.replacement(recorder, name):
        return ours
    module = sys.modules[recorder.__module__]
    code = module.__loader__.get_code(module.__name__)  # type: ignore[union-attr]
    for scope in (recorder.__name__, name):
        code = code and next(
            (c for c in code.co_consts if getattr(c, "co_name", "") == scope), None
        )
    cells = code and tuple(CellType(recorder) for _ in code.co_freevars)  # for `super()`
    return code and FunctionType(code, vars(module), closure=cells)
