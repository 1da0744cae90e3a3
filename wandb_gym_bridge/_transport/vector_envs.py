"""What a vector env knows beyond its workers: their order, steps, phase and end."""

import operator
import weakref
from collections.abc import Callable
from typing import Any

from .._core import job_end, patching, process_state, training_step
from .._core.guard import guarded
from .._core.patching import Function
from . import phase, starting

_GYM = ("gymnasium.vector", "gymnasium.experimental.vector", "gym.vector")
_CLOSES = {
    "stable_baselines3.common.vec_env.subproc_vec_env": ("SubprocVecEnv", "close"),
    **{f"{package}.async_vector_env": ("AsyncVectorEnv", "close_extras") for package in _GYM},
}
_TIANSHOU = "tianshou.env.venvs"
_COLLECT = "collect the workers' last videos"
_FOLLOW = "follow the step"

# By env, the id by which its workers know it. One that started no process has none.
_ids = process_state.part(weakref.WeakKeyDictionary[Any, str])


def hook(collect: Callable[[set[int]], None]) -> None:
    """`collect` is given the ids of processes that are about to be killed."""

    def closing(env: Any, *_args: Any, terminate: bool = False, **_kwargs: Any) -> None:
        # Workers know nothing of a crash, and would take their episodes to be closed in good order.
        if terminate or job_end.may_be_crashing():
            collect({process.pid for process in vars(env).get("processes", ())})

    def ending(pool: Any) -> None:
        collect({worker.pid for worker in pool._pool if hasattr(worker, "pid")})

    wrap = patching.wrap_when_imported
    wrap("multiprocessing.pool", "Pool.terminate", patching.before(ending, _COLLECT))
    for module, (cls, close) in _CLOSES.items():
        wrap(module, f"{cls}.__init__", patching.around(_init))
        wrap(module, f"{cls}.step_async", patching.before(_stepping_all, _FOLLOW))
        wrap(module, f"{cls}.{close}", patching.before(closing, _COLLECT))
    wrap(_TIANSHOU, "BaseVectorEnv.__init__", patching.around(_init))
    wrap(_TIANSHOU, "BaseVectorEnv.step", patching.before(_stepping_some, _FOLLOW))


def _init(original: Function, env: Any, /, *args: Any, **kwargs: Any) -> None:
    makers = args[0] if args else kwargs.get("env_fns")
    with starting.workers_of_a_vector_env(operator.length_hint(makers) or 1) as workers:
        original(env, *args, **kwargs)
    if workers.count:
        with guarded(_FOLLOW):
            _ids()[env] = workers.vector_env


def _stepping_all(env: Any, *_args: Any, **_kwargs: Any) -> None:
    _stepping(env, env.num_envs)


def _stepping_some(env: Any, action: Any, *_args: Any, **_kwargs: Any) -> None:
    _stepping(env, 0 if action is None else len(action))


def _stepping(env: Any, envs: int) -> None:
    vector_env = _ids().get(env)
    if vector_env:
        is_evaluation = phase.is_evaluation()
        phase.tell_workers(vector_env, is_evaluation)
        training_step.progress().count_vector_step(0 if is_evaluation else envs)
