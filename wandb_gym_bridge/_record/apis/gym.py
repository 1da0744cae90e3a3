"""gym 0.21 to 0.26."""

import inspect
import sys
from typing import Any

from . import gymnasium
from .generic import RenderCall, View
from .inspecting import field, inherits


class Api(gymnasium.Api):
    library = "gym"
    known = tuple(f"gym.envs.{each}" for each in gymnasium.SIMULATORS)

    def name(self, env: Any, spec: Any) -> str:
        """In 0.22 and 0.23, `spec.id` is a property that joins these parts."""
        namespace, name, version = (field(spec, part) for part in ("namespace", "name", "version"))
        if field(spec, "id") or not name:
            return super().name(env, spec)
        prefix = "" if namespace is None else f"{namespace}/"
        suffix = "" if version is None else f"-v{version}"
        return f"{prefix}{name}{suffix}"

    def view(self, env: Any) -> View:
        if not inherits(type(env), "gym.envs.mujoco.mujoco_env.MujocoEnv"):
            return super().view(env)
        module = sys.modules.get(type(env).__module__, sys)
        return gymnasium.mujoco_env_view(vars(env), vars(module).get("DEFAULT_CAMERA_CONFIG", {}))

    def call_for(self, env: Any, mode: str) -> RenderCall:
        """0.25 hides `render` in a closure, and under a `render_mode` gives old frames."""
        render = inspect.unwrap(type(env).render)
        hidden = inspect.getclosurevars(render).nonlocals.get("render_func")
        if hidden and "mode" in inspect.signature(hidden).parameters:
            return RenderCall({"mode": mode}, {"render_mode": None})
        return super().call_for(env, mode)
