"""Draws poses, with MuJoCo alone."""

from __future__ import annotations

import functools
import gc
import importlib
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..follow import apis
from ..follow.apis.generic import View
from ..trace import Draw, Look, Trace

_WIDTH, _HEIGHT = 480, 360
_ROOM = 0.6  # of the way from the picture's middle to its edge, where the agent drags the camera
_FRAMED_STATES = 24
_TARGET = re.compile("target|goal", re.IGNORECASE)

Camera = Callable[[], Any]  # gives what `update_scene` takes, for the pose as it is


class NoCamera(Exception):
    """Its text lists those that there are."""


def play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    scene = _Scene(trace)
    cameras = [scene.own_camera()]
    try:
        cameras = [
            scene.camera(name) for name in (look.cameras or "").split(",") if name
        ] or cameras
    except NoCamera as error:
        if look.is_unhurried:
            raise
        warnings.append(f"{error} Its videos show the default view.")
    renderer, options = scene.renderer(look), scene.options()

    def draw(state: Any) -> Any:
        scene.place(state)
        pictures = []
        for camera in cameras:
            renderer.update_scene(scene.data, camera(), options)
            pictures.append(renderer.render())
        return np.hstack(pictures)

    return (functools.partial(draw, state) for state in trace.states)


class _Scene:
    def __init__(self, trace: Trace) -> None:
        self._mujoco = mujoco = importlib.import_module("mujoco")
        self._trace, self._api = trace, apis.named(trace.api)
        self._view: View = trace.setup["view"]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.mjb")).write_bytes(trace.load(trace.setup["model"]))
            self.model = mujoco.MjModel.from_binary_path(str(path))
        # Asleep, a static geom that has been moved is drawn where it first was.
        self.model.opt.enableflags &= ~int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
        self.data = mujoco.MjData(self.model)
        self._renderer: Any = None
        self._looks = [b""] * len(trace.setup["looks"])
        self.place(trace.states[0])

    def place(self, state: Any) -> None:
        pose, looks, marks = state
        for name, content, before in zip(
            self._trace.setup["looks"], looks, self._looks, strict=True
        ):
            _fill(self.model, [name], content)
            if (
                self._renderer
                and content != before
                and name.startswith(("tex_", "hfield_", "mesh_"))
            ):
                self._upload(name.partition("_")[0])
        self._looks = looks
        _fill(self.data, self._trace.setup["pose"], pose)
        self._mujoco.mj_forward(self.model, self.data)
        _fill(self.data, self._trace.setup["pose"], pose)
        if marks:
            self._api.place_marks(self._mujoco, self.model, self.data, marks)

    def _upload(self, kind: str) -> None:
        """OpenGL has its own copy of each texture, height field and mesh."""
        word = {"tex": "Texture", "hfield": "HField", "mesh": "Mesh"}[kind]
        for number in range(getattr(self.model, f"n{kind}")):
            upload = getattr(self._mujoco, f"mjr_upload{word}")
            upload(self.model, self._renderer._mjr_context, number)

    def renderer(self, look: Look) -> Any:
        model = self.model
        width, height = self._view.get("width") or _WIDTH, self._view.get("height") or _HEIGHT
        if look.height:
            width, height = round(width * look.height / height), look.height
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        if not look.is_unhurried:  # without a GPU, these are nine tenths of a frame's cost
            model.vis.quality.offsamples = 0
            model.light_castshadow[:] = 0
            model.mat_reflectance[:] = 0
        gc.collect()  # an earlier video's OpenGL context, freed later, would take this one with it
        self._renderer = self._mujoco.Renderer(model, height, width)
        return self._renderer

    def options(self) -> Any:
        options = self._mujoco.MjvOption()
        for flag, is_on in self._view.get("flags", {}).items():
            options.flags[flag] = is_on
        options.geomgroup[:] = self._view.get("geom_groups", options.geomgroup)
        return options

    def camera(self, name: str) -> Camera:
        if name.strip() == "-1":
            return self._free_camera()
        if (number := self._number_of(name.strip())) < 0:
            names = [self.model.camera(n).name or str(n) for n in range(self.model.ncam)]
            has = f"It has: {', '.join(names)}." if names else "Its model has none."
            raise NoCamera(f"{self._trace.name} has no camera {name.strip()!r}. {has}")
        return lambda: number

    def own_camera(self) -> Camera:
        """The env's choice, else the model's tracking camera, else one that frames what matters."""
        modes = self.model.cam_mode == self._mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM
        chosen = self._view.get("camera", modes.argmax() if modes.any() else None)
        if chosen is None:
            return self._framing_camera()
        number = self._number_of(str(chosen))
        return self._free_camera() if number < 0 else lambda: number

    def _number_of(self, camera: str) -> int:
        number = self._mujoco.mj_name2id(self.model, self._mujoco.mjtObj.mjOBJ_CAMERA, camera)
        is_number = number < 0 and camera.isdecimal() and int(camera) < self.model.ncam
        return int(camera if is_number else number)

    def _free_camera(self) -> Camera:
        camera = self._mujoco.MjvCamera()
        if "free" in self._view:  # as gymnasium begins
            usual = {
                "lookat": np.median(self.data.geom_xpos, 0),
                "distance": self.model.stat.extent,
            }
            for name, value in {**usual, **self._view["free"]}.items():
                setattr(camera, name, value)
        else:
            self._mujoco.mjv_defaultFreeCamera(self.model, camera)
        # The agent is taken to be the tree of bodies with the most joints.
        agent = np.bincount(self.model.body_rootid[self.model.dof_bodyid], minlength=1).argmax()
        return self._panning(camera, lambda: self.data.subtree_com[agent])

    def _framing_camera(self) -> Camera:
        states = self._trace.states
        points, radii = self._what_matters(states[:: math.ceil(len(states) / _FRAMED_STATES)])
        lows, highs = (points - radii[:, None]).min(1), (points + radii[:, None]).max(1)
        at_once, in_all = np.linalg.norm(highs - lows, axis=1).max(), highs.max(0) - lows.min(0)
        has_room = np.linalg.norm(in_all) < 2 * at_once  # else it runs off, and is followed
        camera = self._mujoco.MjvCamera()
        self._mujoco.mjv_defaultFreeCamera(self.model, camera)
        camera.lookat = lows.min(0) + in_all / 2 if has_room else (lows[0] + highs[0]) / 2
        size = np.linalg.norm(in_all) if has_room else 1.5 * at_once
        camera.distance = size / 2 / math.tan(math.radians(self.model.vis.global_.fovy / 2))
        self._turn_to_see(camera, points[len(points) // 2])
        self.place(states[0])
        return self._panning(camera, lambda: self._points()[self._matters].mean(0))

    def _points(self) -> Any:
        return np.vstack([self.data.geom_xpos, self.data.site_xpos])

    def _what_matters(self, states: list[Any]) -> tuple[Any, Any]:
        """Where the geoms and sites that move, could be moved or are targets lie in each state."""
        model, places = self.model, []
        for state in states:
            self.place(state)
            turns = np.vstack([self.data.geom_xmat, self.data.site_xmat])
            places.append(np.hstack([self._points(), turns]))
        moves = np.nan_to_num(np.ptp(places, axis=0)).max(1) > 1e-3
        bodies = np.hstack([model.geom_bodyid, model.site_bodyid])
        names = [model.geom(n).name for n in range(model.ngeom)]
        names += [model.site(n).name for n in range(model.nsite)]
        is_target = [
            bool(_TARGET.search(n + model.body(b).name)) for n, b in zip(names, bodies, strict=True)
        ]
        is_loose = np.isin(bodies, model.jnt_bodyid[model.jnt_type == 0])  # on a free joint
        groups = np.hstack(
            [self.options().geomgroup[model.geom_group.clip(0, 5)], model.site_group < 3]
        )
        radii = np.hstack([model.geom_rbound, model.site_size[:, 0]])
        alphas = np.hstack([model.geom_rgba[:, 3], model.site_rgba[:, 3]])
        is_shown = (groups > 0) & (alphas > 0) & (radii > 0)  # a plane has no radius
        self._matters = is_shown & (moves | is_target | is_loose)
        if not self._matters.any():
            self._matters = is_shown if is_shown.any() else radii >= 0
        return np.nan_to_num(places)[:, self._matters, :3], radii[self._matters]

    def _turn_to_see(self, camera: Any, points: Any) -> None:
        """To the side from which walls and furniture hide the least, by default the model's own."""
        is_fixed = self.model.body_weldid[self.model.geom_bodyid] == 0
        groups, hit = np.array(self.options().geomgroup, np.uint8), np.zeros(1, np.int32)

        def hidden(azimuth: float) -> int:
            turn, tilt = np.radians([azimuth, camera.elevation])
            ahead = np.array(
                [np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]
            )
            eye, count = camera.lookat - camera.distance * ahead, 0
            for point in points[:: len(points) // 32 + 1]:
                way = self._mujoco.mj_ray(
                    self.model, self.data, eye, point - eye, groups, 1, -1, hit
                )
                count += 0 <= way < 0.98 and is_fixed[hit[0]]
            return int(count)

        camera.azimuth = min(
            (camera.azimuth + 45 * n for n in (0, 1, -1, 2, -2, 3, -3, 4)), key=hidden
        )

    def _panning(self, camera: Any, subject: Callable[[], Any]) -> Camera:
        in_view = camera.distance * math.tan(math.radians(self.model.vis.global_.fovy / 2))
        reach = max(_ROOM * in_view, np.linalg.norm(subject() - camera.lookat))

        def pan() -> Any:
            offset = subject() - camera.lookat
            if (distance := np.linalg.norm(offset)) > reach:
                camera.lookat += offset * (1 - reach / distance)
            return camera

        return pan


def _fill(owner: Any, names: list[str], content: bytes) -> None:
    offset = 0
    for name in names:
        array = getattr(owner, name)
        array.flat = np.frombuffer(content, array.dtype, array.size, offset)
        offset += array.nbytes
