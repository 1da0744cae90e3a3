"""Meta-World, where all tasks have one id."""

import sys
from typing import Any

from . import gymnasium
from .generic import View


class Api(gymnasium.Api):
    def name(self, env: Any, spec: Any) -> str:
        tasks = getattr(sys.modules.get("metaworld.env_dict"), "ALL_V3_ENVIRONMENTS", {})
        return next((name for name, cls in tasks.items() if cls is type(env)), type(env).__name__)

    def view(self, env: Any) -> View:
        """It sets up no free camera, and from gymnasium's default the arm hides the goal."""
        view = super().view(env)
        aside = {"lookat": [0, 0.6, 0.15], "distance": 1.5, "azimuth": 205, "elevation": -25}
        return {**view, "free": view.get("free") or aside}
