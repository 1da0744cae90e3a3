"""Replaces functions for the length of one call, and only for the thread that makes it."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from ..._core import patching, process_state
from ..._core.guard import is_in_handler

Namespace = dict[str, Any]
Replacements = Mapping[str, Mapping[str, Any]]  # by module, and then by a path such as "Image.show"


class _Swap(NamedTuple):
    owner: Any  # a module, a class or a namespace
    name: str
    original: Any
    substitute: Any


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.replacements: Replacements = {}  # of the call that is under way
        self.swaps: list[_Swap] = []


_thread = _ThisThread()


class _Substitute:
    """To other threads, a signal's handler and anyone who holds on to it, it is the original."""

    def __init__(self, module: str, path: str, original: Any) -> None:
        vars(self).update(_module=module, _path=path, _original=original)

    def _chosen(self) -> Any:
        replacement = _thread.replacements.get(self._module, {}).get(self._path)
        return self._original if replacement is None or is_in_handler() else replacement

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._chosen()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chosen(), name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        chosen = self._chosen()
        return chosen.__get__(instance, owner) if hasattr(type(chosen), "__get__") else chosen

    def __reduce__(self) -> Any:
        return next, (iter([self._original]),)


# They are kept, as `print` on another thread crashes Python if its `sys.stdout` is freed under it.
_substitutes = process_state.part(dict[tuple[str, str], list[_Substitute]])


@contextlib.contextmanager
def in_place(replacements: Replacements, namespaces: Sequence[Namespace]) -> Iterator[None]:
    """Also in a module that is imported meanwhile, and where `namespaces` hold an original."""
    _thread.replacements = replacements
    try:
        for module in replacements:
            if module in sys.modules:
                _swap_in(sys.modules[module])
            else:
                patching.when_imported(module, _swap_in)
        _swap_imported_names(namespaces)
        yield
    finally:
        _thread.replacements = {}
        while _thread.swaps:
            owner, name, original, substitute = _thread.swaps.pop()
            if _namespace_of(owner).get(name) is substitute:
                _assign(owner, name, original)


def swap(namespace: Namespace, name: str, substitute: Any) -> None:
    """Inside `in_place`: one more value, until that ends."""
    _swap(namespace, name, substitute)


def _swap_in(module: ModuleType) -> None:
    module_name = getattr(module, "__name__", "")
    for path in _thread.replacements.get(module_name, ()):
        class_name, _, name = path.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        original = vars(owner).get(name) if owner else None
        if original is not None and type(original) is not _Substitute:
            _swap(owner, name, _substitute_for(module_name, path, original))


def _swap_imported_names(namespaces: Sequence[Namespace]) -> None:
    """Those that `from time import sleep` has bound."""
    by_original = {id(each.original): each.substitute for each in _thread.swaps}
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if id(value) in by_original:
                _swap(namespace, name, by_original[id(value)])


def _substitute_for(module: str, path: str, original: Any) -> _Substitute:
    made = _substitutes().setdefault((module, path), [])
    if not made or made[-1]._original is not original:
        made[:] = [*made[-1:], _Substitute(module, path, original)]
    return made[-1]


def _swap(owner: Any, name: str, substitute: Any) -> None:
    _thread.swaps.append(_Swap(owner, name, _namespace_of(owner)[name], substitute))
    _assign(owner, name, substitute)


def _namespace_of(owner: Any) -> Mapping[str, Any]:
    return owner if type(owner) is dict else vars(owner)


def _assign(owner: Any, name: str, value: Any) -> None:
    if type(owner) is dict:
        owner[name] = value
    else:
        setattr(owner, name, value)
