"""Quick checks on observations and actions of any shape."""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

NUMBERS = frozenset({int, bool, type(None), np.int64, np.int32, np.uint8})  # immutable
_SHORT = 256  # up to here, Python adds up a vector faster than numpy does
MAX_ACTION_VALUES = 256
_SAMPLES = 509  # a prime, so that an image's samples do not line up in one column


def total(value: Any) -> float:
    """The sum of its floats: a cheap first look for a NaN or an infinity."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind != "f":
            return 0.0
        if value.ndim == 1 and len(value) <= _SHORT:
            return float(sum(value.tolist()))
        with np.errstate(all="ignore"):
            return float(np.asarray(value).sum(dtype=np.float64))
    if isinstance(value, (float, np.floating)):
        return float(value)
    if isinstance(value, dict):
        return sum(map(total, value.values()))
    return sum(map(total, value)) if isinstance(value, (tuple, list)) else 0.0


def fault_in(value: Any, space: Any = None) -> str:
    """Returns "NaN", "infinity" if `space` does not allow one there, or else nothing."""
    fault = ""
    for part, box in _floats(value, space):
        if np.isnan(part).any():
            return "NaN"
        low, high = getattr(box, "low", 0), getattr(box, "high", 0)
        if np.shape(low) != np.shape(part):
            low, high = np.min(low), np.max(high)
        if np.any(np.isinf(part) & (part != low) & (part != high)):
            fault = "infinity"
    return fault


def _floats(value: Any, space: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, (dict, tuple, list)):
        spaces = getattr(space, "spaces", None)
        inner = dict(spaces if isinstance(spaces, Mapping) else enumerate(spaces or ()))
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _floats(part, inner.get(key, space))
    elif not math.isfinite(total(value)):
        yield value, space


def checksum(value: Any, sampled: bool = False) -> int:
    """Tells apart any two values, and any two orders of the same ones.

    If `sampled`, it reads only a few hundred values of an array, as for a game's screen.
    """
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "O":
            return checksum(value.tolist())
        if sampled:
            value = value.ravel()[:: value.size // _SAMPLES | 1]
        return zlib.crc32(value.tobytes())
    if isinstance(value, (int, float, str, np.generic)):
        return zlib.crc32(str(value).encode(errors="replace"))
    if isinstance(value, (Mapping, tuple, list)):
        parts = value.values() if isinstance(value, Mapping) else value
        return hash(tuple(checksum(part, sampled) for part in parts))  # of ints, so not salted
    return 0  # the rewards still check a replay


def as_float(reward: Any) -> float:
    """Several, as one for each agent, are added up."""
    if isinstance(reward, (list, tuple, dict)):
        return sum(map(as_float, reward.values() if isinstance(reward, dict) else reward), 0.0)
    return float(reward.sum() if type(reward) is np.ndarray else reward)


def values_of(action: Any) -> list[float]:
    """Its numbers, in one list. There are none if it has too many."""
    if type(action) is np.ndarray:
        is_fit = action.size <= MAX_ACTION_VALUES and action.dtype.kind in "biuf"
        return action.ravel().tolist() if is_fit else []
    if isinstance(action, int | float | np.integer | np.floating):
        return [float(action)]
    if not isinstance(action, dict | tuple | list) or len(action) > MAX_ACTION_VALUES:
        return []
    parts = [values_of(part) for part in (action.values() if isinstance(action, dict) else action)]
    values = [value for part in parts for value in part]
    return values if all(parts) and len(values) <= MAX_ACTION_VALUES else []
