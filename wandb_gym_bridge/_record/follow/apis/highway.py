"""highway-env."""

from typing import Any

from .gymnasium import Gymnasium


class Highway(Gymnasium):
    def steps_per_second(self, env: Any) -> float:
        return float(env.config["policy_frequency"])  # its `render_fps` is twice its real rate


API = Highway
