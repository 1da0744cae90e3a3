"""Draws poses, with MuJoCo alone. Import it only once OpenGL is set up."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..traces.setups import PoseState
from ..traces.trace import Draw, Trace, Undrawable
from . import cameras
from .request import Look
from .scene import Scene


def play(trace: Trace, look: Look, warnings: list[str]) -> Iterator[Draw]:
    scene = Scene(trace)
    names = [name.strip() for name in (look.cameras or "").split(",")]
    if unknown := [name for name in names if name and scene.camera_number(name) is None]:
        has = ", ".join(trace.setup.cameras) or "none"
        problem = f"{trace.name} has no camera {unknown[0]!r}. Its model has: {has}."
        if look.is_unhurried or look.every_step:  # a person has asked for it
            raise Undrawable(problem)
        warnings.append(f"{problem} Its videos show the default view.")
        names = [""]
    chosen = [cameras.choose(scene, name or scene.view.get("camera")) for name in names]
    scene.set_quality(look)

    def draw(state: PoseState) -> Any:
        scene.place(state)
        if not look.is_unhurried:  # without a GPU, these are nine tenths of a frame's cost
            scene.model.light_castshadow[:] = 0
            scene.model.mat_reflectance[:] = 0
        return np.hstack([scene.picture(camera()) for camera in chosen])

    return (functools.partial(draw, state) for state in trace.states)
