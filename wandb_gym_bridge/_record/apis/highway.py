"""highway-env."""

from typing import Any

from . import gymnasium
from .inspecting import field


class Api(gymnasium.Api):
    def steps_per_second(self, env: Any) -> float:
        """Its `render_fps` is twice its real rate."""
        return float(field(env, "config")["policy_frequency"])
