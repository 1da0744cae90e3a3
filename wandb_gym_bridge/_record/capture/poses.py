"""Keeps a MuJoCo model once, and its pose at each step. None of the env's code runs again."""

from __future__ import annotations

import functools
import pickle
import sys
import types
from collections import deque
from typing import Any

import gymnasium

from ..._core import settings
from ..draw.scene import LOOKS, POSE, Scene, View
from ..trace import Trace
from .base import Capture, steps_per_second

_MAX_DEPTH, _MAX_OBJECTS = 5, 2000
_NOT_SEARCHED = (type, types.ModuleType, types.FunctionType, gymnasium.Space)
_DRAW_ONLY_THE_MODEL = ("gymnasium.", "gymnasium_robotics.", "shimmy.", "metaworld.")


def find(env: Any, class_name: str = "MjData") -> tuple[str, ...] | None:
    """The attributes that lead from `env` to its nearest object of that class of MuJoCo's."""
    kind = getattr(sys.modules.get("mujoco"), class_name, None)
    pending: deque[tuple[Any, tuple[str, ...]]] = deque([(env, ())] if kind else [])
    seen = {id(env)}
    while kind and pending and len(seen) < _MAX_OBJECTS:
        owner, path = pending.popleft()
        for name, value in list(vars(owner).items()):
            if issubclass(type(value), kind):
                return (*path, name)
            is_new = id(value) not in seen and len(path) + 1 < _MAX_DEPTH
            if is_new and type(value).__dictoffset__ and not issubclass(type(value), _NOT_SEARCHED):
                seen.add(id(value))
                pending.append((value, (*path, name)))
    return None


class Poses(Capture):
    name = "poses"

    def __init__(self, path: tuple[str, ...]) -> None:
        self._path = path
        self._data: Any = None
        self._looks = b""

    def begin(self, env: Any, trace: Trace) -> bool:
        owners = [env]
        for name in self._path:
            owners.append(vars(owners[-1])[name])
        if owners[-1] is not self._data:  # some envs compile a new model at each reset
            self._adopt(owners.pop(), owners)
        self._trace: Trace | None = trace  # until its rate is known
        self._began = self._data.time
        trace.start = self._terrain.tobytes()
        trace.steps_per_second = steps_per_second(env)
        return True

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        if self._trace and self._trace.states:
            if (seconds := self._data.time - self._began) > 0:
                self._trace.steps_per_second = round(1 / seconds, 6)
            self._trace = None
        pose, looks = b"".join(self._pose_arrays), b"".join(self._look_arrays)
        size = len(pose)
        if looks != self._looks:
            self._looks = looks
            size += len(looks)
        goals = None
        if self._has_goals:
            goals = observation["desired_goal"].tolist(), observation["achieved_goal"].tolist()
            size += 64 * len(goals[0])
        return (pose, self._looks, goals), size

    def seal(self, trace: Trace) -> bool:
        trace.setup = trace.store(pickle.dumps(self._scene))
        return True

    def _adopt(self, data: Any, owners: list[Any]) -> None:
        env, model = owners[0], getattr(data, "model", None)
        if model is None:  # in older releases of MuJoCo
            model = functools.reduce(getattr, find(env, "MjModel") or (), env)
        self._data, self._terrain = data, model.hfield_data
        self._pose_arrays = _views(data, POSE)
        self._look_arrays = _views(model, LOOKS)
        # Gymnasium-Robotics puts its goals into the scene only inside `render`.
        self._has_goals = hasattr(type(env), "_render_callback") and "goal" in vars(env)
        aside = vars(env).get("target_position") == "ignore"
        scene = Scene(model, _view_of(owners), POSE, goal_aside=aside)
        self._scene = scene
        render = type(env).render
        if not f"{render.__module__}.".startswith(_DRAW_ONLY_THE_MODEL):
            settings.hint(
                f"The videos of {type(env).__name__} show its MuJoCo model, without anything that "
                "its own render() adds or moves. Move markers in reset() or step(), or wrap the "
                "env in a recorder such as RecordVideo."
            )


def _views(owner: Any, names: tuple[str, ...]) -> list[memoryview]:
    return [memoryview(array) for name in names if (array := getattr(owner, name)).size]


def _view_of(owners: list[Any]) -> View:
    """The env's own choice, as gymnasium's renderer or shimmy holds it."""
    inner = [each for each in vars(owners[0]).values() if issubclass(type(each), gymnasium.Env)]
    for owner in (*owners, *inner):
        given = vars(owner)
        if renderer := given.get("mujoco_renderer"):
            known = {**given, **{k: v for k, v in vars(renderer).items() if v is not None}}
            return View(
                known.get("camera_name") or known.get("camera_id"),
                known.get("width"),
                known.get("height"),
                free=dict(known.get("default_cam_config") or {}),
                flags={int(flag): on for flag, on in known.get("_vopt", {}).items()},
                # An env that holds another, as a maze holds its ant, has chosen the wider view.
                may_track=owner is owners[0],
            )
    asked = vars(owners[0]).get("render_kwargs") or {}
    return View(asked.get("camera_id"), asked.get("width"), asked.get("height"))
