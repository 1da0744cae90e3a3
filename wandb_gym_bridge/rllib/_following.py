"""Under `record`: which of a runner's sub-envs are followed, wherever they live."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import gymnasium as gym

from .._core import following
from .._core.guard import guarded
from .._record.follow import patches, slicing
from .._transport import routing
from ._rendering import CALL_IN_SUB_ENV, drawing_env


def follow_only(vector_env: Any, chosen: Collection[int]) -> None:
    """It also names them, so that they are filmed if there is no other way."""
    _call_in_each(vector_env, functools.partial(_follow_if_in, chosen))


def send_episodes(vector_env: Any) -> None:
    """All that have ended, now."""
    if isinstance(vector_env, gym.vector.AsyncVectorEnv):
        _call_in_each(vector_env, _flush)
    slicing.flush_all()
    parent = routing.far_parent()
    if parent:
        parent.send_on()


def _call_in_each(vector_env: Any, function: Callable[[Any, int], None]) -> None:
    """With each sub-env and its index, in its own process. One that was not forked is skipped."""
    is_async = isinstance(vector_env, gym.vector.AsyncVectorEnv)
    if is_async and all(vector_env.call("has_wrapper_attr", CALL_IN_SUB_ENV)):
        vector_env.call(CALL_IN_SUB_ENV, functools.partial(_in_sub_env, function))
    for index, env in enumerate(getattr(vector_env, "envs", ())):
        function(env, index)


def _in_sub_env(function: Callable[[Any, int], None], env: Any) -> None:
    with guarded("follow RLlib's sub-envs"):  # an error would end its process
        link = routing.own_link()
        if link and link.worker is not None:
            function(env, link.worker)


def _follow_if_in(chosen: Collection[int], env: Any, index: int) -> None:
    env = drawing_env(env).unwrapped
    if index in chosen:
        following.named_classes().add(type(env))
    else:
        patches.leave_out(env)


def _flush(_env: Any, _index: int) -> None:
    slicing.flush_all()
