"""What is particular to each env library. None of these files imports its library."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .generic import Api

# A base class, and the file whose `Api` reads its envs.
# An env gets that of its nearest base. Kept episodes name the file, so rename none.
BASES = {
    "gymnasium.core.Env": "gymnasium",
    "gym.core.Env": "gym",
    "ale_py.env.AtariEnv": "atari",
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
# These only show another library's env as gymnasium's. It is the env inside that is followed.
ADAPTERS = (
    "robosuite.wrappers.gym_wrapper.GymWrapper",
    "shimmy.openai_gym_compatibility.GymV21CompatibilityV0",
    "shimmy.openai_gym_compatibility.GymV26CompatibilityV0",
)


def path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def inherits(cls: type, *paths: str) -> bool:
    return any(path_of(base) in paths for base in cls.__mro__)


def file_for(cls: type) -> str:
    return next(filter(None, (BASES.get(path_of(base)) for base in cls.__mro__)), "generic")


def named(file: str) -> Api:
    """A new one, for one env."""
    api: Api = importlib.import_module(f"{__name__}.{file}").Api()
    return api


def api_for(cls: type) -> Api:
    return named(file_for(cls))
