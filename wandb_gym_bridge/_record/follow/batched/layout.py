"""What a reader gives of a step, how that lies in the rings, and how it comes back to the host."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..infos import InfoReader, Name
from .devices import Array, Device
from .rings import Rings

Names = tuple[Name, ...]  # of an array's columns


class Step(NamedTuple):
    """Each array's first axis is the envs. They are copied at once, so an env may reuse them."""

    reward: Array
    terminated: Array
    truncated: Array
    numbers: Mapping[Names, Array]  # NaN where an env has none
    flags: Sequence[Name] = ()  # those of the numbers that are true or false
    is_idle: Array = None  # the envs that took no step, as this one was their reset
    was_reset: Array = None  # by the script, since the last step
    observations: Sequence[Array] = ()  # which are only searched for a NaN
    action: Array = None
    pose: Array = None  # whatever the reader's pictures are drawn from


class Block(NamedTuple):
    """Some rows in a row, on the host. Each array is rows by envs."""

    reward: Any
    terminated: Any
    truncated: Any
    is_idle: Any
    was_reset: Any
    numbers: Any  # rows by names by envs
    # By what may fail, such as "action": a value that is not finite where that has failed.
    checks: dict[str, Any]


class History(NamedTuple):
    """Of one episode, the last steps that it has taken. Each array's first axis is those."""

    rewards: Any
    numbers: Any
    actions: Any
    poses: Any


_HEAD = ("reward", "terminated", "truncated", "is_idle", "was_reset")


class Layout:
    """For one batch. A name keeps its column once it has been seen."""

    def __init__(self, device: Device, envs: int, resets_in_step: bool) -> None:
        self.infos = InfoReader()  # which has the names of the numbers, in their order
        self._device = device
        self._envs = envs
        self._resets_in_step = resets_in_step
        self._zeros = device.zeros(1, envs)
        self._missing: dict[Names, Array] = {}  # to stand for the numbers that a step lacks

    def parts_of(self, step: Step) -> dict[Hashable, Array]:
        """Each as columns by envs. All but the action and the pose go to the host."""
        parts: dict[Hashable, Array] = {
            name: self._zeros if (array := getattr(step, name)) is None else self._columns(array)
            for name in _HEAD
        }
        if step.observations:
            peaks = [self._device.xp.amax(self._columns(each), 0) for each in step.observations]
            parts.update({("observation", at): peak[None] for at, peak in enumerate(peaks)})
        for names in step.numbers:
            if names not in self._missing:
                self._admit(names, step.flags)
        for names, missing in self._missing.items():
            parts[names] = self._columns(step.numbers[names]) if names in step.numbers else missing
        if step.action is not None:
            parts["action"] = self._columns(step.action)
        if step.pose is not None:
            parts["pose"] = self._columns(step.pose)
        return parts

    def block_from(self, rings: Rings) -> Block:
        """The wide parts stay on the device, which only says whether they are finite."""
        xp, to_host = self._device.xp, self._device.to_host
        rows = rings.take_block()
        numbers = self._numbers_in(rings)
        narrow = to_host(rows[:, : numbers.stop])
        reward, *flags = (narrow[:, column] for column in range(len(_HEAD)))
        terminated, truncated, is_idle, was_reset = (flag != 0 for flag in flags)
        checks = {}
        for name in ("action", "pose"):
            if rings.widths.get(name):
                part = rows[:, rings.columns(name)]
                checks[name] = to_host(xp.maximum(xp.amax(part, 1), -xp.amin(part, 1)))
        # An observation's space may allow an infinity.
        has_nan = np.isnan(narrow[:, len(_HEAD) : numbers.start]).any(1)
        if self._resets_in_step:  # then that is the next episode's observation
            has_nan &= ~(terminated | truncated)
        checks["observation"] = np.where(has_nan, np.nan, 0)
        checks["reward"] = reward
        return Block(reward, terminated, truncated, is_idle, was_reset, narrow[:, numbers], checks)

    def history_from(self, rings: Rings, env: int, first_row: int, last_row: int) -> History:
        rows = rings.history(env, first_row, last_row)
        rows = rows[rows[:, _HEAD.index("is_idle")] == 0]
        return History(
            rewards=rows[:, _HEAD.index("reward")],
            numbers=rows[:, self._numbers_in(rings)],
            actions=rows[:, rings.columns("action")],
            poses=rows[:, rings.columns("pose")],
        )

    def _columns(self, array: Array) -> Array:
        return array.reshape(self._envs, -1).T

    def _admit(self, names: Names, flags: Sequence[Name]) -> None:
        is_new = not any(name in self.infos.names for name in names)
        if is_new and self.infos.has_room_for(len(names)):
            for name in names:
                self.infos.admit(name, name in flags)
            self._missing[names] = self._device.zeros(len(names), self._envs) + np.nan

    def _numbers_in(self, rings: Rings) -> slice:
        wide = rings.widths.get("action", 0) + rings.widths.get("pose", 0)
        stop = sum(rings.widths.values()) - wide
        return slice(stop - sum(rings.widths.get(names, 0) for names in self._missing), stop)
