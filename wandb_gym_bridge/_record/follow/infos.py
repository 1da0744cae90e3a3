"""Reads the numbers, flags and texts out of each step's `info`."""

import enum
import itertools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..episodes.table import MAX_NAMES

MAX_KEYS = 256  # of one dict. Later ones are not looked at
MAX_LETTERS = 80  # of a name or a text
_MAX_LAYOUTS = 64
FLAG_TYPES = (bool, np.bool_)
_TEXTS = (str, enum.Enum)
_LISTS = (tuple, list, set, frozenset)
_HOLDERS = (dict, np.ndarray, *_LISTS)
_MAX_LISTED = 4  # texts that are read as one
NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)


class Name(NamedTuple):
    """Of a value in `info`."""

    group: str  # the nested dict that holds it, or none
    key: str

    def __str__(self) -> str:
        return f"{self.group}/{self.key}" if self.group else self.key


class Layout(NamedTuple):
    """How to read any `info` that has the same keys and types. An env has only a few."""

    is_flat: bool  # it holds no dict, array or list
    columns: list[int]  # of its numbers, among the reader's names
    get_numbers: Callable[[Any], tuple[Any, ...]]
    pack: Callable[..., bytes]
    mark_names: list[Name]  # of its flags and texts
    get_marks: Callable[[Any], tuple[Any, ...]]


class Reading(NamedTuple):
    """A copy, as an env may return the same dict at each step."""

    layout: Layout
    numbers: bytes  # as doubles
    marks: tuple[Any, ...]


class InfoReader:
    """For one env."""

    def __init__(self) -> None:
        self.names: list[Name] = []  # of all the numbers that it has met
        self.texts: list[str] = []  # of those names
        self.flags: set[Name] = set()  # those that are true or false
        self._columns: dict[Name, int] = {}
        self._layouts: dict[object, Layout] = {}

    def read(self, info: Any) -> Reading | None:
        if not isinstance(info, dict):
            return None
        entries = info if len(info) <= MAX_KEYS else _head(info)
        layout = self._layout(entries)
        if not layout.is_flat:
            entries = _flattened(entries)
            layout = self._layout(entries)
        try:
            numbers = layout.pack(*layout.get_numbers(entries))
        except (OverflowError, struct.error):  # a whole number that no float can hold
            return None
        return tuple.__new__(Reading, (layout, numbers, layout.get_marks(entries)))  # with no call

    def extended(self, reading: Reading | None, numbers: dict[str, float]) -> Reading | None:
        """With more numbers, for its columns alone."""
        more = self.read(numbers)
        if not (reading and more):
            return reading or more
        layout = reading.layout._replace(columns=reading.layout.columns + more.layout.columns)
        return Reading(layout, reading.numbers + more.numbers, reading.marks)

    def _layout(self, entries: dict[Any, Any]) -> Layout:
        signature = (*entries, *map(type, entries.values()))
        layout = self._layouts.get(signature)
        if layout is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._new_layout(entries)
            self._layouts[signature] = layout
        return layout

    def _new_layout(self, entries: dict[Any, Any]) -> Layout:
        numbers: dict[Any, int] = {}  # the column, by key
        marks: dict[Any, Name] = {}
        for key, value in entries.items():
            name = name_of(key)
            if name is None:
                continue
            if isinstance(value, FLAG_TYPES + _TEXTS):
                marks[key] = name
            if isinstance(value, NUMBER_TYPES) and self.admit(name, isinstance(value, FLAG_TYPES)):
                numbers[key] = self._columns[name]
        return Layout(
            is_flat=not any(isinstance(value, _HOLDERS) for value in entries.values()),
            columns=list(numbers.values()),
            get_numbers=_getter(list(numbers)),
            pack=struct.Struct(f"{len(numbers)}d").pack,
            mark_names=list(marks.values()),
            get_marks=_getter(list(marks)),
        )

    def has_room_for(self, names: int) -> bool:
        return len(self.names) + names <= MAX_NAMES

    def admit(self, name: Name, is_flag: bool) -> bool:
        """Returns whether that number has a column."""
        if name not in self._columns and self.has_room_for(1):
            self._columns[name] = len(self.names)
            self.names.append(name)
            self.texts.append(str(name))
            if is_flag:
                self.flags.add(name)
        return name in self._columns


def as_text(value: str | enum.Enum) -> str:
    """On one line, in valid Unicode, and of a bounded length."""
    text = str(value.name) if isinstance(value, enum.Enum) else value
    printable = (letter if letter.isprintable() else " " for letter in text[:MAX_LETTERS])
    return "".join(printable).strip()


def name_of(key: Any) -> Name | None:
    group, key = key if type(key) is tuple and len(key) == 2 else ("", key)
    if isinstance(group, _TEXTS) and isinstance(key, _TEXTS):
        return Name(as_text(group), as_text(key))
    return None


def _head(entries: dict[Any, Any]) -> dict[Any, Any]:
    return dict(itertools.islice(entries.items(), MAX_KEYS))


def _flattened(entries: dict[Any, Any]) -> dict[Any, Any]:
    """With the values of nested dicts under pairs of keys."""
    flat: dict[Any, Any] = {}
    for key, value in entries.items():
        if isinstance(value, dict) and len(flat) < MAX_KEYS:
            for inner_key, inner in (value if len(value) <= MAX_KEYS else _head(value)).items():
                flat[key, inner_key] = _scalar(inner)
        else:
            flat[key] = _scalar(value)
    return flat


def _scalar(value: Any) -> Any:
    """An array of one number is that number, and a few texts are one text."""
    is_short = type(value) in _LISTS and len(value) <= _MAX_LISTED
    if is_short and all(isinstance(each, _TEXTS) for each in value):
        return " and ".join(sorted(map(as_text, value)))
    return value.item() if type(value) is np.ndarray and value.size == 1 else value


def _getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    return lambda entries: (entries[keys[0]],) if keys else ()
