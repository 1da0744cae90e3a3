"""ale-py's vector env, and any pool whose step may give only the envs that `env_id` names."""

from typing import Any

import numpy as np

from ...infos import Name
from ..layout import Step
from . import gymnasium
from .base import Autoreset, Methods


class Reader(gymnasium.Reader):
    resets: Methods = ("reset",)
    sends = ()
    steps = ("step", "recv")
    cure = "Send frames of its observations with wandb_gym_bridge.log_video."

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        # ale-py writes this into its class's metadata, where the last env's stands for all.
        mode = vars(env).get("autoreset_mode", Autoreset.NEXT_STEP)
        self.autoreset = Autoreset(mode.value)
        self.declares_autoreset = True
        self._is_owed_reset = np.zeros(env.num_envs, bool)  # whose next result is of a reset

    def count_envs(self, env: Any, result: Any) -> int:
        return len(self._is_owed_reset)

    def note_reset(self, env: Any, chosen: Any, result: Any) -> None:
        super().note_reset(env, chosen, result)
        self._is_owed_reset[slice(None) if chosen is None else chosen] = True
        if result is not None:
            self._is_owed_reset[result[1]["env_id"]] = False

    def with_resets(self, step: Step) -> Step:
        """`read` knows which envs are idle."""
        return step._replace(was_reset=self.take_resets())

    def read(self, env: Any, result: Any, action: Any) -> Step:
        envs = result[4]["env_id"]
        is_idle = np.ones(self.envs, bool)
        is_idle[envs] = self._is_owed_reset[envs]
        has_ended = result[2] | result[3]
        self._is_owed_reset[envs] = has_ended & (self.autoreset is Autoreset.NEXT_STEP)
        if len(envs) < self.envs:  # the action is for other envs than those that have answered
            action = None
        *values, action = self._spread((*self.as_games(result), action), envs)
        step = super().read(env, values, action)
        numbers = {names: each for names, each in step.numbers.items() if not _is_index(names[0])}
        return step._replace(is_idle=is_idle, numbers=numbers)

    def as_games(self, result: Any) -> Any:
        """With the simulator's own rewards and ends, where the pool tells them."""
        return result

    def _spread(self, value: Any, envs: Any) -> Any:
        """With a place for every env. Images are left out, as they hold no NaN."""
        if isinstance(value, dict):
            return {key: self._spread(each, envs) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(self._spread(each, envs) for each in value)
        if not isinstance(value, np.ndarray) or value.dtype == np.uint8:
            return None
        spread = np.zeros((self.envs, *value.shape[1:]), value.dtype)
        spread[envs] = value
        return spread


def _is_index(name: Name) -> bool:
    return name.key == "env_id"
