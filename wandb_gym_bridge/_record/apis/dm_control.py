"""dm_control's suite and composer."""

from typing import Any

from ..._core import task_names
from . import generic
from .generic import Step, View
from .inspecting import field


class Api(generic.Api):
    def name(self, env: Any, spec: Any) -> str:
        return task_names.by_env().get(env) or type(field(env, "_task")).__name__

    def read_reset(self, env: Any, result: Any) -> Any:
        return result.observation

    def read_step(self, env: Any, action: Any, result: Any) -> Step:
        is_last = result.last()
        is_limit = is_last and bool(result.discount) and _is_out_of_time(env)
        return result.observation, result.reward, is_last and not is_limit, is_limit, None

    def view(self, env: Any) -> View:
        view = View(flags={"mjVIS_RANGEFINDER": False})
        if type(field(env, "_task")).__module__.startswith("dm_control.suite."):
            view["camera"] = 0  # as its paper and its users have it
        return view


def _is_out_of_time(env: Any) -> bool:
    """The discount cannot tell, as a task that ends on success may leave it at 1."""
    step_limit = field(env, "_step_limit")
    if step_limit is not None:  # the suite counts steps, and composer reads the simulator's clock
        return bool(field(env, "_step_count") >= step_limit)
    data = field(field(field(env, "_physics"), "_data"), "_data")  # MuJoCo's own
    return bool(data is None or data.time >= field(env, "_time_limit"))
