"""Notices each new env, and has it taped.

The hooks are on the wrappers that `make` applies, as a script may have bound `make` itself.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._core import patching, settings
from ..._core.guard import guarded
from .candidates import CandidateSink

if TYPE_CHECKING:
    from .trace import Trace

_ACTION = "tape an env"
CURE = "To film it, use a recorder such as RecordVideo."


def hook() -> None:
    patching.when_imported("gymnasium", _hook_wrappers)
    patching.when_imported("gymnasium.envs.classic_control.cartpole", _hook_batch)


def follow(env: Any, sink: Callable[[Trace], None]) -> bool:
    """Tape an env from `make`, from its next reset. If it is not to be replayed, say why."""
    from . import tracker
    from .capture import actions

    name = env.unwrapped.spec.id
    with guarded("tape", name, CURE):
        if recipe := actions.recipe_for(env, settings.current().record_envs or ""):
            tracker.attach(env, recipe, sink)
            return True
        settings.hint(
            f"{name} is not filmed: a replay makes a second copy of an env, and this one is no "
            f"simulator that the bridge knows. If a copy is harmless, set record_envs to {name!r}."
        )
    return False


def _hook_wrappers(gymnasium: ModuleType) -> None:
    patching.wrap(gymnasium.Wrapper, "__init__", patching.after(_wrapped, _ACTION))
    patching.wrap(gymnasium.wrappers.TimeLimit, "__init__", patching.after(_limited, _ACTION))


def _hook_batch(module: ModuleType) -> None:
    def made(env: Any, *_args: Any, **_kwargs: Any) -> None:
        # Before gymnasium 1, it had other rules.
        is_known = type(env) is module.CartPoleVectorEnv and hasattr(env, "prev_done")
        if is_known and settings.current().record:
            from . import batched_cartpole

            batched_cartpole.attach(env, CandidateSink())

    if hasattr(module, "CartPoleVectorEnv"):
        patching.wrap(module.CartPoleVectorEnv, "__init__", patching.after(made, _ACTION))


def _wrapped(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    if settings.current().record and getattr(wrapper.unwrapped, "spec", None):
        from . import tracker

        if not tracker.tracker_of(wrapper):
            follow(wrapper, CandidateSink())


def _limited(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    if settings.current().record:
        from . import tracker

        if tracked := tracker.tracker_of(wrapper):
            tracked.limit = min(tracked.limit, wrapper._max_episode_steps or tracked.limit)
