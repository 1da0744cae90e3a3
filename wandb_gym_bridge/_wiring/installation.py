"""Puts every hook in place and takes it off again, and starts afresh after a fork."""

import atexit
import os
from types import ModuleType
from typing import Any

from .._core import following, job_end, patching, process_state, settings, task_names, training_step
from .._core.guard import guarded, warn
from .._sources.recorders import recordings, table
from .._transport import launchers, phase, routing, starting, vector_envs
from .._wandb import hooks, stock_patch
from . import lifecycle, record_switch
from .ray import hooks as ray_hooks

# These outlast a fork and `uninstall`.
_USERS_CHOICES = (settings.configured, following.named_classes)
_inherited: list[object] = []  # the states of this process's ancestors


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
        atexit.register(lifecycle.release)  # for a process that uses another's wandb service
        # First, so that wandb's own patch is off a recorder before ours goes on.
        patching.when_imported("wandb", _hook_wandb)
        job_end.hook()
        table.hook()
        task_names.hook()
        record_switch.hook()
        training_step.hook()
        phase.hook()
        starting.hook()
        ray_hooks.hook()
        vector_envs.hook(_collect_from)
        # The script may set the variable of `record` at any time. `make` calls this first.
        making = patching.before(_making_env, "switch record on")
        patching.wrap_when_imported("gymnasium.envs.registration", "_find_spec", making)
        lifecycle.apply_record_setting()
        launchers.hook()


def uninstall() -> None:
    if not patching.active:
        return
    lifecycle.end_all()
    lifecycle.release()
    recordings.finish_streams()  # or their stops would raise
    process_state.renew(*_USERS_CHOICES)
    for handler in (lifecycle.end_all, lifecycle.release, patching.deactivate):
        atexit.unregister(handler)
    patching.deactivate()


def _collect_from(pids: set[int]) -> None:
    lifecycle.collect(lambda report: report["pid"] in pids)


def _making_env(*_args: Any, **_kwargs: Any) -> None:
    far_parent = routing.far_parent()
    if far_parent:
        far_parent.target()  # which adopts the driver's settings
    lifecycle.apply_record_setting()


def _hook_wandb(wandb: ModuleType) -> None:
    cure = f"wandb {wandb.__version__} is unsupported; install a version that the README lists."
    with guarded("hook", "wandb", cure):
        stock_was_monitoring = stock_patch.remove()
        hooks.hook(wandb, lifecycle)
        if hooks.is_live_here(wandb.run):
            lifecycle.start_session(wandb.run, predates_import=True)
        if stock_was_monitoring:
            lifecycle.monitor()
            if wandb.run is not None:
                settings.hint(
                    "Imported after wandb.init, so any earlier videos are not uploaded. "
                    "Later ones are, as if you had called wandb_gym_bridge.monitor()."
                )


def _after_fork() -> None:
    """The runs, recordings and workers are the parent's, not ours."""
    # Kept, because a lock that is finalized here would be released for the parent too.
    _inherited.append(process_state.renew(*_USERS_CHOICES))
    following.pause(False)  # which the forking thread will never end here
    starting.after_fork()


settings.listeners.append(ray_hooks.settings_changed)
settings.listeners.append(lifecycle.apply_record_setting)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=starting.before_fork, after_in_child=_after_fork)
