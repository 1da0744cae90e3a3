"""highway-env."""

from typing import Any

from . import gymnasium


class Api(gymnasium.Api):
    def steps_per_second(self, env: Any) -> float:
        return float(env.config["policy_frequency"])  # its `render_fps` is twice its real rate
