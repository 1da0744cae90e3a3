"""gymnasium, with its own simulators and MiniGrid's."""

import functools
import pkgutil
import sys
import zlib
from typing import Any, ClassVar

import numpy as np

from ..traces.observations import checksum
from ..traces.setups import Start
from . import generic
from .generic import Role, View
from .inspecting import field, inherits

# Not BipedalWalker, whose physics depends on its earlier episodes.
SIMULATORS = ("classic_control.", "toy_text.", "box2d.lunar_lander.", "box2d.car_racing.")
_WATCHED_WRAPPERS = (  # they end episodes, or change rewards
    "TimeLimit",
    "AtariPreprocessing",
    "RewardWrapper",
    "NormalizeReward",
    "NormalizeRewardV1",
)
# These only show another library's env as gymnasium's. It is the env inside that is followed.
_ADAPTERS = (
    "ray.rllib.env.wrappers.pettingzoo_env.ParallelPettingZooEnv",
    "ray.rllib.env.wrappers.pettingzoo_env.PettingZooEnv",
    "robosuite.wrappers.gym_wrapper.GymWrapper",
    "shimmy.openai_gym_compatibility.GymV21CompatibilityV0",
    "shimmy.openai_gym_compatibility.GymV26CompatibilityV0",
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
    # Taxi's `render` sets the first, at steps that a video may skip.
    unchecked: ClassVar[frozenset[str]] = frozenset({"taxi_orientation", *_MAP})

    def role(self, cls: type) -> Role:
        if inherits(cls, f"{self.library}.core.Wrapper"):
            # A patch slows each step, so the library's own get one only if they matter.
            is_own = str(getattr(cls.step, "__module__", "")).startswith(f"{self.library}.")  # type: ignore[attr-defined]
            matters = any(base.__name__ in _WATCHED_WRAPPERS for base in cls.__mro__)
            return "wrapper" if matters or not is_own else None
        # Before gymnasium 1, a vector env was an `Env` too.
        is_other = inherits(cls, f"{self.library}.vector.vector_env.VectorEnv", *_ADAPTERS)
        return None if is_other else "env"

    def view(self, env: Any) -> View:
        given = vars(env)
        view = View()
        if (renderer := given.get("mujoco_renderer")) is not None:
            flag_named = sys.modules["mujoco"].mjtVisFlag
            # From gymnasium 1, the renderer has resolved the camera when it was made.
            own = {**given, **{k: v for k, v in vars(renderer).items() if v is not None}}
            view = mujoco_env_view(own, own.get("default_cam_config", {}))
            flags = own.get("_vopt", {})
            view["flags"] = {flag_named(int(flag)).name: bool(on) for flag, on in flags.items()}
        elif asked := given.get("render_kwargs"):  # shimmy's, for dm_control
            view = View(width=asked.get("width", 320), height=asked.get("height", 240))
            view["camera"] = asked.get("camera_id", -1)
        return {**view, **super().view(env)}

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        creator = field(spec, "entry_point")
        if creator is None:
            return None
        creator = pkgutil.resolve_name(creator) if isinstance(creator, str) else creator
        kwargs = field(spec, "kwargs", field(spec, "_kwargs", {}))  # the latter in gym 0.21
        return functools.partial(creator, **kwargs)

    def has_few_numbers(self, env: Any) -> bool:
        return type(env).__module__.startswith(f"{self.library}.envs.classic_control.")

    def after_reset(self, env: Any, start: Any) -> Start:
        names = {"FrozenLakeEnv": _MAP, "LunarLander": _WIND}.get(type(env).__name__, ())
        start.more = {name: vars(env)[name] for name in names if name in vars(env)}
        return super().after_reset(env, start)

    def restart(self, env: Any, start: Start) -> Any:
        for name, value in (start.more or {}).items():
            if name in _MAP:
                vars(env)[name] = value
            elif name in _WIND:
                vars(env)[name] = value - 1  # a lander's reset takes a step
        return super().restart(env, start)

    def checksum(self, observation: Any) -> int:
        dimensions = getattr(observation, "ndim", 0)
        if dimensions == 1 and type(observation) is np.ndarray and observation.dtype.kind == "f":
            return zlib.crc32(observation.tobytes())  # as `checksum` would, without a call
        is_screen = dimensions == 3  # too large to read whole at each step
        return checksum(observation, sampled=is_screen and observation.size > 20_000)


def mujoco_env_view(attributes: dict[str, Any], free: dict[str, Any]) -> View:
    """As `MujocoEnv` chooses its camera, in gymnasium and in gym."""
    camera = attributes.get("camera_id")
    if camera is None:
        camera = attributes.get("camera_name") or "track"
    return View(
        camera=camera,
        free={name: np.asarray(value).tolist() for name, value in free.items()},
        width=attributes.get("width"),
        height=attributes.get("height"),
    )
