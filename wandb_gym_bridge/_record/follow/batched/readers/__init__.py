"""What is particular to each library of batched envs. None of these files imports its library."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ....apis.inspecting import path_of

if TYPE_CHECKING:
    from .base import Reader

_GYMNASIUM = "gymnasium.vector"
_SB3 = "stable_baselines3.common.vec_env"
# A base class, and the file whose `Reader` reads its envs. An env gets that of its nearest base.
# None is for a class that only holds other envs, which are followed in its place.
BASES = {
    f"{_GYMNASIUM}.vector_env.VectorEnv": "gymnasium",
    f"{_GYMNASIUM}.vector_env.VectorWrapper": None,
    f"{_GYMNASIUM}.vector_env.VectorEnvWrapper": None,
    f"{_GYMNASIUM}.sync_vector_env.SyncVectorEnv": None,
    f"{_GYMNASIUM}.async_vector_env.AsyncVectorEnv": None,
    f"{_SB3}.base_vec_env.VecEnv": "sb3",
    f"{_SB3}.base_vec_env.VecEnvWrapper": None,
    f"{_SB3}.dummy_vec_env.DummyVecEnv": None,
    f"{_SB3}.subproc_vec_env.SubprocVecEnv": None,
    "gymnasium.envs.classic_control.cartpole.CartPoleVectorEnv": "cartpole",
    "ale_py.vector_env.AtariVectorEnv": "pools",
    "envpool.python.gymnasium_envpool.GymnasiumEnvPoolMixin": "envpool",
    "isaaclab.envs.direct_rl_env.DirectRLEnv": "isaac_lab",
    "isaaclab.envs.manager_based_rl_env.ManagerBasedRLEnv": "isaac_lab",
    "mjlab.envs.manager_based_rl_env.ManagerBasedRlEnv": "mjlab",
}


def reader_for(cls: type) -> type[Reader] | None:
    paths = (path for path in map(path_of, cls.__mro__) if path in BASES)
    file = BASES.get(next(paths, ""))
    return importlib.import_module(f"{__name__}.{file}").Reader if file else None
