"""Keeps the user's modules as the run has them, since their files may be edited while it trains.

It keeps only the modules that drawing imports and uses, without the parts that it cannot need.
"""

import ast
import contextlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Container
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from ...._core import process_state
from ...traces.trace import Trace, store_pieces
from .. import modules
from .credentials import Credentials
from .pruning import Source


class _File(NamedTuple):
    path: str
    content: bytes


@dataclass
class Needs:
    """What some pickles take from outside themselves."""

    modules: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # that their code may look up in those modules
    has_bytecode: bool = False  # which only this version of Python can run
    idle_methods: set[tuple[str, str]] = field(default_factory=set)  # by module and dotted name


class Sources:
    """For one set of needs. It is made on the env's thread, which it costs little."""

    def __init__(
        self, needs: Needs, env_class: type, credentials: Credentials, drawn: Container[str]
    ) -> None:
        """`drawn` are the names that `render` reads."""
        self.needs = needs
        self._credentials = credentials
        self._drawn = drawn
        self._files = files()
        self._search_path = [os.getcwd(), *map(os.path.abspath, sys.path)]
        self._versions = modules.versions(base.__module__ for base in env_class.__mro__)
        if needs.has_bytecode:
            self._versions["python"] = modules.PYTHON
        self._kept: _Kept | None = None

    def store(self, trace: Trace) -> None:
        """It parses modules the first time, so it is for a thread of ours."""
        self._kept = self._kept or self._keep()
        trace.pieces.update(self._kept.pieces)
        trace.sources = self._kept.names
        trace.folders = self._kept.folders
        trace.versions = self._versions

    def _keep(self) -> "_Kept":
        kept, names = self._used_modules()
        imports = {each.module for source in kept.values() for each in source.imports}
        imports |= {f"{each.module}.{each.name}" for s in kept.values() for each in s.imports}
        is_dynamic = any(source.is_dynamic for source in kept.values())
        for source in kept.values():
            for name, value in source.named_strings():
                self._credentials.note_all({name: value}, self._drawn)
        # Where one is imported and never used, the render process can do without it.
        table: dict[str, tuple[str, str | None]] = {
            name: (self._files[name].path, None)
            for name in sorted(_with_parents(imports) & self._files.keys())
        }
        for name, source in sorted(kept.items()):
            text = source.pruned(None if is_dynamic else names)
            table[name] = self._files[name].path, self._credentials.mask_in(text)
        pieces: dict[str, object] = {}
        piece_names = store_pieces(pieces, pickle.dumps(table) if kept else b"")
        return _Kept(pieces, piece_names, self._folders({*kept, *imports, *self.needs.names}))

    def _used_modules(self) -> tuple[dict[str, Source], set[str]]:
        """Those that are needed, with those whose names they use. And all those names."""
        kept: dict[str, Source] = {}
        names = set(self.needs.names)
        wanted = set(self.needs.modules)
        before = None
        while before != (len(wanted), len(names)):
            before = len(wanted), len(names)
            for name in _with_parents(wanted) & self._files.keys() - kept.keys():
                with contextlib.suppress(SyntaxError, ValueError):  # it was edited since its import
                    kept[name] = self._parse(name)
                    names |= kept[name].names
            for each in (each for source in kept.values() for each in source.imports):
                if each.alias in names or each.name == "*":
                    wanted |= {each.module, f"{each.module}.{each.name}"}
                    names.add(each.name)
        return kept, names

    def _parse(self, module: str) -> Source:
        file = self._files[module]
        is_package = os.path.basename(file.path) == "__init__.py"
        package = module if is_package else module.rpartition(".")[0]
        idle = {name for owner, name in self.needs.idle_methods if owner == module}
        text = importlib.util.decode_source(file.content)
        return Source(text, ast.parse(text), package, idle)

    def _folders(self, module_names: set[str]) -> list[str]:
        """The working folder, and each of the user's that has one of those modules."""
        tops = {name.partition(".")[0] for name in module_names | self.needs.modules}
        entries = tops | {f"{name}.py" for name in tops}
        working, *others = self._search_path
        found = [working]
        for folder in others:
            with contextlib.suppress(OSError):
                is_installed = folder.startswith((sys.prefix, sys.base_prefix))
                if not is_installed and entries.intersection(os.listdir(folder)):
                    found.append(folder)
        return list(dict.fromkeys(found))


def merge(trace: Trace, replay: Trace) -> None:
    """Give a trace the sources of its reserve too. Of a module in both, those are the fuller."""
    table = pickle.loads(trace.load(trace.sources)) if trace.sources else {}
    more = pickle.loads(replay.load(replay.sources)) if replay.sources else {}
    for name, (path, text) in more.items():
        if text is not None or name not in table:
            table[name] = path, text
    trace.pieces.update(replay.pieces)
    for name in {*trace.sources, *replay.sources}:
        del trace.pieces[name]
    trace.sources = trace.store(pickle.dumps(table) if table else b"")
    trace.folders = list(dict.fromkeys([*trace.folders, *replay.folders]))
    trace.versions = {**trace.versions, **replay.versions}


class _Kept(NamedTuple):
    pieces: dict[str, object]
    names: list[str]
    folders: list[str]


def _with_parents(names: set[str]) -> set[str]:
    split = [name.split(".") for name in names]
    return {".".join(parts[:end]) for parts in split for end in range(1, len(parts) + 1)}


# By name, each module's file as we first saw it, and its spec. A reload gives it another spec.
_read = process_state.part(dict[str, tuple[object, _File]])


def _read_files() -> dict[str, _File]:
    read = _read()
    for name, module in sys.modules.copy().items():
        # A lazy module is of another type, and would load if we looked into it.
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        if not (spec and spec.name == name and str(spec.origin).endswith(".py")):
            continue
        is_known = name in read and read[name][0] is spec
        if not is_known and modules.is_users(name):
            with contextlib.suppress(OSError), open(spec.origin, "rb") as file:
                read[name] = spec, _File(spec.origin, file.read())
    return {name: file for name, (_spec, file) in read.items()}


# They stay in memory. Call it at the first step, before they can be edited.
files = process_state.part(_read_files, per_run=True)
