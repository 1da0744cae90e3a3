"""Tapes a runner's sub-envs, so that the driver can film their episodes by replay."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from .._core import patching, process_state, settings
from .._sources.episodes import tracker
from .._sources.episodes.capture import actions
from .._sources.episodes.trace import Trace


class _Specs(weakref.WeakKeyDictionary[Any, Any]):
    """Each simulator's own. RLlib overwrites it, if a function of the user's made the env."""


def prepare() -> None:
    """Before a runner makes its envs."""
    if patching.active:
        noting = patching.after(_note_spec, "tape an env")
        patching.wrap(gym.wrappers.OrderEnforcing, "__init__", noting)


def attach(env: Any, index: int, sink: Callable[[Trace], None]) -> bool:
    """From the sub-env's next reset. False if it cannot be replayed."""
    if not hasattr(env, "envs"):
        return False
    simulator = env.envs[index].unwrapped
    spec = process_state.of(_Specs).get(simulator, simulator.spec)
    recipe = spec and actions.recipe_for_spec(spec, settings.current().record_envs or "")
    if recipe:
        tracker.attach(env.envs[index], recipe, sink)
    return bool(recipe)


def end(env: Any, index: int, truncated: bool) -> None:
    """A wrapper may have ended the episode, unseen by the tape. A lost life ends no Atari game."""
    tracked = tracker.tracker_of(env.envs[index])
    if tracked and (truncated or tracked.recipe.family != "Atari"):
        tracked.end("whole")


def _note_spec(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    if spec := wrapper.unwrapped.spec:
        process_state.of(_Specs).setdefault(wrapper.unwrapped, spec)
