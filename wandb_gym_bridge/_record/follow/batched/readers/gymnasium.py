"""A `VectorEnv` of gymnasium's that holds no envs, in numpy or torch."""

import math
from typing import Any

from ....._core import settings
from ....apis.inspecting import field
from ..description import Description
from ..devices import Array
from ..layout import Names, Step
from . import base
from .base import Autoreset, Methods

_CHOSEN = ("reset_mask", "env_idx", "env_ids")  # gymnasium's name, ManiSkill's and Isaac Lab's
_FINAL = "final_info"  # of the episodes that have just ended, where the rest is of their resets


class Reader(base.Reader):
    # Before gymnasium 1, a subclass wrote these halves of its `reset` and `step`.
    resets: Methods = ("reset", "reset_wait")
    sends: Methods = ("step_async",)
    steps = ("step", "step_wait")
    may_have_workers = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        declared = (field(env, "metadata") or {}).get("autoreset_mode")
        self.declares_autoreset = declared is not None or hasattr(type(env), "step_wait")
        if declared is not None:
            self.autoreset = Autoreset(getattr(declared, "value", declared))
        elif not self.declares_autoreset:
            self.autoreset = Autoreset.NEXT_STEP

    @classmethod
    def chosen_for_reset(cls, args: Any, kwargs: Any) -> Any:
        options = kwargs.get("options")
        given = {**kwargs, **(options if isinstance(options, dict) else {})}
        return next((given[key] for key in _CHOSEN if key in given), None)

    def begin(self, env: Any, result: Any) -> Description:
        if not self.declares_autoreset:
            settings.hint(
                f"{self.name} does not say when it resets an env, so a step with no reward after "
                "an episode's end is taken to be that reset. If it resets in the step that ends "
                'the episode, set metadata["autoreset_mode"] = AutoresetMode.SAME_STEP.'
            )
        return super().begin(env, result)

    def idle_envs(self, step: Step) -> Array:
        is_waiting = super().idle_envs(step)
        if self.declares_autoreset:
            return is_waiting
        return is_waiting & (step.reward == 0)

    def read(self, env: Any, result: Any, action: Any) -> Step:
        step = self.with_resets(self.step_of(result, action))
        info = result[4]
        if not (info and isinstance(info, dict)):
            return step
        numbers = self.numbers_in({key: each for key, each in info.items() if key != _FINAL})
        flags = self.flags_among(numbers)
        numbers = self._where_given(numbers, info)
        if final := self.numbers_in(info.get(_FINAL)):
            flags += self.flags_among(final)
            final = self._where_given(final, info[_FINAL])
            has_ended = step.terminated | step.truncated
            numbers = {
                names: self.device.xp.where(
                    has_ended, final.get(names, math.nan), numbers.get(names, math.nan)
                )
                for names in numbers | final
            }
        return step._replace(numbers=numbers, flags=flags)

    def _where_given(self, numbers: dict[Names, Array], info: Any) -> dict[Names, Array]:
        """gymnasium puts the mask of the envs that have a key under "_key"."""
        given: dict[Names, Array] = {}
        for (name,), array in numbers.items():
            mask = (info.get(name.group, {}) if name.group else info).get(f"_{name.key}")
            has_mask = self.is_batched(mask)
            given[name,] = self.device.xp.where(mask, array, math.nan) if has_mask else array
        return given
