"""Under `record`: which of a runner's sub-envs are followed, wherever they live."""

import functools
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import gymnasium as gym

from .._core.guard import guarded
from .._record import apis
from .._record.capture import choice
from .._record.capture.base import NoCapture
from .._record.follow import patches, slicing, specs
from .._transport import routing
from ._rendering import CALL_IN_SUB_ENV, drawing_env

T = TypeVar("T")


def follow_only(vector_env: Any, chosen: Collection[int]) -> dict[int, str]:
    """Returns why, for each of those that can have no picture."""
    refusals = _call_in_each(vector_env, functools.partial(_follow_if_in, chosen))
    return {index: why for index, why in enumerate(refusals) if why}


def send_episodes(vector_env: Any) -> None:
    """All that have ended, now."""
    if isinstance(vector_env, gym.vector.AsyncVectorEnv):
        _call_in_each(vector_env, _flush)
    slicing.flush_all()
    parent = routing.far_parent()
    if parent:
        parent.send_on()


def _call_in_each(vector_env: Any, function: Callable[[Any, int], T]) -> list[T | None]:
    """With each sub-env and its index, in its own process. One that was not forked is skipped."""
    if hasattr(vector_env, "envs"):
        return [function(env, index) for index, env in enumerate(vector_env.envs)]
    is_async = isinstance(vector_env, gym.vector.AsyncVectorEnv)
    if is_async and all(vector_env.call("has_wrapper_attr", CALL_IN_SUB_ENV)):
        return list(vector_env.call(CALL_IN_SUB_ENV, functools.partial(_in_sub_env, function)))
    return []


def _in_sub_env(function: Callable[[Any, int], T], env: Any) -> T | None:
    with guarded("follow RLlib's sub-envs"):  # an error would end its process
        link = routing.own_link()
        if link and link.worker is not None:
            return function(env, link.worker)
    return None


def _follow_if_in(chosen: Collection[int], env: Any, index: int) -> str:
    env = drawing_env(env).unwrapped
    if index not in chosen:
        patches.leave_out(env)
        return ""
    api = apis.api_for(type(env))
    spec = specs.spec_of(env)
    try:
        choice.captures_for(env, api, choice.name_of(env, api, spec), api.maker(env, spec))
    except NoCapture as why:
        return str(why)
    return ""


def _flush(_env: Any, _index: int) -> None:
    slicing.flush_all()
