"""The names of envs that do not know which task they were loaded as.

They are noted even with `record` off, as it may be switched on later.
"""

import weakref
from typing import Any

from . import patching, process_state
from .guard import guarded
from .patching import Function

_ACTION = "name an env"

by_env = process_state.part(weakref.WeakKeyDictionary[Any, str])
_of_mjlab = process_state.part(set[str])  # whose registry gives only configs, and no env


def hook() -> None:
    wrap = patching.wrap_when_imported
    wrap("dm_control.suite", "build_environment", patching.around(_build))
    wrap("mujoco_playground._src.registry", "load", patching.around(_load))
    # The ranks of mjlab's `train` are handed the config, and ask only for the runner.
    for function in ("load_env_cfg", "load_runner_cls"):
        wrap("mjlab.tasks.registry", function, patching.after(_asked_of_mjlab, _ACTION))


def only_mjlab_task() -> str | None:
    return next(iter(_of_mjlab())) if len(_of_mjlab()) == 1 else None


def _build(original: Function, domain_name: str, task_name: str, *args: Any, **kwargs: Any) -> Any:
    env = original(domain_name, task_name, *args, **kwargs)
    with guarded(_ACTION):
        by_env()[env] = f"{domain_name}-{task_name}"
    return env


def _load(original: Function, env_name: str, *args: Any, **kwargs: Any) -> Any:
    env = original(env_name, *args, **kwargs)
    with guarded(_ACTION):
        by_env()[env] = env_name
    return env


def _asked_of_mjlab(task_name: str, *_args: Any, **_kwargs: Any) -> None:
    _of_mjlab().add(task_name)
