"""The names of dm_control's suite envs, which do not know which task they were loaded as.

They are noted even with `record` off, as it may be switched on later.
"""

import weakref
from typing import Any

from . import patching, process_state
from .guard import guarded
from .patching import Function

by_env = process_state.part(weakref.WeakKeyDictionary[Any, str])


def hook() -> None:
    patching.wrap_when_imported("dm_control.suite", "build_environment", patching.around(_build))


def _build(original: Function, domain_name: str, task_name: str, *args: Any, **kwargs: Any) -> Any:
    env = original(domain_name, task_name, *args, **kwargs)
    with guarded("name an env"):
        by_env()[env] = f"{domain_name}-{task_name}"
    return env
