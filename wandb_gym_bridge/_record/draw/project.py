"""Gives the render process the user's project: its folders, and its modules as they were kept."""

import contextlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from ..episodes.episode import Episode

_home: list[str] = []  # the working folder, while an episode's takes its place
_imported: dict[str, bytes] = {}  # by module, the sources that it came with


@contextlib.contextmanager
def entered(episode: Episode, pieces: Mapping[str, Any]) -> Iterator[None]:
    """Only for an episode whose code may run."""
    kept = b"".join(pieces[name] for name in episode.sources)
    finder = _KeptModules(pickle.loads(kept) if kept else {}, episode.folders)
    for name, source in list(_imported.items()):
        if kept != source:  # an earlier episode's
            sys.modules.pop(name, None)
            del _imported[name]
    folders = [moved(folder, episode.folders) for folder in episode.folders]
    search_path = sys.path.copy()
    _home.append(os.getcwd())
    sys.path += folders
    sys.meta_path.insert(0, finder)
    with contextlib.suppress(OSError, IndexError):
        os.chdir(folders[0])
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = search_path
        os.chdir(_home.pop())
        _imported.update(dict.fromkeys(finder.found, kept))


def moved(path: str, folders: Sequence[str]) -> str:
    """If it was in one of those folders, and that is gone, the working folder stands for it."""
    for folder in sorted(folders, key=len):
        if Path(path).is_relative_to(folder) and not os.path.isdir(folder):
            return str(Path(_working_folder(), Path(path).relative_to(folder)))
    return path


def _working_folder() -> str:
    return _home[0] if _home else os.getcwd()


class _KeptModules:
    """An import finder."""

    def __init__(self, sources: dict[str, tuple[str, Any]], folders: Sequence[str]) -> None:
        self.found: list[str] = []
        self._sources = sources
        self._folders = folders

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._sources:
            self.found.append(name)
            file, source = self._sources[name]
            file = moved(file, self._folders)
            loader = _Unused(name, file) if source is None else _Kept(name, file, source)
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        if any(each.startswith(f"{name}.") for each in self._sources):  # with no `__init__.py`
            self.found.append(name)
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
