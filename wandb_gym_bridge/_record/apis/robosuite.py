"""robosuite, and what is built on it, such as LIBERO and RoboCasa."""

import inspect
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from ..._core import patching, process_state
from ..._core.guard import guarded
from ..._core.patching import Function
from . import generic
from .generic import Step, View
from .inspecting import field

_CHECK = "_check_success"
# The `Api` of each followed env, by the env's id.
_watching = process_state.part(weakref.WeakValueDictionary[int, "Api"])


class Api(generic.Api):
    """A check of success may advance a task's timer, so we see the env's own and make none."""

    def __init__(self) -> None:
        super().__init__()
        self.success: Any = None
        self.checked_step: int | None = None  # the env's `timestep` at that check

    def name(self, env: Any, spec: Any) -> str:
        """LIBERO has a class for each kind of scene, and a file for each task."""
        task_file = field(env, "bddl_file_name")
        return Path(task_file).stem if task_file else super().name(env, spec)

    def read_reset(self, env: Any, result: Any) -> Any:
        self.checked_step = None
        _watching()[id(env)] = self
        owner = next(base for base in type(env).__mro__ if _CHECK in vars(base))
        if inspect.isfunction(vars(owner)[_CHECK]):
            patching.wrap(owner, _CHECK, patching.around(_check_success))
        return super().read_reset(env, result)

    def read_step(self, env: Any, action: Any, result: Any) -> Step:
        observation, reward, done, info = result
        if self.checked_step == field(env, "timestep", -1):
            info = {**info, "success": self.success}
        # The attribute tells of the horizon. LIBERO returns its success in place of that.
        is_limit = bool(done and field(env, "done", True))
        return observation, reward, bool(done) and not is_limit, is_limit, info

    def view(self, env: Any) -> View:
        shows_collisions = int(field(env, "render_collision_mesh", False))
        shows_visuals = int(field(env, "render_visual_mesh", True))
        view = View(geom_groups=[shows_collisions, shows_visuals, 1, 0, 0, 0])
        if camera := field(env, "render_camera"):  # a name, or in later releases a list of them
            view["camera"] = str(np.ravel(camera)[0])
        return view


def _check_success(original: Function, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    success = original(env, *args, **kwargs)
    with guarded("read the success of", type(env).__name__):
        if api := _watching().get(id(env)):
            api.success = success
            api.checked_step = field(env, "timestep")
    return success
