"""gym 0.21 to 0.26."""

import inspect
from typing import Any

from . import gymnasium


class Api(gymnasium.Api):
    library = "gym"
    known = tuple(f"gym.envs.{each}" for each in gymnasium.SIMULATORS)

    def render(self, env: Any, mode: str) -> Any:
        """0.25 hides `render` in a closure, and under a `render_mode` gives old frames."""
        hidden = inspect.getclosurevars(type(env).render).nonlocals.get("render_func")
        if not hidden or "mode" not in inspect.signature(hidden).parameters:
            return super().render(env, mode)
        vars(env)["render_mode"] = None
        return env.render(mode=mode)
