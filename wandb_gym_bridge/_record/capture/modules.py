"""Keeps the user's modules as the run has them, since their files may be edited while it trains."""

import contextlib
import importlib.util
import pickle
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ..._core import process_state
from ..trace import Trace

SCRIPT = ("__main__", "__mp_main__")  # the second in a spawned worker
_INSTALLED = *map(sysconfig.get_path, ("stdlib", "platstdlib")), str(Path(__file__).parents[2])
# By name, each module's source when we first saw it. A reload gives it another spec.
_read = process_state.part(dict[str, tuple[ModuleSpec, bytes]])


def _pickle_sources() -> bytes:
    read = _read()
    for name, module in sys.modules.copy().items():
        # A lazy module is of another type, and would load if we looked into it.
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        is_source = spec and spec.name == name and str(spec.origin).endswith(".py")
        if spec and is_source and is_users(name) and read.get(name, [None])[0] is not spec:
            with contextlib.suppress(OSError):
                read[name] = spec, Path(str(spec.origin)).read_bytes()
    return pickle.dumps({name: (read[name][0].origin, read[name][1]) for name in sorted(read)})


_sources = process_state.part(_pickle_sources, per_run=True)


def is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""
    is_installed = not file or file.startswith(_INSTALLED) or "-packages" in file
    return module in SCRIPT or not is_installed


def source_for(cls: type) -> bytes:
    """The user's modules, if that class has any of their code. The first call reads the files."""
    is_needed = any(is_users(base.__module__) for base in cls.__mro__)
    return _sources() if is_needed else b""


def store(trace: Trace, cls: type) -> None:
    """What it takes to run an env of that class again."""
    trace.versions = versions(base.__module__ for base in cls.__mro__)
    trace.sources = trace.store(source_for(cls))


def versions(modules: Iterable[str]) -> dict[str, str]:
    names = sorted({"numpy", *(module.partition(".")[0] for module in modules)})
    found = {name: vars(sys.modules.get(name, sys)).get("__version__") for name in names}
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"python": python} | {k: v for k, v in found.items() if isinstance(v, str)}


def restore(pickled: bytes) -> None:
    """In the render process: import those modules from their kept sources."""
    sources = pickle.loads(pickled)

    class Kept(SourceFileLoader):
        @classmethod
        def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            if name not in sources:
                return None
            file = sources[name][0]
            return importlib.util.spec_from_file_location(name, file, loader=cls(name, file))

        def get_code(self, name: str) -> CodeType:
            return self.source_to_code(sources[name][1], self.path)

    sys.meta_path.insert(0, Kept)
