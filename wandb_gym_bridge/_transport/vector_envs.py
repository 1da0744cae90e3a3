"""What `SubprocVecEnv` and `AsyncVectorEnv` know beyond any process: order, steps and ends."""

from collections.abc import Callable
from typing import Any

from .._core import job_end, patching, training_step
from . import starting

_GYM = ("gymnasium.vector", "gymnasium.experimental.vector", "gym.vector")
_CLOSES = {
    "stable_baselines3.common.vec_env.subproc_vec_env": ("SubprocVecEnv", "close"),
    **{f"{package}.async_vector_env": ("AsyncVectorEnv", "close_extras") for package in _GYM},
}
_COLLECT = "collect the workers' last videos"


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
        wrap(module, f"{cls}.__init__", patching.around(starting.numbering_workers))
        wrap(module, f"{cls}.step_async", patching.before(_stepping, "follow the step"))
        wrap(module, f"{cls}.{close}", patching.before(closing, _COLLECT))


def _stepping(env: Any, *_args: Any, **_kwargs: Any) -> None:
    training_step.progress().count_vector_step(env.num_envs)
