"""Whether an episode reached its goal, where the env says so."""

from collections.abc import Mapping
from typing import Any

OUTCOMES = {True: "succeeded", False: "did not succeed", None: ""}  # as captions put it


def success_of(info: Any) -> bool | None:
    """From `is_success`, `success` or `solved`: a bool, a number, or an array of one. Else None."""
    if not isinstance(info, (dict, Mapping)):
        return None
    value = info.get("is_success", info.get("success", info.get("solved")))
    if value is None or isinstance(value, bool):
        return value
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if hasattr(value, "shape") and all(size == 1 for size in value.shape):
        value = value.item()
    return value > 0 if isinstance(value, int | float) else None
