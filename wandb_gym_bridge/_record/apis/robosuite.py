"""robosuite, and what is built on it."""

from typing import Any

import numpy as np

from . import generic
from .generic import Step, View


class Api(generic.Api):
    def read_step(self, env: Any, action: Any, result: Any) -> Step:
        observation, reward, done, info = result
        return observation, reward, False, bool(done), {**info, "success": env._check_success()}

    def view(self, env: Any) -> View:
        groups = [int(env.render_collision_mesh), int(env.render_visual_mesh), 1, 0, 0, 0]
        view = View(geom_groups=groups)
        if env.render_camera:  # a name, or in later releases a list of them
            view["camera"] = str(np.ravel(env.render_camera)[0])
        return view
