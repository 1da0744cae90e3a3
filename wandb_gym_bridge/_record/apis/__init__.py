"""What is particular to each env library.

None of these files imports its library, or calls any code of the training env. That includes its
properties and its `__getattr__`, so they read an env with `field`.
"""

from __future__ import annotations

import importlib
import types
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .generic import Api

# A base class, and the file whose `Api` reads its envs.
# An env gets that of its nearest base. Kept episodes name the file, so rename none.
BASES = {
    "gymnasium.core.Env": "gymnasium",
    "gym.core.Env": "gym",
    "ale_py.env.AtariEnv": "atari",
    "ale_py.env.gym.AtariEnv": "atari",
    "shimmy.atari_env.AtariEnv": "atari",
    "highway_env.envs.common.abstract.AbstractEnv": "highway",
    "gymnasium_robotics.envs.robot_env.BaseRobotEnv": "robotics",
    "metaworld.sawyer_xyz_env.SawyerXYZEnv": "metaworld",
    "safety_gymnasium.builder.Builder": "safety_gymnasium",
    "dm_control.rl.control.Environment": "dm_control",
    "dm_control.composer.environment.Environment": "dm_control",
    "robosuite.environments.base.MujocoEnv": "robosuite",
    "pettingzoo.utils.env.AECEnv": "pettingzoo",
    "pettingzoo.utils.env.ParallelEnv": "pettingzoo",
}
FILES = frozenset({*BASES.values(), "generic", "batched_cartpole"})
# These only show another library's env as gymnasium's. It is the env inside that is followed.
ADAPTERS = (
    "ray.rllib.env.wrappers.pettingzoo_env.ParallelPettingZooEnv",
    "ray.rllib.env.wrappers.pettingzoo_env.PettingZooEnv",
    "robosuite.wrappers.gym_wrapper.GymWrapper",
    "shimmy.openai_gym_compatibility.GymV21CompatibilityV0",
    "shimmy.openai_gym_compatibility.GymV26CompatibilityV0",
)


def field(owner: Any, name: str, default: Any = None) -> Any:
    """A value that the object or its class holds. `default` stands for one that code would give."""
    kind = type(owner)
    if kind.__dictoffset__ and name in vars(owner):
        return vars(owner)[name]
    for base in kind.__mro__:
        if name in vars(base):
            value = vars(base)[name]
            if type(value) is types.MemberDescriptorType:  # a slot
                return getattr(owner, name, default)
            return default if hasattr(type(value), "__get__") else value
    return default


def path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def inherits(cls: type, *paths: str) -> bool:
    return any(path_of(base) in paths for base in cls.__mro__)


def file_for(cls: type) -> str:
    return next(filter(None, (BASES.get(path_of(base)) for base in cls.__mro__)), "generic")


def named(file: str) -> Api:
    """A new one, for one env."""
    if file not in FILES:
        raise ValueError(f"there is no Api called {file!r}")
    api: Api = importlib.import_module(f"{__name__}.{file}").Api()
    return api


def api_for(cls: type) -> Api:
    return named(file_for(cls))
