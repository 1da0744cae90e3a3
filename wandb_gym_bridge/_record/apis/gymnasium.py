"""gymnasium, with its own simulators and MiniGrid's."""

import functools
import pkgutil
from typing import Any, ClassVar

import numpy as np

from ..observations import checksum
from . import ADAPTERS, generic, inherits
from .generic import Role, View

# Not BipedalWalker, whose physics depends on its earlier episodes.
SIMULATORS = ("classic_control.", "toy_text.", "box2d.lunar_lander.", "box2d.car_racing.")
_WATCHED_WRAPPERS = (  # they end episodes, or change rewards
    "TimeLimit",
    "AtariPreprocessing",
    "RewardWrapper",
    "NormalizeReward",
    "NormalizeRewardV1",
)
# Attributes that are drawn when an env is made, or that outlast a reset.
_MAP = ("desc", "P", "initial_state_distrib")  # FrozenLake's
_WIND = ("wind_idx", "torque_idx")  # LunarLander's, before gymnasium 1


class Api(generic.Api):
    library: ClassVar[str] = "gymnasium"
    known: ClassVar[tuple[str, ...]] = (
        *(f"gymnasium.envs.{each}" for each in SIMULATORS),
        "minigrid.envs.",
    )

    def role(self, cls: type) -> Role:
        if inherits(cls, f"{self.library}.core.Wrapper"):
            # A patch slows each step, so the library's own get one only if they matter.
            is_own = str(getattr(cls.step, "__module__", "")).startswith(f"{self.library}.")  # type: ignore[attr-defined]
            matters = any(base.__name__ in _WATCHED_WRAPPERS for base in cls.__mro__)
            return "wrapper" if matters or not is_own else None
        # Before gymnasium 1, a vector env was an `Env` too.
        is_other = inherits(cls, f"{self.library}.vector.vector_env.VectorEnv", *ADAPTERS)
        return None if is_other else "env"

    def view(self, env: Any) -> View:
        given, view = vars(env), View()
        if renderer := given.get("mujoco_renderer"):
            # From gymnasium 1, the renderer has resolved the camera when it was made.
            own = {**given, **{k: v for k, v in vars(renderer).items() if v is not None}}
            camera, free = own.get("camera_id"), own.get("default_cam_config", {})
            view = View(
                camera=own.get("camera_name") or "track" if camera is None else camera,
                free={name: np.asarray(value).tolist() for name, value in free.items()},
                width=own.get("width"),
                height=own.get("height"),
                flags={int(flag): bool(on) for flag, on in own.get("_vopt", {}).items()},
            )
        elif asked := given.get("render_kwargs"):  # shimmy's, for dm_control
            view = View(width=asked.get("width", 320), height=asked.get("height", 240))
            view["camera"] = asked.get("camera_id", -1)
        return {**view, **super().view(env)}

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        creator = getattr(spec, "entry_point", None)
        if creator is None:
            return None
        creator = pkgutil.resolve_name(creator) if isinstance(creator, str) else creator
        kwargs = spec.kwargs if hasattr(spec, "kwargs") else spec._kwargs  # as in gym 0.21
        return functools.partial(creator, **kwargs)

    def after_reset(self, env: Any, start: Any) -> Any:
        names = {"FrozenLakeEnv": _MAP, "LunarLander": _WIND}.get(type(env).__name__, ())
        return start, {name: vars(env)[name] for name in names if name in vars(env)}

    def restart(self, env: Any, start: Any) -> Any:
        for name, value in start[1].items():
            vars(env)[name] = value - 1 if name in _WIND else value  # a lander's reset takes a step
        return super().restart(env, start[0])

    def checksum(self, observation: Any) -> int:
        is_screen = getattr(observation, "ndim", 0) == 3  # too large to read whole at each step
        return checksum(observation, sampled=is_screen and observation.size > 20_000)
