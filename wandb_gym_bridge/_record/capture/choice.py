"""Decides how an env's episodes are captured, if at all."""

import functools
from typing import Any

from ..._core import following, settings
from .. import apis
from ..apis.generic import Api
from ..apis.inspecting import path_of
from . import poses
from .actions import Actions, entry_point_of
from .base import Capture, NoCapture
from .frames import Frames

Maker = functools.partial[Any] | None

_ABSTRACT = ("Env", "AECEnv", "ParallelEnv")  # whose `render` only raises


class NotNamed(NoCapture):
    """It is no fault, so it is said as a hint."""


class NoRender(NotNamed):
    """Naming it would not help."""


def name_of(env: Any, api: Api, spec: Any) -> str:
    """An adapter that has no id is named for the task that it holds."""
    if spec is None and path_of(type(env)).startswith("shimmy."):
        for held in vars(env).values():
            if apis.file_for(type(held)) != "generic":
                return apis.api_for(type(held)).name(held, None)
    return api.name(env, spec)


def is_known(api: Api, maker: Maker) -> bool:
    """By what would run a second time, as anyone can register an id or write a subclass."""
    return maker is not None and bool(entry_point_of(maker, api))


def capture_for(env: Any, api: Api, name: str, maker: Maker) -> Capture:
    """Raises `NoCapture`."""
    if maker and is_known(api, maker):
        return Actions(api, maker)
    if paths := poses.find(env):
        return poses.Poses(api, paths)
    drawer = next((base for base in type(env).__mro__ if "render" in vars(base)), None)
    if drawer is None or (drawer.__name__ in _ABSTRACT and path_of(drawer) in apis.BASES):
        raise NoRender(f"{name} has no videos, as it has no render(). Add one that gives an image.")
    is_named = any(settings.lists("record_envs", each) for each in (name, type(env).__name__))
    if not (is_named or following.is_named(type(env))):
        raise NotNamed(
            f"{name} has no videos, as record calls nothing of an env unless you name it. To have "
            f"its render(), and nothing else, called during training, add --record-envs {name!r} "
            f"('*' names every env), or call configure(record_envs={name!r})."
        )
    return Frames(api, env)
