"""Draws poses, with MuJoCo alone. It imports MuJoCo only in the render process."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..trace import Draw, Trace

# A state is these arrays of the data, then those of the model, as bytes, and then any goals.
# Meta-World shows a goal by writing over a site's computed position.
POSE = ("qpos", "mocap_pos", "mocap_quat", "site_xpos")
LOOKS = (
    *("body_pos", "body_quat", "geom_pos", "geom_quat", "geom_size", "geom_rgba", "geom_matid"),
    *("site_quat", "site_size", "site_rgba", "mat_rgba", "tendon_rgba"),
    *("light_pos", "light_dir", "light_diffuse", "cam_pos", "cam_quat"),
)
_WIDTH, _HEIGHT = 480, 360
_ROOM = 0.6  # of the way from the picture's middle to its edge, where the agent drags the camera


@dataclass
class View:
    camera: str | int | None = None  # one of the model's
    width: int | None = None
    height: int | None = None
    free: dict[str, Any] | None = None  # gymnasium's changes to its free camera
    flags: dict[int, bool] = field(default_factory=dict)
    may_track: bool = True


@dataclass
class Scene:
    model: Any
    view: View
    pose_arrays: tuple[str, ...]
    goal_aside: bool = False

    def play(self, trace: Trace) -> Iterator[Draw]:
        mujoco, model = importlib.import_module("mujoco"), self.model
        data, options = mujoco.MjData(model), mujoco.MjvOption()
        for flag, is_on in self.view.flags.items():
            options.flags[flag] = is_on
        _fill(model, ("hfield_data",), trace.start)
        renderer = self._renderer(mujoco)
        self._place(mujoco, data, *trace.states[0])
        camera = _Camera(mujoco, model, data, self.view)

        def draw(state: Any) -> Any:
            self._place(mujoco, data, *state)
            renderer.update_scene(data, camera.following(data), options)
            return renderer.render()

        return (functools.partial(draw, state) for state in trace.states)

    def _renderer(self, mujoco: Any) -> Any:
        model = self.model
        width, height = self.view.width or _WIDTH, self.view.height or _HEIGHT
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # Without a GPU, these are nine tenths of a frame's cost.
        model.vis.quality.offsamples = 0
        model.light_castshadow[:] = 0
        model.mat_reflectance[:] = 0
        return mujoco.Renderer(model, height, width)

    def _place(self, mujoco: Any, data: Any, pose: bytes, looks: bytes | None, goals: Any) -> None:
        def find(kind: str, name: str) -> int:
            return int(mujoco.mj_name2id(self.model, getattr(mujoco.mjtObj, f"mjOBJ_{kind}"), name))

        _fill(self.model, LOOKS, looks)
        _fill(data, self.pose_arrays, pose)
        if goals and find("JOINT", "target:joint") >= 0:  # a hand's goal is an object's pose
            data.joint("target:joint").qpos = goals[0]
            data.joint("target:joint").qpos[0] += 0.15 * self.goal_aside
            if (hidden := find("GEOM", "object_hidden")) >= 0:
                self.model.geom_rgba[hidden, 3] = 1
        mujoco.mj_forward(self.model, data)
        _fill(data, self.pose_arrays, pose)
        for name, points in zip(("target", "finger"), goals or (), strict=False):
            for number in range(len(points) // 3):
                if (site := find("SITE", f"{name}{number}")) >= 0:
                    data.site_xpos[site] = points[3 * number : 3 * number + 3]


def _fill(owner: Any, names: tuple[str, ...], content: bytes | None) -> None:
    offset = 0
    for name in names if content else ():
        array = getattr(owner, name)
        array.flat = np.frombuffer(content or b"", array.dtype, array.size, offset)
        offset += array.nbytes


class _Camera:
    """The one that was asked for, else the model's tracking camera, else a free one that pans."""

    def __init__(self, mujoco: Any, model: Any, data: Any, view: View) -> None:
        self._fixed = None if view.camera == -1 else view.camera
        tracking = np.flatnonzero(model.cam_mode == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM)
        if self._fixed is None and view.may_track and tracking.size:
            self._fixed = int(tracking[0])
        self._free = mujoco.MjvCamera()
        if view.free is None:
            mujoco.mjv_defaultFreeCamera(model, self._free)
        else:  # as gymnasium begins
            usual = {"lookat": np.median(data.geom_xpos, axis=0), "distance": model.stat.extent}
            for name, value in {**usual, **view.free}.items():
                setattr(self._free, name, value)
        # The agent is taken to be the tree of bodies with the most joints.
        self._agent = np.bincount(model.body_rootid[model.dof_bodyid], minlength=1).argmax()
        in_view = self._free.distance * math.tan(math.radians(model.vis.global_.fovy / 2))
        self._reach = max(_ROOM * in_view, np.linalg.norm(self._offset(data)))

    def following(self, data: Any) -> Any:
        if self._fixed is not None:
            return self._fixed
        offset = self._offset(data)
        if (distance := np.linalg.norm(offset)) > self._reach:
            self._free.lookat += offset * (1 - self._reach / distance)
        return self._free

    def _offset(self, data: Any) -> Any:
        return data.subtree_com[self._agent] - self._free.lookat
