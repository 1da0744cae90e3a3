"""Gives kept code a copy of its project to work in, and its modules as they were kept."""

import contextlib
import importlib.util
import itertools
import os
import pickle
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ..episodes.episode import KeptCode

MAX_ENTRIES = 5000  # the nearest, of files and folders
MAX_BYTES = 200_000_000  # of the smallest files


@dataclass
class _Folders:
    then: Path = Path()  # where the training ran
    now: Path = Path()  # that, or if it has moved, where the command runs
    copy: Path = Path()


_folders = _Folders()


def enter(code: KeptCode, pieces: Mapping[str, Any], copy: Path) -> None:
    """Once in a process, which then draws only episodes with that code."""
    _folders.then = Path(code.folders[0]) if code.folders else Path.cwd()
    _folders.now = _folders.then if _folders.then.is_dir() else Path.cwd()
    _folders.copy = copy
    copy.mkdir()
    if code.folders:
        _copy(_folders.now, copy)
    os.chdir(copy)
    sys.path += map(in_original, code.folders)
    kept = b"".join(pieces[name] for name in code.sources)
    sys.meta_path.insert(0, _KeptModules(pickle.loads(kept) if kept else {}))


def in_original(path: str) -> str:
    """Where a path of the training's is now."""
    return _moved(path, _folders.now)


def in_copy(path: str) -> str:
    """As `in_original`, for a file that was too large to copy."""
    copied = _moved(path, _folders.copy)
    is_left_out = not os.path.exists(copied) and os.path.exists(in_original(path))
    return in_original(path) if is_left_out else copied


def _moved(path: str, folder: Path) -> str:
    is_inside = Path(path).is_relative_to(_folders.then)
    return str(folder / Path(path).relative_to(_folders.then)) if is_inside else path


def _copy(project: Path, copy: Path) -> None:
    """Of its sprites, its tables and the folders that it expects to write in."""
    sizes = {}
    for path in list(itertools.islice(_entries_in(project), MAX_ENTRIES)):
        with contextlib.suppress(OSError):
            if path.is_dir():
                (copy / path.relative_to(project)).mkdir()
            elif path.is_file():
                sizes[path] = path.stat().st_size
    room = MAX_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[path]
        if room >= 0:
            with contextlib.suppress(OSError):
                shutil.copyfile(path, copy / path.relative_to(project))


def _entries_in(project: Path) -> Iterator[Path]:
    """The nearest first."""
    pending = deque([project])
    while pending:
        with contextlib.suppress(OSError):
            for path in pending.popleft().iterdir():
                if not path.name.startswith(".") and path.name != "wandb":
                    yield path
                    pending.append(path)


class _KeptModules:
    """An import finder."""

    def __init__(self, sources: dict[str, tuple[str, Any]]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._sources:
            file, source = self._sources[name]
            file = in_copy(file)
            loader = _Unused(name, file) if source is None else _Kept(name, file, source)
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        if any(each.startswith(f"{name}.") for each in self._sources):  # with no `__init__.py`
            return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        return None


class _Kept(SourceFileLoader):
    def __init__(self, name: str, path: str, source: str | bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._source, self.path)


class _Unused(SourceFileLoader):
    """For a module that is imported, though none of its names is used. It was not kept."""

    def exec_module(self, module: ModuleType) -> None:
        try:
            super().exec_module(module)  # for what importing it does
        except Exception:
            vars(module)["__getattr__"] = _nothing_but_special_names


def _nothing_but_special_names(name: str) -> None:
    if name.startswith("__"):
        raise AttributeError(name)
