"""An env's attributes: those that its replay is given, and those that it is checked by.

It runs none of the env's code, and looks at no more than a few thousand values.
"""

import functools
import math
import re
from collections.abc import Container, Iterable
from typing import Any

import msgspec
import numpy as np
import xxhash

from ..traces import plain

MAX_ITEMS = 2000  # in one attribute
MAX_ARRAY_BYTES = 1 << 16
_MAX_DEPTH = 8
_MAX_NUMBER = 1 << 32  # a larger whole one is an address, a seed or a clock
_NUMBERS = frozenset({bool, int, float})
# These say how an env is drawn, or belong to one process, and not to the episode.
_NOT_OF_THE_EPISODE = re.compile(
    r"^__|render|headless|seed|np_random|ezpickle|(^|_)(port|pid|fd|spec|spaces?|metadata)(_|$)",
    re.IGNORECASE,
)


class _NotFollowed(Exception):
    pass


class _TooLarge(_NotFollowed):
    pass


class Attributes:
    """For one env."""

    def __init__(self, cls: type, unchecked: Iterable[str]) -> None:
        self._packages = set(map(_package_of, cls.__mro__)) - {"builtins", "abc", "typing"}
        self._left_out = set(unchecked)  # and those that were once too large
        self._count = 0  # of the env's attributes
        self._room = 0
        self._entered: set[int] = set()

    def values(self, env: Any) -> dict[str, Any]:
        """Copies of the plain ones."""
        values = {}
        for name, value in self._followed(env):
            if value is None or type(value) is float or type(value) is bool:
                values[name] = value
                continue
            self._room = MAX_ITEMS
            try:
                copied = self._copy(value, _MAX_DEPTH)
            except _TooLarge:
                self._left_out.add(name)
            except _NotFollowed:
                pass
            else:
                if plain.is_inert_as(name, copied):
                    values[name] = copied
        return values

    def give(self, env: Any, values: dict[str, Any]) -> bool:
        """In the render process: set those that are data. Returns whether any changed."""
        own = self.values(env)
        has_changed = False
        for name, value in values.items():
            if name in own:
                is_due = plain.dumps(own[name]) != plain.dumps(value)
            else:
                is_due = name not in vars(env) and self._may_add(type(env), name)
            if is_due:
                _set(env, name, value)
                has_changed = True
        return has_changed

    def digests(self, env: Any, names: Container[str] | None = None) -> dict[str, Any]:
        """A number for each, which also covers the objects of the env's own packages in it."""
        digests = {}
        for name, value in self._followed(env):
            if value is None or (names is not None and name not in names):
                continue
            if type(value) is bool or (type(value) is float and not math.isnan(value)):
                digests[name] = value
                continue
            self._room = MAX_ITEMS
            self._entered = {id(env)}
            try:
                summary = self._summary(value, _MAX_DEPTH)
            except _TooLarge:
                self._left_out.add(name)
            except _NotFollowed:
                pass
            else:
                if not _is_unset(summary):
                    digests[name] = xxhash.xxh32_intdigest(msgspec.msgpack.encode(summary))
        return digests

    def _followed(self, env: Any) -> list[tuple[str, Any]]:
        own = vars(env)
        if len(own) != self._count:  # else they have the names that they had
            self._count = len(own)
            self._left_out.update(name for name in own if not _is_of_the_episode(name))
        left_out = self._left_out
        return [(name, value) for name, value in own.items() if name not in left_out]

    def _may_add(self, cls: type, name: str) -> bool:
        """It may hide a number of the class, but never a method, a property or an object."""
        inherited = (vars(base)[name] for base in cls.__mro__ if name in vars(base))
        is_followed = name not in self._left_out and _is_of_the_episode(name)
        return is_followed and plain.is_inert(next(inherited, None))

    def _spend(self, items: int, depth: int) -> None:
        self._room -= items
        if self._room < 0 or not depth:
            raise _TooLarge

    def _copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list or kind is tuple:
            self._spend(len(value), depth)
            return kind([self._copy(item, depth - 1) for item in value])
        if kind is dict:
            return dict(self._copy(self._items(value), depth))
        _check_leaf(value)
        return value.copy() if kind is np.ndarray else value

    def _summary(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is float or kind is bool:
            return value
        if kind is list or kind is tuple:
            self._spend(len(value), depth)
            return [self._summary(item, depth - 1) for item in value]
        if kind is dict:
            return self._summary(self._items(value), depth)
        if kind.__dictoffset__ and _package_of(kind) in self._packages:
            return self._summary_of_object(value, depth)
        _check_leaf(value)
        if kind is np.ndarray:
            return value.tobytes()
        if kind is str:
            return value.encode(errors="replace")
        return value.item() if issubclass(kind, np.generic) else value

    def _summary_of_object(self, owner: Any, depth: int) -> Any:
        summary: dict[str, Any] = {"": type(owner).__name__}
        if id(owner) in self._entered:
            return summary
        self._entered.add(id(owner))
        self._spend(len(vars(owner)), depth)
        for name, value in vars(owner).items():
            try:
                part = self._summary(value, depth - 1) if _is_of_the_episode(name) else None
            except _TooLarge:
                raise
            except _NotFollowed:
                continue
            if not _is_unset(part):
                summary[name] = part
        return summary

    def _items(self, table: dict[Any, Any]) -> list[tuple[Any, Any]]:
        if len(table) > self._room:
            raise _TooLarge
        return list(table.items())


def _check_leaf(value: Any) -> None:
    kind = type(value)
    if kind is int and abs(value) >= _MAX_NUMBER:
        raise _NotFollowed
    if kind is np.ndarray or issubclass(kind, np.generic):
        if value.dtype.kind not in "biufSU" or value.dtype.itemsize == 0:
            raise _NotFollowed
        if value.nbytes > MAX_ARRAY_BYTES:
            raise _TooLarge
    elif kind is str or kind is bytes:
        if len(value) > MAX_ITEMS:
            raise _TooLarge
    elif not (value is None or kind in _NUMBERS):
        raise _NotFollowed


def _is_unset(summary: Any) -> bool:
    """An env that does not draw leaves so what only its drawing needs."""
    return summary is None or summary == []


def _set(env: Any, name: str, value: Any) -> None:
    own = vars(env).get(name)
    is_view = type(own) is np.ndarray and not own.flags.owndata and own.flags.writeable
    if is_view and np.shape(own) == np.shape(value):  # as of an emulator's memory
        own[...] = value
    else:
        vars(env)[name] = plain.loads(plain.dumps(value))  # a copy, as steps may write into it


def _package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


@functools.lru_cache(maxsize=4096)
def _is_of_the_episode(name: Any) -> bool:
    return type(name) is str and not _NOT_OF_THE_EPISODE.search(name)
