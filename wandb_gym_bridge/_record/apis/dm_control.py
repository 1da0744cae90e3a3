"""dm_control's suite and composer."""

import sys
import weakref
from typing import Any

from ..._core import process_state
from ..._core.patching import Function
from . import generic
from .generic import Step, View

# By env, as the suite's do not know which task they were loaded as.
_names = process_state.part(weakref.WeakKeyDictionary[Any, str])


class Api(generic.Api):
    def name(self, env: Any, spec: Any) -> str:
        return _names().get(env) or type(env.task).__name__

    def read_reset(self, env: Any, result: Any) -> Any:
        return result.observation

    def read_step(self, env: Any, action: Any, result: Any) -> Step:
        is_last = result.last()
        is_limit = is_last and bool(result.discount)
        return result.observation, result.reward, is_last and not is_limit, is_limit, None

    def view(self, env: Any) -> View:
        view = View(flags={int(sys.modules["mujoco"].mjtVisFlag.mjVIS_RANGEFINDER): False})
        if type(env.task).__module__.startswith("dm_control.suite."):
            view["camera"] = 0  # as its paper and its users have it
        return view


def build(original: Function, domain_name: str, task_name: str, *args: Any, **kwargs: Any) -> Any:
    env = original(domain_name, task_name, *args, **kwargs)
    _names()[env] = f"{domain_name}-{task_name}"
    return env
