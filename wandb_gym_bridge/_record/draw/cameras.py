"""Where the camera of a MuJoCo scene stands, and how it moves."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ..apis.generic import FREE_CAMERA
from .scene import Scene

_ROOM = 0.6  # of the way from the picture's middle to its edge, where the agent drags the camera
_MARGIN = 1.15
# By which a view is judged.
_STATES = 24
_RAYS = 32
_TARGET = re.compile("target|goal", re.IGNORECASE)

Camera = Callable[[], Any]  # gives what `update_scene` takes, for the pose as it is


class _Judged(NamedTuple):
    cost: float
    azimuth: float
    distance: float


def choose(scene: Scene, name: str | int | None) -> Camera:
    """As the env points it, or else at what matters in the episode."""
    model = scene.model
    data = scene.data
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if name is None:
        return _framing(scene, camera)
    if (number := scene.camera_number(str(name))) not in (None, -1):
        return lambda: number
    if "free" in scene.view:  # as gymnasium begins
        camera = mujoco.MjvCamera()
        usual = {"lookat": np.median(data.geom_xpos, axis=0), "distance": model.stat.extent}
        for attribute, value in {**usual, **scene.view["free"]}.items():
            if attribute in (*FREE_CAMERA, "fixedcamid", "orthographic"):  # a file may give any
                setattr(camera, attribute, value)
    # The agent is taken to be the tree of bodies with the most joints.
    agent = np.bincount(model.body_rootid[model.dof_bodyid], minlength=1).argmax()
    return _panning(model, camera, lambda: data.subtree_com[agent])


def _panning(model: Any, camera: Any, subject: Callable[[], Any]) -> Camera:
    in_view = camera.distance * math.tan(math.radians(model.vis.global_.fovy / 2))
    reach = max(_ROOM * in_view, np.linalg.norm(subject() - camera.lookat))

    def pan() -> Any:
        offset = subject() - camera.lookat
        if (distance := np.linalg.norm(offset)) > reach:
            camera.lookat += offset * (1 - reach / distance)
        return camera

    return pan


def _framing(scene: Scene, camera: Any) -> Camera:
    """From the side where the subjects lie widest and walls hide least, as near as holds them."""
    model = scene.model
    data = scene.data
    chosen, places, radii = _subjects(scene)
    is_followed = np.ptp(places, (0, 1)).max() > 2 * (np.ptp(places, 1).max() + radii.max())
    if is_followed:  # it runs off, and needs room to drag the camera
        radii = radii + np.ptp(places, 1).max() / 2
        places = places - places.mean(1, keepdims=True) + places[0].mean(0)
    camera.lookat = (places.min((0, 1)) + places.max((0, 1))) / 2
    slope = math.tan(math.radians(model.vis.global_.fovy / 2))
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    hit = np.zeros(1, np.int32)
    aims = places[0, :: len(radii) // _RAYS + 1]

    def judge(azimuth: float) -> _Judged:
        turn, tilt = np.radians([azimuth, camera.elevation])
        ahead = np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
        right = np.array([np.sin(turn), -np.cos(turn), 0])
        x, y, z = ((places - camera.lookat) @ way for way in (right, np.cross(right, ahead), ahead))
        reach = np.maximum((abs(x) + radii) * scene.size[1] / scene.size[0], abs(y) + radii)
        distance = float((_MARGIN * reach / slope - z).max())
        eye = camera.lookat - distance * ahead
        hidden = 0
        for aim in aims:
            way = mujoco.mj_ray(model, data, eye, aim - eye, scene.options.geomgroup, 1, -1, hit)
            if 0 <= way < 0.98 and is_fixed[hit[0]]:
                hidden += 1
        width = np.ptp(x) / (np.ptp(places, (0, 1)).max() + radii.max())
        return _Judged(round(2 * hidden / len(aims) - width, 1), azimuth, distance)

    views = (judge(camera.azimuth + 45 * turns) for turns in (0, 1, -1, 2, -2, 3, -3, 4))
    best = min(views, key=lambda view: view.cost)
    camera.azimuth = best.azimuth
    camera.distance = best.distance
    model.vis.map.znear = min(model.vis.map.znear, camera.distance / 20 / model.stat.extent)
    if is_followed:
        return _panning(model, camera, lambda: _points(data)[chosen].mean(0))
    return lambda: camera


def _points(data: Any) -> Any:
    return np.nan_to_num(np.vstack([data.geom_xpos, data.site_xpos]))


def _subjects(scene: Scene) -> tuple[Any, Any, Any]:
    """The geoms and sites that move, lie loose or are targets: which, their paths and radii."""
    model = scene.model
    data = scene.data
    poses: list[Any] = []
    for state in scene.states[:: math.ceil(len(scene.states) / _STATES)][::-1]:
        scene.place(state)
        poses.insert(0, np.hstack([_points(data), np.vstack([data.geom_xmat, data.site_xmat])]))
    bodies = np.hstack([model.geom_bodyid, model.site_bodyid])
    names = [model.geom(n).name for n in range(model.ngeom)]
    names += [model.site(n).name for n in range(model.nsite)]
    matters = np.ptp(poses, 0).max(1) > 1e-3
    matters |= np.isin(bodies, model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)])
    names = [name + model.body(body).name for name, body in zip(names, bodies, strict=True)]
    matters |= [bool(_TARGET.search(name)) for name in names]
    groups = scene.options.geomgroup[model.geom_group.clip(0, 5)], model.site_group < 3
    radii = np.hstack([model.geom_rbound, model.site_size[:, 0]])  # a plane has none
    alphas = np.hstack([model.geom_rgba[:, 3], model.site_rgba[:, 3]])
    is_shown = np.hstack(groups) * alphas * radii > 0
    chosen = next((each for each in (matters & is_shown, is_shown) if each.any()), radii >= 0)
    return chosen, np.array(poses)[:, chosen, :3], radii[chosen]
