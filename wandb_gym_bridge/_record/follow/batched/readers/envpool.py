"""envpool's envs with gymnasium's API, synchronous or not."""

from typing import Any

from ..description import Description
from ..devices import Device
from . import pools


class Reader(pools.Reader):
    resets = ("reset", "async_reset")

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        config = env.config
        if config["max_num_players"] > 1:
            raise ValueError("its envs have several players")
        family = type(env).__name__.removesuffix("GymnasiumEnvPool")
        task = config.get("task") or config.get("task_name")
        self.name = f"{family}/{task}" if task else family
        self._is_atari = family == "Atari"

    def describe(self, env: Any, device: Device) -> Description:
        longest = min(env.config["max_episode_steps"], 100_000)  # its default is the largest int
        return super().describe(env, device)._replace(longest_episode=longest)

    @classmethod
    def chosen_for_reset(cls, args: Any, kwargs: Any) -> Any:
        envs = args[0] if args else kwargs.get("env_id")
        return super().chosen_for_reset(args, kwargs) if envs is None else envs

    def as_games(self, result: Any) -> Any:
        if not self._is_atari:
            return result
        observation, _clipped, _lost_life, truncated, info = result
        others = {key: each for key, each in info.items() if key not in ("reward", "terminated")}
        return observation, info["reward"], info["terminated"], truncated, others
