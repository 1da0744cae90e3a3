"""Keeps our patches out of the classes that Ray sends by value, as those of the script.

A node without the package could not load them. One that has it patches the class anew.
"""

from typing import Any

from ..._core import patching
from ..._core.guard import guarded
from ..._core.patching import Function
from .. import record_switch

_ACTION = "send a class to Ray's workers"

State = tuple[dict[str, Any], Any]  # a class's attributes, and its slots


def hook(ray: Any) -> None:
    module = ray.cloudpickle.cloudpickle
    patching.wrap(module, "_class_getstate", patching.around(_get_state))
    patching.wrap(module, "_class_setstate", patching.around(_set_state))


def _get_state(original: Function, cls: type) -> State:
    attributes, slots = original(cls)
    for name, value in list(attributes.items()):
        if callable(value) and value is patching.replacement(cls, name):
            attributes[name] = value.__wrapped__  # type: ignore[attr-defined]
    return attributes, slots


def _set_state(original: Function, cls: type, state: State) -> Any:
    """A class that this process has already is filled in again, and must keep its patches."""
    attributes, slots = state
    unpatched = {k: v for k, v in attributes.items() if not patching.replacement(cls, k)}
    result = original(cls, (unpatched, slots))
    with guarded(_ACTION):
        record_switch.class_arrived(cls)
    return result
