"""What is particular to each env library.

None of these files imports its library, or calls any code of the training env. That includes its
properties and its `__getattr__`, so they read an env with `inspecting.field`.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from .inspecting import path_of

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
