"""What all readers share: which envs wait for a reset, and the numbers in a batched `info`."""

import abc
import enum
from typing import Any

from ....._core import settings
from ....apis.inspecting import field
from ...infos import MAX_KEYS, Name, name_of
from ..description import Description
from ..devices import Array, Device, device_of
from ..layout import Names, Step
from ..pictures import Pictures

USUAL_LONGEST_EPISODE = 2000  # steps, for an env that does not say
_MOST_AXES = 3  # of an observation that is searched for a NaN. Images would cost too much

Methods = tuple[str, ...]


class Autoreset(enum.Enum):
    """With gymnasium's values."""

    SAME_STEP = "SameStep"
    NEXT_STEP = "NextStep"
    DISABLED = "Disabled"


class Reader(abc.ABC):
    """For one env, which it must not keep alive. It is made after a call of that has returned."""

    # The env's methods that it sees.
    resets: Methods = ("reset",)
    sends: Methods = ()  # which are given the action of the next step
    steps: Methods = ("step",)
    may_have_workers = False  # with envs in them
    cure = "If it can render, gymnasium.wrappers.vector.RecordVideo makes its videos."

    def __init__(self, env: Any) -> None:
        self.name = str(field(field(env, "spec"), "id") or type(env).__name__)
        self.autoreset = Autoreset.SAME_STEP
        # From the first step on, as the rewards tell where the arrays lie.
        self.device = Device()
        self.envs = 0
        self._was_reset: Array = None
        self._is_waiting: Array = None
        self._begins_at_reset = False

    def begin(self, env: Any, result: Any) -> Description:
        """At the first step."""
        self.device = device = device_of(result[1])
        self.envs = self.count_envs(env, result)
        with device.unobserved():
            self._is_waiting = device.zeros(self.envs) != 0
            self._was_reset = ~self._is_waiting if self._begins_at_reset else None
            batch = self.describe(env, device)
        if batch.pictures.refusal:
            settings.hint(batch.pictures.refusal)
        return batch

    def count_envs(self, env: Any, result: Any) -> int:
        return len(result[1])

    def describe(self, env: Any, device: Device) -> Description:
        refusal = (
            f"{self.name} has no videos, as record keeps only the numbers of such an env. "
            f"{self.cure}"
        )
        limit = field(env, "max_episode_steps") or field(field(env, "spec"), "max_episode_steps")
        longest = limit if isinstance(limit, int) else USUAL_LONGEST_EPISODE
        resets_in_step = self.autoreset is Autoreset.SAME_STEP
        return Description(self.name, self.envs, device, longest, Pictures(refusal), resets_in_step)

    @classmethod
    def chosen_for_reset(cls, args: Any, kwargs: Any) -> Any:
        """The indexes or the mask of the envs that a call resets, or None for all. Before it."""
        return None

    def note_reset(self, env: Any, chosen: Any, result: Any) -> None:
        self._begins_at_reset |= chosen is None
        if not self.envs:
            return
        with self.device.unobserved():
            is_reset = self.device.zeros(self.envs) != 0
            is_reset[slice(None) if chosen is None else self._indexes(chosen)] = True
            self._is_waiting = self._is_waiting & ~is_reset
            self._was_reset = is_reset if self._was_reset is None else is_reset | self._was_reset

    @abc.abstractmethod
    def read(self, env: Any, result: Any, action: Any) -> Step:
        """Of each step, after `begin`. It must not wait for the device."""

    def with_resets(self, step: Step) -> Step:
        """By `autoreset`, and by the calls since the last step."""
        was_reset = self.take_resets()
        if self.autoreset is Autoreset.SAME_STEP:
            return step._replace(was_reset=was_reset)
        is_idle = self.idle_envs(step)
        has_ended = (step.terminated | step.truncated) & ~is_idle
        self._is_waiting = has_ended
        if self.autoreset is Autoreset.DISABLED:
            self._is_waiting = has_ended | is_idle
        return step._replace(is_idle=is_idle, was_reset=was_reset)

    def take_resets(self) -> Array:
        """The mask of the envs that were reset since the last step, if any were."""
        was_reset, self._was_reset = self._was_reset, None
        self._begins_at_reset = False
        return was_reset

    def idle_envs(self, step: Step) -> Array:
        return self._is_waiting

    def step_of(self, result: Any, action: Any) -> Step:
        """From gymnasium's five values, but for `info`."""
        observation, reward, terminated, truncated, _ = result
        rewards = self.device.array(reward).reshape(self.envs, -1)
        if rewards.shape[1] != 1:
            raise ValueError(f"it gives {rewards.shape[1]} rewards for each env")
        return Step(
            reward=rewards[:, 0],
            terminated=self._flags(terminated),
            truncated=self._flags(truncated),
            numbers={},
            observations=self._floats_in(observation),
            action=action if self.is_batched(action) else None,
        )

    def is_batched(self, value: Any) -> bool:
        return self.device.holds_numbers(value) and value.shape[:1] == (self.envs,)

    def numbers_in(self, info: Any, group: str = "") -> dict[Names, Array]:
        """The arrays with one number for each env, also in a nested dict."""
        numbers: dict[Names, Array] = {}
        for key, value in list(info.items())[:MAX_KEYS] if isinstance(info, dict) else ():
            name = name_of((group, key))
            if name is None or name.key.startswith("_"):
                continue
            if isinstance(value, dict) and not group:
                numbers.update(self.numbers_in(value, name.key))
            elif self.is_batched(value) and value.shape[1:] in ((), (1,)):
                numbers[name,] = value.reshape(self.envs)
        return numbers

    def flags_among(self, numbers: dict[Names, Array]) -> list[Name]:
        return [name for (name,), array in numbers.items() if self.device.is_boolean(array)]

    def _flags(self, values: Any) -> Array:
        array = self.device.array(values).reshape(self.envs)
        return array if self.device.is_boolean(array) else array != 0

    def _floats_in(self, observation: Any) -> list[Array]:
        if isinstance(observation, dict | tuple):
            parts = observation.values() if isinstance(observation, dict) else observation
            return [array for part in parts for array in self._floats_in(part)]
        is_floats = self.is_batched(observation) and self.device.is_floating(observation)
        is_searched = is_floats and all(observation.shape) and observation.ndim <= _MOST_AXES
        return [observation] if is_searched else []

    def _indexes(self, chosen: Any) -> Any:
        return chosen if isinstance(chosen, slice) else self.device.array(chosen)
