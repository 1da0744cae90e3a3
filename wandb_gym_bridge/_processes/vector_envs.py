"""Connects the workers of `SubprocVecEnv` and `AsyncVectorEnv` to their parent."""

from __future__ import annotations

import functools
import multiprocessing
import os
import shutil
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from .. import _patching, _settings
from .._guard import guarded
from .._patching import Function
from . import inbox
from .inbox import Inbox
from .messages import Uplink
from .spool import Spool, SpoolWriter

# Makes this process a worker, and returns what to call when it exits.
Join = Callable[[Uplink, int | None], Callable[[], None]]

_GYM = ("AsyncVectorEnv", ("step_wait", "reset_wait", "call_wait"), "close_extras")
_CLASSES = {  # module: the class, its methods that hear from workers, and the one that ends them
    "stable_baselines3.common.vec_env.subproc_vec_env": (
        "SubprocVecEnv",
        ("step_wait", "reset", "env_method"),
        "close",
    ),
    "gymnasium.vector.async_vector_env": _GYM,
    "gymnasium.experimental.vector.async_vector_env": _GYM,
    "gym.vector.async_vector_env": _GYM,
}
_ACTION = "connect to the env's workers"

_by_env: dict[int, Inbox] = {}
_envs: dict[Inbox, weakref.ref[Any]] = {}


class Hooks:
    def __init__(self, join: Join, workers_started: Callable[[], None]) -> None:
        self._join = join
        self._workers_started = workers_started

    def install(self) -> None:
        for module in _CLASSES:
            _patching.when_imported(module, self._hook)

    def _hook(self, module: ModuleType) -> None:
        name, waits, close = _CLASSES[module.__name__]
        cls = getattr(module, name)
        _patching.wrap(cls, "__init__", self._wrap_init)
        _patching.wrap(cls, close, _wrap_close)
        for wait in filter(functools.partial(hasattr, cls), waits):
            _patching.wrap(cls, wait, _wrap_wait)

    def _wrap_init(self, original: Function) -> Function:
        def init(env: Any, env_fns: Any, *args: Any, **kwargs: Any) -> None:
            carriers = env_fns
            with guarded(_ACTION, cure="Their videos are not uploaded. Check TMPDIR."):
                if _patching.active and not _settings.current().disabled:
                    carriers = self._carriers(env, env_fns)
            original(env, carriers, *args, **kwargs)
            if carriers is not env_fns:
                with guarded(_ACTION):
                    if "env_fns" in vars(env):
                        env.env_fns = env_fns
                    self._workers_started()
                    _by_env[id(env)].drain()

        return init

    def _carriers(self, env: Any, env_fns: Any) -> list[_Carrier]:
        retire_dropped()
        spool = Spool()
        _by_env[id(env)] = Inbox(spool)
        _envs[_by_env[id(env)]] = weakref.ref(env)
        return [
            _Carrier(env_fn, self._join, spool.folder, index, os.getpid())
            for index, env_fn in enumerate(env_fns)
        ]


@dataclass
class _Carrier:
    """Stands in for an `env_fn`. Unpickling it imports the bridge, under any start method."""

    env_fn: Function
    join: Join
    folder: str
    worker: int
    parent_pid: int

    def __call__(self) -> Any:
        if os.getpid() != self.parent_pid:  # AsyncVectorEnv also makes one env in the parent
            with guarded("connect to the parent process"):
                from multiprocessing.util import Finalize

                leave = self.join(SpoolWriter(self.folder), self.worker)
                # A worker skips atexit, and on Ctrl-C SB3's leaves without closing its env.
                Finalize(None, self._exit, (leave,), exitpriority=0)
        return self.env_fn()

    def _exit(self, leave: Callable[[], None]) -> None:
        with guarded("hand over a worker's last videos"):
            leave()
            parent = multiprocessing.parent_process()
            if parent and not parent.is_alive():  # it was killed, and could not clean up
                shutil.rmtree(self.folder, ignore_errors=True)


def _wrap_wait(original: Function) -> Function:
    # Draining here, not from a thread, puts a clip in the row and at the step where it ended.
    def wait(env: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(env, *args, **kwargs)
        if found := _by_env.get(id(env)):
            found.drain()
        return result

    return wait


def _wrap_close(original: Function) -> Function:
    def close(env: Any, *args: Any, **kwargs: Any) -> Any:
        found = _by_env.get(id(env))
        if found and found.wanted and kwargs.get("terminate"):
            with guarded("collect the workers' last videos"):
                inbox.collect([found])
        result = original(env, *args, **kwargs)
        if found:
            with guarded("collect the workers' last videos"):
                found.close()
        return result

    return close


def retire_dropped() -> None:
    """The workers of an env that was dropped without `close` may still have clips to send."""
    for dropped in [found for found, env in list(_envs.items()) if env() is None]:
        dropped.drain()
        if not dropped.recordings:
            dropped.close()
            del _envs[dropped]
    for key in [key for key, found in list(_by_env.items()) if found not in _envs]:
        del _by_env[key]


def forget_all() -> None:
    _by_env.clear()
    _envs.clear()
