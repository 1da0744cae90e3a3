"""What a vector env knows beyond its workers: their order, steps, phase and end."""

import contextlib
import operator
import weakref
from collections.abc import Callable, Iterator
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
_TORCHRL = "torchrl.envs.batched_envs"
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
    wrap(_TORCHRL, "ParallelEnv._start_workers", patching.around(_start_parallel))
    wrap(_TORCHRL, "ParallelEnv._step", patching.before(_stepping_parallel, _FOLLOW))
    wrap(_TORCHRL, "ParallelEnv.step_and_maybe_reset", patching.before(_stepping_buffers, _FOLLOW))


def _init(original: Function, env: Any, /, *args: Any, **kwargs: Any) -> None:
    makers = args[0] if args else kwargs.get("env_fns")
    with _starting_workers(env, operator.length_hint(makers) or 1):
        original(env, *args, **kwargs)


def _start_parallel(original: Function, env: Any) -> None:
    with _starting_workers(env, vars(env).get("num_workers", 1)):
        original(env)


@contextlib.contextmanager
def _starting_workers(env: Any, expected: int) -> Iterator[None]:
    with starting.workers_of_a_vector_env(expected) as workers:
        yield
    if workers.count:
        with guarded(_FOLLOW):
            _ids()[env] = workers.vector_env


def _stepping_all(env: Any, *_args: Any, **_kwargs: Any) -> None:
    _stepping(env, env.num_envs)


def _stepping_some(env: Any, action: Any, *_args: Any, **_kwargs: Any) -> None:
    _stepping(env, 0 if action is None else len(action))


def _stepping_parallel(env: Any, *_args: Any, **_kwargs: Any) -> None:
    _stepping(env, env.num_workers)


def _stepping_buffers(env: Any, *_args: Any, **_kwargs: Any) -> None:
    if vars(env).get("_use_buffers", True):  # else it goes on to `_step`
        _stepping_parallel(env)


def _stepping(env: Any, envs: int) -> None:
    vector_env = _ids().get(env)
    if vector_env:
        is_evaluation = phase.is_evaluation(env)
        phase.tell_workers(vector_env, is_evaluation)
        training_step.progress().count_vector_step(0 if is_evaluation else envs)
