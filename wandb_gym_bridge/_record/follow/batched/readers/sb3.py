"""A `VecEnv` of Stable-Baselines3's that holds no envs."""

import math
from typing import Any

import numpy as np

from ...infos import FLAG_TYPES, MAX_KEYS, NUMBER_TYPES, Name, name_of
from ..layout import Names, Step
from . import base

_TIME_LIMIT = "TimeLimit.truncated"


class Reader(base.Reader):
    sends = ("step_async",)
    steps = ("step", "step_wait")
    may_have_workers = True
    cure = "If it can render, VecVideoRecorder makes its videos."

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._names: dict[Any, Name] = {}  # of the numbers in its infos, by key
        self._flag_names: list[Name] = []

    def read(self, env: Any, result: Any, action: Any) -> Step:
        observation, reward, done, infos = result
        done = self.device.to_host(self.device.array(done)).reshape(self.envs) != 0
        ended = np.flatnonzero(done).tolist()
        truncated = np.zeros(self.envs, bool)
        truncated[ended] = [bool(infos[index].get(_TIME_LIMIT)) for index in ended]
        for index in (0, *ended):  # to search every env's keys would cost more than its step
            self._note_keys(infos[index])
        numbers: dict[Names, Any] = {
            (name,): self.device.array(_column(infos, key)) for key, name in self._names.items()
        }
        step = self.step_of((observation, reward, done & ~truncated, truncated, None), action)
        return self.with_resets(step._replace(numbers=numbers, flags=self._flag_names))

    def _note_keys(self, info: dict[Any, Any]) -> None:
        for key, value in info.items():
            is_new = key not in self._names and key != _TIME_LIMIT and len(self._names) < MAX_KEYS
            if is_new and isinstance(value, NUMBER_TYPES) and (name := name_of(key)):
                self._names[key] = name
                if isinstance(value, FLAG_TYPES):
                    self._flag_names.append(name)


def _column(infos: Any, key: Any) -> Any:
    values = [info.get(key) for info in infos]
    return np.array(
        [each if isinstance(each, NUMBER_TYPES) else math.nan for each in values], float
    )
