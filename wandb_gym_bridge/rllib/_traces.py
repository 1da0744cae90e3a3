"""Keeps traces of a runner's sub-envs, so that the driver can render their episodes."""

import weakref
from typing import Any

import gymnasium as gym
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from .._core import patching, process_state
from .._record.capture.base import NoCapture
from .._record.follow import patches
from .._record.follow.tracker import Sink

# Each simulator's own. RLlib overwrites it, if a function of the user's made the env.
_specs = process_state.part(weakref.WeakKeyDictionary[Any, Any])


def prepare() -> None:
    """Before a runner makes its envs."""
    if patching.active:
        noting = patching.after(_note_spec, "note an env's id")
        patching.wrap(gym.wrappers.OrderEnforcing, "__init__", noting)


def attach(env: Any, index: int, sink: Sink) -> str:
    """From the sub-env's next reset. Returns why not, if it cannot be done."""
    if not hasattr(env, "envs") or isinstance(env.envs[index].unwrapped, MultiAgentEnv):
        return "replay=True needs sync sub-envs with one agent each."
    spec = _specs().get(env.envs[index].unwrapped)
    try:
        patches.attach(env.envs[index], sink, spec)
    except NoCapture as why:
        return str(why)
    return ""


def _note_spec(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    if spec := wrapper.unwrapped.spec:
        _specs().setdefault(wrapper.unwrapped, spec)
