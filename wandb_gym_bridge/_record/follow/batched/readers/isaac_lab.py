"""Isaac Lab's envs. Their managers name each term of the reward, and each reason to end."""

from typing import Any

from ...infos import Name, as_text
from ..description import Description
from ..devices import Array, Device
from ..layout import Names, Step
from ..outcomes import ENDINGS, TERMS
from . import base


class Reader(base.Reader):
    resets: base.Methods = ("reset", "reset_to")
    cure = "Start it with --video, and name that folder with --watch."

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._has_managers = "reward_manager" in vars(env)  # which a `DirectRLEnv` has not
        self._terms: Names = ()
        self._endings: Names = ()
        self._scale = 1.0

    @classmethod
    def chosen_for_reset(cls, args: Any, kwargs: Any) -> Any:
        return args[1] if len(args) > 1 else kwargs.get("env_ids")

    def describe(self, env: Any, device: Device) -> Description:
        if self._has_managers:
            rewards = env.reward_manager
            self._terms = _named(TERMS, rewards.active_terms)
            self._endings = _named(ENDINGS, env.termination_manager.active_terms)
            self._scale = env.step_dt if getattr(rewards, "_scale_by_dt", True) else 1.0
        batch = super().describe(env, device)
        return batch._replace(
            longest_episode=int(env.max_episode_length), declares_terms=self._has_managers
        )

    def read(self, env: Any, result: Any, action: Any) -> Step:
        step = self.with_resets(self.step_of(result, action))
        if not self._has_managers:
            numbers = self.numbers_in(result[4])
            numbers.pop((Name("", "time_outs"),), None)  # which rsl_rl's wrapper leaves there
            return step._replace(numbers=numbers, flags=self.flags_among(numbers))
        numbers = self._endings_in(env.termination_manager._term_dones)
        if self._terms:
            numbers[self._terms] = env.reward_manager._step_reward * self._scale
        return step._replace(numbers=numbers)

    def _endings_in(self, dones: Any) -> dict[Names, Array]:
        """They are one tensor from Isaac Lab 2.2 on."""
        if isinstance(dones, dict):
            return {(name,): each for name, each in zip(self._endings, dones.values(), strict=True)}
        return {self._endings: dones} if self._endings else {}


def _named(group: str, keys: list[str]) -> Names:
    return tuple(Name(group, as_text(key)) for key in keys)
