"""A trace's MuJoCo model, placed in its poses. Import it only once OpenGL is set up."""

import gc
from typing import Any

import mujoco
import numpy as np

from .. import apis
from ..apis.generic import DRAWN_FLAGS, View
from ..traces.setups import PoseSetup, PoseState
from ..traces.trace import Trace
from .models import Model
from .request import Look

_WIDTH = 480
_HEIGHT = 360
_READ_EACH_FRAME = ("body_", "cam_", "geom_", "light_", "site_", "tendon_", "mat_rgba", "vis.head")
_SPARE_GEOMS = 10_000  # in a scene, for tendons, rays and the like


class Scene:
    def __init__(self, trace: Trace) -> None:
        self._setup: PoseSetup = trace.setup
        self._api = apis.named(trace.api)
        self._stored = Model(trace)
        self._renderer: Any = None
        self._looks = (b"",) * len(self._setup.looks)  # that the model has now
        self.states: list[PoseState] = trace.states
        self.view: View = trace.setup.view
        self.size = self.view.get("width") or _WIDTH, self.view.get("height") or _HEIGHT
        self.model = self._stored.model
        # Asleep, a static geom that has been moved is drawn where it first was.
        self.model.opt.enableflags &= ~int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
        self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        self.data = mujoco.MjData(self.model)
        self.options = _options_for(self.view)
        self.place(self.states[0])

    def camera_number(self, name: str) -> int | None:
        """-1 is the free camera."""
        if name in self._setup.cameras:
            return self._setup.cameras.index(name)
        return int(name) if name in map(str, range(-1, self.model.ncam)) else None

    def place(self, state: PoseState) -> None:
        for name, new, old in zip(self._setup.looks, state.looks, self._looks, strict=True):
            if new != old:
                self._stored.write(name, new)
                if not name.startswith(_READ_EACH_FRAME):
                    self._renderer = None  # it has copies of textures, meshes and the like
        self._looks = state.looks
        self._set_pose(state.pose)
        mujoco.mj_forward(self.model, self.data)
        self._set_pose(state.pose)  # for what the env wrote over the computed positions
        if state.marks:
            self._api.place_marks(mujoco, self.model, self.data, state.marks)

    def set_quality(self, look: Look) -> None:
        width, height = self.size
        if look.height:
            width = round(width * look.height / height)
            height = look.height
        self.model.vis.global_.offwidth = width
        self.model.vis.global_.offheight = height
        self.model.vis.quality.offsamples = 4 if look.is_unhurried else 0

    def picture(self, camera: Any) -> Any:
        if self._renderer is None:
            gc.collect()  # an earlier OpenGL context, freed later, would take this one with it
            size = self.model.vis.global_
            most = self.model.ngeom + self.model.nsite + _SPARE_GEOMS
            self._renderer = mujoco.Renderer(self.model, size.offheight, size.offwidth, most)
        self._renderer.update_scene(self.data, camera, self.options)
        return self._renderer.render()

    def _set_pose(self, pose: bytes) -> None:
        offset = 0
        for name in self._setup.pose:
            array = getattr(self.data, name)
            array.flat = np.frombuffer(pose, array.dtype, array.size, offset)
            offset += array.nbytes


def _options_for(view: View) -> Any:
    options = mujoco.MjvOption()
    options.geomgroup[:] = view.get("geom_groups", options.geomgroup)
    asked: dict[Any, bool] = view.get("flags", {})
    for name, flag in mujoco.mjtVisFlag.__members__.items():
        is_on = asked.get(name, asked.get(int(flag)))  # format 1 has their numbers
        if is_on is not None:
            options.flags[flag] = is_on and name in DRAWN_FLAGS
    return options
