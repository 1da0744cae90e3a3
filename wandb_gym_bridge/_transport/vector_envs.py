"""What `SubprocVecEnv` and `AsyncVectorEnv` know beyond any process: order, steps and ends."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._core import job_end, patching, training_step
from .._core.patching import Function
from . import workers

_SB3 = "stable_baselines3.common.vec_env.subproc_vec_env"
_GYM = ("gymnasium.vector", "gymnasium.experimental.vector", "gym.vector")
_COLLECT = "collect the workers' last videos"


class Hooks:
    """`collect` is given the ids of processes that are about to be killed."""

    def __init__(self, collect: Callable[[set[int]], None]) -> None:
        self._collect = collect

    def install(self) -> None:
        patching.when_imported(_SB3, self._hook_sb3)
        patching.when_imported("multiprocessing.pool", self._hook_pool)
        for package in _GYM:
            patching.when_imported(f"{package}.async_vector_env", self._hook_gym)

    def _hook_sb3(self, module: ModuleType) -> None:
        self._hook_env(module.SubprocVecEnv, "close")

    def _hook_gym(self, module: ModuleType) -> None:
        self._hook_env(module.AsyncVectorEnv, "close_extras")

    def _hook_env(self, cls: type, close: str) -> None:
        patching.wrap(cls, "__init__", _wrap_init)
        patching.wrap(cls, "step_async", patching.before(_stepping, "follow the step"))
        patching.wrap(cls, close, patching.before(self._closing, _COLLECT))

    def _hook_pool(self, module: ModuleType) -> None:
        def ending(pool: Any) -> None:
            self._collect({worker.pid for worker in pool._pool if hasattr(worker, "pid")})

        patching.wrap(module.Pool, "terminate", patching.before(ending, _COLLECT))

    def _closing(self, env: Any, *_args: Any, terminate: bool = False, **_kwargs: Any) -> None:
        # Workers know nothing of a crash, and would take their episodes to be closed in good order.
        if terminate or job_end.crash():
            self._collect({process.pid for process in vars(env).get("processes", ())})


def _stepping(env: Any, *_args: Any, **_kwargs: Any) -> None:
    training_step.progress().count_vector_step(env.num_envs)


def _wrap_init(original: Function) -> Function:
    def init(*args: Any, **kwargs: Any) -> None:
        with workers.numbered_workers():
            original(*args, **kwargs)

    return init
