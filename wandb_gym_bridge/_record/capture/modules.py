"""Tells the user's modules from installed ones, and says which versions an episode ran with."""

import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

SCRIPT = ("__main__", "__mp_main__")  # the second in a spawned worker
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_INSTALLED = *map(sysconfig.get_path, ("stdlib", "platstdlib")), str(Path(__file__).parents[2])


def namespace_of(module: str) -> dict[str, Any]:
    """Empty if it is not imported. A lazy module would load if it were asked."""
    found = sys.modules.get(module)
    is_module = issubclass(type(found), ModuleType)
    return object.__getattribute__(found, "__dict__") if is_module else {}


def is_users(module: str) -> bool:
    namespace = namespace_of(module)
    # A package with no `__init__.py` has only folders.
    file = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), "")
    is_installed = not file or file.startswith(_INSTALLED) or "-packages" in file
    return module in SCRIPT or not is_installed


def module_of(code: Any) -> str:
    """The name of a module, or of the one that defines a class or a function."""
    if type(code) is FunctionType:
        return str(code.__globals__.get("__name__"))  # `functools.wraps` copies `__module__`
    if issubclass(type(code), ModuleType):
        return str(object.__getattribute__(code, "__dict__").get("__name__"))
    return str(code.__module__)


def is_importable(code: Any) -> bool:
    """Whether a pickle holds only its name, and the render process imports it."""
    if issubclass(type(code), ModuleType):
        return module_of(code) not in SCRIPT
    first, *others = code.__qualname__.split(".")
    found = namespace_of(code.__module__).get(first)
    for name in others:
        found = vars(found).get(name) if issubclass(type(found), type) else None
    return found is code and code.__module__ not in SCRIPT


def versions(modules: Iterable[str]) -> dict[str, str]:
    """Of numpy, and of the installed libraries that have those modules."""
    names = sorted({"numpy", *(module.partition(".")[0] for module in modules)})
    found = {name: namespace_of(name).get("__version__") for name in names if not is_users(name)}
    return {name: version for name, version in found.items() if isinstance(version, str)}
