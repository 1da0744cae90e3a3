"""A trace's MuJoCo model, placed in its poses. Import it only once OpenGL is set up."""

import gc
import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from .. import apis
from ..apis.generic import View
from ..job import Look
from ..trace import Trace

_WIDTH, _HEIGHT = 480, 360
_READ_EACH_FRAME = ("body_", "cam_", "geom_", "light_", "site_", "tendon_", "mat_rgba")


class Scene:
    def __init__(self, trace: Trace) -> None:
        self.states, self._setup, self._api = trace.states, trace.setup, apis.named(trace.api)
        self.view: View = trace.setup["view"]
        self.size = self.view.get("width") or _WIDTH, self.view.get("height") or _HEIGHT
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.mjb")).write_bytes(trace.load(trace.setup["model"]))
            self.model = mujoco.MjModel.from_binary_path(str(path))
        # Asleep, a static geom that has been moved is drawn where it first was.
        self.model.opt.enableflags &= ~int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
        self.data, self.options = mujoco.MjData(self.model), mujoco.MjvOption()
        for flag, is_on in self.view.get("flags", {}).items():
            self.options.flags[flag] = is_on
        self.options.geomgroup[:] = self.view.get("geom_groups", self.options.geomgroup)
        self._renderer: Any = None
        self._looks = self.states[0][1]
        self.place(self.states[0])

    def camera_number(self, name: str) -> int | None:
        """-1 is the free camera."""
        if name in self._setup["cameras"]:
            return int(self._setup["cameras"].index(name))
        return int(name) if name in map(str, range(-1, self.model.ncam)) else None

    def place(self, state: Any) -> None:
        pose, looks, marks = state
        for name, content, before in zip(self._setup["looks"], looks, self._looks, strict=True):
            _fill(self.model, [name], content)
            if content != before and not name.startswith(_READ_EACH_FRAME):
                self._renderer = None  # it has copies of textures, meshes and the like
        self._looks = looks
        _fill(self.data, self._setup["pose"], pose)
        mujoco.mj_forward(self.model, self.data)
        _fill(self.data, self._setup["pose"], pose)
        if marks:
            self._api.place_marks(mujoco, self.model, self.data, marks)

    def set_quality(self, look: Look) -> None:
        model, (width, height) = self.model, self.size
        if look.height:
            width, height = round(width * look.height / height), look.height
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        model.vis.quality.offsamples = 4 * look.is_unhurried

    def picture(self, camera: Any) -> Any:
        if self._renderer is None:
            gc.collect()  # an earlier OpenGL context, freed later, would take this one with it
            size = self.model.vis.global_
            self._renderer = mujoco.Renderer(self.model, size.offheight, size.offwidth)
        self._renderer.update_scene(self.data, camera, self.options)
        return self._renderer.render()


def _fill(owner: Any, names: list[str], content: bytes) -> None:
    offset = 0
    for name in names:
        array = getattr(owner, name)
        array.flat = np.frombuffer(content, array.dtype, array.size, offset)
        offset += array.nbytes
