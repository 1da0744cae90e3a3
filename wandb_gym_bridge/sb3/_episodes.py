"""Counts episodes for SB3, where no `Monitor` does."""

from typing import Any

import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecMonitor,
    is_vecenv_wrapped,
)

from .._core.guard import warn


class EpisodeCounter:
    """For envs with no `Monitor`, fills the buffer from which SB3 derives `rollout/`."""

    def __init__(self) -> None:
        self.supplied = False
        self._needed = False
        self._counted_until = -1
        self._returns = np.zeros(0)
        self._lengths = np.zeros(0)

    def start(self, model: BaseAlgorithm) -> None:
        env = model.env
        assert env is not None
        can_ask = isinstance(env.unwrapped, DummyVecEnv | SubprocVecEnv)
        monitors = (Monitor, RecordEpisodeStatistics) if can_ask else ()
        self._needed = not is_vecenv_wrapped(env, VecMonitor) and not any(
            any(env.env_is_wrapped(monitor)) for monitor in monitors
        )
        if self._needed and can_ask:  # any other VecEnv may report episodes in its own way
            self._explain(model)
        if model.num_timesteps != self._counted_until or len(self._returns) != env.num_envs:
            # A model that goes on learning may be in mid-episode, with a sum that we missed.
            self._returns = np.full(env.num_envs, np.nan if model.num_timesteps else 0.0)
            self._lengths = np.zeros(env.num_envs)

    def on_step(self, model: BaseAlgorithm, variables: dict[str, Any]) -> None:
        if not self._needed or "dones" not in variables:
            return
        normalizer = model.get_vec_normalize_env()
        self._returns += normalizer.get_original_reward() if normalizer else variables["rewards"]
        self._lengths += 1
        self._counted_until = model.num_timesteps
        for index in np.flatnonzero(variables["dones"]):
            total = float(self._returns[index])
            length = int(self._lengths[index])
            self._returns[index] = 0
            self._lengths[index] = 0
            if "episode" not in variables["infos"][index] and not np.isnan(total):
                self._explain(model)
                assert model.ep_info_buffer is not None
                model.ep_info_buffer.append({"r": round(total, 6), "l": length})

    def _explain(self, model: BaseAlgorithm) -> None:
        self.supplied = True
        warn(
            f"The VecEnv of {model.n_envs} has no Monitor, so SB3 logs no rollout/ values. "
            "Wrap it in VecMonitor, inside any VecNormalize. "
            "The callback counts episodes in the meantime."
        )
