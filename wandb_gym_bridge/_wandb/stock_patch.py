"""Takes wandb's own gym patch off. Any other stays whole; what it logs, we do not log again."""

from __future__ import annotations

import contextlib
import pkgutil
import sys
from types import CellType, FunctionType
from typing import Any

from .._core import patching

_MODULE = "wandb.integration.gym"


def remove() -> bool:
    """For good. Returns whether a patch that wandb knows of, its own or not, was on."""
    patches = sys.modules["wandb"].patched.get("gym", [])
    was_on = bool(patches)
    for name in {name for name, _ in patches}:
        with contextlib.suppress(ImportError, AttributeError, ValueError):  # no class is so named
            if _undo(pkgutil.resolve_name(name)):
                patches[:] = [patch for patch in patches if patch[0] != name]
    return was_on


def _undo(recorder: Any) -> bool:
    """Returns False, having changed nothing, for any patch but the one that wandb ships today."""
    state = vars(recorder)
    replaced = {name for name, value in state.items() if _is_wandbs(value)}
    if not (replaced and "orig_close" in state and replaced <= {"close", "orig_close", "__del__"}):
        return False
    for name in replaced - {"close"}:  # `orig_close` too, if it ran twice
        original = _lost(recorder, name.removeprefix("orig_"))
        setattr(recorder, name, original) if original else delattr(recorder, name)
    if "close" in replaced:
        recorder.close = recorder.orig_close
        del recorder.orig_close
    elif not hasattr(recorder, "enabled"):
        recorder.enabled = False  # someone has wrapped it since, so it stays, and lies idle
    return True


def _is_wandbs(value: object) -> bool:
    return getattr(value, "__globals__", None) is vars(sys.modules.get(_MODULE, sys))


def _lost(recorder: type, name: str) -> Any:
    """A method that wandb overwrote without keeping it: ours, or else from the class's source."""
    if ours := patching.replacement(recorder, name):
        return ours
    module = sys.modules[recorder.__module__]
    code = module.__loader__.get_code(module.__name__)  # type: ignore[union-attr]
    for scope in (recorder.__name__, name):
        code = code and next(
            (c for c in code.co_consts if getattr(c, "co_name", "") == scope), None
        )
    cells = code and tuple(CellType(recorder) for _ in code.co_freevars)  # for `super()`
    return code and FunctionType(code, vars(module), closure=cells)
