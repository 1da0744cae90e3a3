"""highway-env, whose scripts change its `config` at any time."""

import functools
import re
from typing import Any

from ..traces import plain
from ..traces.setups import Start
from . import gymnasium
from .generic import RenderCall
from .inspecting import field

_OWN_CLASS = re.compile(r"highway_env(\.[a-z]\w*)+\.[A-Z]\w*", re.ASCII)


class Api(gymnasium.Api):
    known = ("highway_env.envs.",)
    unchecked = frozenset({"config"})  # which `restart` sets

    def steps_per_second(self, env: Any) -> float:
        """Its `render_fps` is twice its real rate."""
        return float(field(env, "config")["policy_frequency"])

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        maker = super().maker(env, spec)
        if maker is None or not _is_inert(field(env, "config")):
            return None
        return functools.partial(maker.func)

    def before_reset(self, env: Any, seed: Any = None, options: Any = None, **more: Any) -> Start:
        others = {name: value for name, value in (options or {}).items() if name != "config"}
        return super().before_reset(env, seed, others or None, **more)

    def after_reset(self, env: Any, start: Any) -> Start:
        start = super().after_reset(env, start)
        start.more = plain.copy_of(field(env, "config"))
        return start  # type: ignore[no-any-return]

    def restart(self, env: Any, start: Start) -> Any:
        if not _is_inert(start.more):
            raise ValueError("its config names a file, or a class that is not highway-env's")
        env.config = {**plain.copy_of(start.more), "offscreen_rendering": True}
        return super().restart(env, Start(start.arguments, start.generator))

    def call_for(self, env: Any, mode: str) -> RenderCall:
        """Its `render` switches this on, after which each step would render by itself."""
        call = super().call_for(env, mode)
        call.attributes["enable_auto_render"] = field(env, "enable_auto_render")
        return call


def _is_inert(config: dict[str, Any]) -> bool:
    """It may name highway-env's own classes, as that of the other vehicles."""
    return all(
        plain.is_inert_as(name, value) or (type(value) is str and _OWN_CLASS.fullmatch(value))
        for name, value in plain.copy_of(config).items()
    )
