"""Decides how an env's episodes are captured, if at all."""

from __future__ import annotations

import fnmatch
from typing import Any

import gymnasium

from . import actions, poses
from .base import Capture, NoCapture
from .snapshots import Snapshots


def name_of(env: Any, spec: Any) -> str:
    return str(getattr(spec, "id", None) or type(env).__name__)


def captures_for(env: Any, spec: Any, record_envs: str | None) -> list[Capture]:
    """Those to try, best first. Raises `NoCapture`."""
    name, creator = name_of(env, spec), actions.creator_of(spec)
    # By what would run a second time, as anyone can register an id or write a subclass.
    family = actions.family_of(creator or type(env))
    if family and creator:
        return [actions.Actions(family, creator, spec.kwargs)]
    if path := poses.find(env):
        return [poses.Poses(path)]
    if type(env).render is gymnasium.Env.render:
        raise NoCapture(
            f"{name} has no videos, as it has no render(). Add one that gives an image."
        )
    patterns = [pattern.strip() for pattern in (record_envs or "").split(",")]
    names = name, type(env).__name__
    if not family and not any(fnmatch.fnmatchcase(n, each) for n in names for each in patterns):
        raise NoCapture(
            f"{name} has no videos, as record runs an unknown env's code in a second process only "
            f"if you name it. If that is harmless, add --record-envs {name!r}, "
            f"or call configure(record_envs={name!r})."
        )
    fallback = [actions.Actions(actions.OTHER, creator, spec.kwargs)] if creator else []
    return [Snapshots(), *fallback]
