"""Says which number of a step was not finite."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..episodes.episode import MAX_NUMBER
from ..traces.observations import fault_in

_PLACES_SHOWN = 4


class Failure(NamedTuple):
    cause: str  # one of a few, such as "NaN in the reward"
    error: str  # which values those were


def failure_in(
    env: Any, action_fault: str, action: Any, observation: Any, reward: float, info: Any
) -> Failure | None:
    """`action` is its list of values."""
    space = inspect.getattr_static(env, "observation_space", None)
    in_observation = fault_in(observation, space)
    if in_observation == "infinity" and hasattr(type(space), "__get__"):
        in_observation = ""  # only the env's own code could say whether that is allowed
    faults = {
        "action": action_fault,
        "observation": in_observation,
        "reward": fault_in(reward) or ("overflow" if abs(reward) >= MAX_NUMBER else ""),
    }
    cause = next((f"{fault} in the {place}" for place, fault in faults.items() if fault), None)
    if cause is None:
        return None
    # An infinity may be allowed in an observation, and `info` has no space that could tell.
    places = [*_not_finite("action", action, True), *_not_finite("info", info, False)]
    places += _not_finite("observation", observation, in_observation == "infinity")
    return Failure(cause, _listed(places))


def error_in(values: dict[str, Any]) -> str:
    """Which of these are not finite."""
    return _listed([at for name, each in values.items() for at in _not_finite(name, each, True)])


def _listed(places: list[str]) -> str:
    shown = places[:_PLACES_SHOWN]
    if len(places) > _PLACES_SHOWN:
        shown.append(f"and {len(places) - _PLACES_SHOWN} more")
    return ", ".join(shown)


def _not_finite(name: str, value: Any, with_infinity: bool, depth: int = 4) -> Iterator[str]:
    """The first such value of each array, as in "observation['pos'][2] is nan"."""
    if isinstance(value, dict | tuple | list) and depth:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if type(key) in (str, int):
                yield from _not_finite(f"{name}[{key!r:.80}]", part, with_infinity, depth - 1)
    elif isinstance(value, float | np.floating | np.ndarray):
        array = np.asarray(value)
        if array.dtype.kind == "f":
            found = np.argwhere(~np.isfinite(array) if with_infinity else np.isnan(array))
            for index in found[:1].tolist():
                place = f"{name}{index}" if index else name
                yield f"{place} is {array[tuple(index)]}"
