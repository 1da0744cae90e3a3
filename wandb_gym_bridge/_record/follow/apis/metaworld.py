"""Meta-World, where all tasks have one id."""

from __future__ import annotations

import sys
from typing import Any

from .gymnasium import Gymnasium


class MetaWorld(Gymnasium):
    def name(self, env: Any, spec: Any) -> str:
        tasks = getattr(sys.modules.get("metaworld.env_dict"), "ALL_V3_ENVIRONMENTS", {})
        return next((name for name, cls in tasks.items() if cls is type(env)), type(env).__name__)


API = MetaWorld
