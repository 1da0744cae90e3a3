"""Has every env class watched while `record` is on, however its envs come to be made."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from ..._core import patching, process_state, settings
from ..._core.guard import guarded

_ACTION = "look for envs to record"


class _Search:
    is_done = False


def hook() -> None:
    patching.when_imported("gymnasium", _hook_classes)
    patching.when_imported("gymnasium.envs.classic_control.cartpole", _hook_batch)


def watch_classes() -> None:
    """Those defined while `record` was off. Later ones are watched as they are defined."""
    gymnasium, search = sys.modules.get("gymnasium"), process_state.of(_Search)
    if not search.is_done and hasattr(gymnasium, "wrappers") and settings.is_on("record"):
        search.is_done = True
        pending = gymnasium.Env.__subclasses__()  # type: ignore[union-attr]
        while pending:
            cls = pending.pop()
            pending += type.__subclasses__(cls)
            _watch(cls)


def why_none() -> str:
    return "record is on, but it saw no episode of an env that it can follow."


def _watch(cls: type) -> None:
    with guarded(_ACTION):
        from . import patches

        patches.watch(cls)


def _hook_classes(gymnasium: ModuleType) -> None:
    def defined(cls: type, /, **kwargs: Any) -> None:
        super(gymnasium.Env, cls).__init_subclass__(**kwargs)
        if patching.active and settings.is_on("record"):
            _watch(cls)
        else:
            process_state.of(_Search).is_done = False

    patching.replace(gymnasium.Env, "__init_subclass__", classmethod(defined))
    wrapped = patching.after(lambda *_, **__: watch_classes(), _ACTION)
    patching.wrap(gymnasium.Wrapper, "__init__", wrapped)
    watch_classes()


def _hook_batch(module: ModuleType) -> None:
    def made(env: Any, *_args: Any, **_kwargs: Any) -> None:
        # Before gymnasium 1, it had other rules.
        is_known = type(env) is module.CartPoleVectorEnv and hasattr(env, "prev_done")
        if is_known and settings.is_on("record"):
            from . import slicing
            from .apis import batched_cartpole

            batched_cartpole.attach(env, slicing.RunSink())

    if hasattr(module, "CartPoleVectorEnv"):
        patching.wrap(module.CartPoleVectorEnv, "__init__", patching.after(made, _ACTION))
