"""Loads `_record`, which patches the env classes, only once `record` is on in this process."""

import time
from typing import Any

from .._core import following, patching, process_state, settings
from .._core.guard import guarded
from .._core.patching import Function
from .._core.threads import is_on_our_thread
from .._transport import routing, status

NOTICE_SECONDS = 1.0  # between two looks of a worker at its parent's settings
_ACTION = "switch record on"


class _Switch:
    def __init__(self) -> None:
        self.is_on = False  # when `update` last looked
        self.notice_due = 0.0


_switch = process_state.part(_Switch)


def hook() -> None:
    patching.wrap_when_imported("multiprocessing.connection", "_ConnectionBase.recv", _wrap_recv)


def _wrap_recv(original: Function) -> Function:
    """With `record` off, nothing else of ours runs in a vector env's worker, to see it come on."""

    def recv(connection: Any) -> Any:  # too hot for `patching.after`
        command = original(connection)
        if time.monotonic() >= _switch().notice_due:
            _read_notice()
        return command

    return recv


def _read_notice() -> None:
    with guarded(_ACTION):
        parent = routing.parent()
        if parent and not (parent.is_remote or _switch().is_on):
            parent.target()  # which adopts the settings
    _switch().notice_due = time.monotonic() + NOTICE_SECONDS


def update() -> bool:
    """Call it wherever the setting may have changed. Returns whether it has just come on."""
    if is_on_our_thread():
        return False  # our threads import nothing, so this waits for a call on the script's
    was_on = _switch().is_on
    _switch().is_on = patching.active and settings.is_on("record")
    if was_on or not _switch().is_on:
        return False
    with guarded(_ACTION):
        from .._record.follow import discover

        discover.watch_classes()
        for cls in list(following.named_classes()):
            discover.follow(cls)
    return True


def follow(env: Any) -> None:
    cls = type(getattr(env, "unwrapped", env))
    missing = [
        name for name in ("reset", "step", "render") if not callable(getattr(cls, name, None))
    ]
    if missing:
        raise TypeError(f"The class {cls.__name__} has no method {' or '.join(missing)}")
    with guarded("follow", cls.__name__):
        following.named_classes().add(cls)
        if patching.active and settings.is_on("record"):
            from .._record.follow import discover

            discover.follow(cls)
        else:
            cure = "Call configure(record=True), or use `wandb-gym-bridge run --record`."
            status.note(status.Fact.REPLAY, f"follow(env) makes videos only under record. {cure}")


def class_arrived(cls: type) -> None:
    """From another process. It had no methods yet when it was defined here."""
    if _switch().is_on and not is_on_our_thread():
        from .._record.follow import discover

        discover.watch_if_env(cls)


def select_episodes() -> None:
    """For each monitored run, if `record` is on."""
    if settings.is_on("record"):
        with guarded(_ACTION):
            from .._record.run_process import render_thread

            render_thread.start()
