"""Takes wandb's own patch off a recorder, which would log each video a second time."""

import contextlib
import pkgutil
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

from .._core import patching

GYM_MODULE = "wandb.integration.gym"


def remove() -> bool:
    """Returns whether any gym patch that wandb knows of was on."""
    patches = sys.modules["wandb"].patched.get("gym", [])
    was_on = bool(patches)
    for name in {name for name, _ in patches}:
        with contextlib.suppress(ImportError, AttributeError, ValueError):  # no class is so named
            if _undo(pkgutil.resolve_name(name)):
                patches[:] = [[owner, method] for owner, method in patches if owner != name]
    return was_on


def _undo(recorder: Any) -> bool:
    """Returns False, having changed nothing, for any patch but the one that wandb ships today."""
    state = vars(recorder)
    replaced = {name for name, value in state.items() if _is_wandbs(value)}
    if not (replaced and "orig_close" in state and replaced <= {"close", "orig_close", "__del__"}):
        return False
    for name in replaced - {"close"}:  # `orig_close` too, if it ran twice
        original = _lost(recorder, name.removeprefix("orig_"))
        if original:
            setattr(recorder, name, original)
        else:
            delattr(recorder, name)
    if "close" in replaced:
        recorder.close = recorder.orig_close
        del recorder.orig_close
    elif not hasattr(recorder, "enabled"):
        recorder.enabled = False  # someone has wrapped it since, so it stays, and lies idle
    return True


def _is_wandbs(value: object) -> bool:
    module = sys.modules.get(GYM_MODULE)
    return module is not None and getattr(value, "__globals__", None) is vars(module)


def _lost(recorder: type, name: str) -> Any:
    """A method that wandb overwrote without keeping it: ours, or else from the class's source."""
    ours = patching.replacement(recorder, name)
    if ours:
        return ours
    module = sys.modules[recorder.__module__]
    module_code = module.__loader__.get_code(module.__name__)  # type: ignore[union-attr]
    class_code = _defined_in(module_code, recorder.__name__)
    method_code = _defined_in(class_code, name)
    if method_code is None:
        return None
    cells = tuple(CellType(recorder) for _ in method_code.co_freevars)  # for `super()`
    return FunctionType(method_code, vars(module), closure=cells)


def _defined_in(code: CodeType | None, name: str) -> CodeType | None:
    for constant in code.co_consts if code else ():
        if isinstance(constant, CodeType) and constant.co_name == name:
            return constant
    return None
