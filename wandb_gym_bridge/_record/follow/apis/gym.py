"""gym 0.21 to 0.26."""

from __future__ import annotations

import sys
from typing import Any

from .gymnasium import SIMULATORS, Gymnasium


class Gym(Gymnasium):
    library = "gym"
    known = tuple(f"gym.envs.{each}" for each in SIMULATORS)

    def render(self, env: Any, mode: str) -> Any:
        if not sys.modules["gym"].__version__.startswith("0.25"):
            return super().render(env, mode)
        # It hides the signature of `render`, and with a `render_mode` gives a list of old frames.
        vars(env)["render_mode"] = None
        return env.render(mode=mode)


API = Gym
