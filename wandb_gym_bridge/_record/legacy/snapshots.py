"""Gives a copy of the env each of its snapshots, and has it draw."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .. import apis
from ..filming.renderer import Renderer
from ..traces.trace import Draw, Undrawable
from . import pickles, places
from .places import GONE, Key, Kind, label
from .references import References
from .scenery import Scenery
from .summary import summary
from .traces import OldTrace


class State(NamedTuple):
    """It was kept as a plain tuple."""

    scalars: dict[Key, Any]
    arrays: dict[Key, tuple[bytes, tuple[int, ...], Any]]  # with their shapes and types
    references: dict[Key, tuple[Any, ...]]
    rest: bytes  # one pickle of the other values, which may share objects


@dataclass
class _Stage:
    """The copy of the env, with no attributes yet, and what its states refer to."""

    env: Any
    places: dict[int, tuple[Kind, list[Any]]]  # the owners of each, by number
    keys: set[Key]  # beside the env's attributes, those that are deleted where a state lacks them
    resolve: Callable[[Any], Any]


def play(trace: OldTrace) -> Iterator[Draw]:
    references = References(trace, trace.setup.get("large", {}))
    stage = _stage(trace, references) if "code" in trace.setup else _stage_of_format_1(trace)
    scenery = Scenery(trace, references)
    player = _Player(trace, stage, references, scenery)
    try:
        for state in trace.states:
            yield functools.partial(player.draw, State(*state))
        scenery.check_figures()
    finally:
        player.put_back()


class _Player:
    def __init__(
        self, trace: OldTrace, stage: _Stage, references: References, scenery: Scenery
    ) -> None:
        self._trace = trace
        self._stage = stage
        self._references = references
        self._scenery = scenery
        self._renderer = Renderer(apis.named(trace.api))
        self._marks: dict[Key, Any] = dict.fromkeys(stage.keys, GONE)  # tell values apart
        self._originals: dict[Key, Any] = {}

    def draw(self, state: State) -> Any:
        """Only what the episode changed is set, so what `render` itself keeps, stays."""
        rest = pickles.load(state.rest, self._stage.resolve) if state.rest else {}
        marks: dict[Key, Any] = dict.fromkeys(rest, state.rest)
        marks |= {key: (type(value), value) for key, value in state.scalars.items()}
        marks |= {key: [reference] for key, reference in state.references.items()}
        marks |= state.arrays
        for key in self._marks.keys() | marks.keys():
            if key not in marks or marks[key] != self._marks.get(key):
                self._set(key, state, rest)
        self._marks = marks
        try:
            return self._scenery.checked(lambda: self._renderer.picture(self._stage.env))
        finally:
            if self._references.refusal:
                raise self._references.refusal

    def put_back(self) -> None:
        """The next episode that this process draws has the same modules."""
        for key, value in self._originals.items():
            kind, owners = self._place_of(key)
            for owner in owners:
                places.assign(kind, owner, label(key), value)

    def _place_of(self, key: Key) -> tuple[Kind, list[Any]]:
        return ("module", [self._stage.env]) if isinstance(key, str) else self._stage.places[key[0]]

    def _set(self, key: Key, state: State, rest: dict[Key, Any]) -> None:
        value = state.scalars.get(key, rest.get(key, GONE))
        if key in state.arrays:
            content, shape, dtype = state.arrays[key]
            value = np.frombuffer(content, dtype).reshape(shape).copy()
        kind, owners = self._place_of(key)
        contents = places.contents(kind, owners[0])
        if not isinstance(key, str):
            self._originals.setdefault(key, contents.get(label(key), GONE))
        match state.references.get(key):
            case None:
                pass
            case ("omitted",):
                value = self._references.omitted(f"a value, `{label(key)}`,")
            case ("imported", expected):
                self._check_imported(key, contents, expected)
                return
            case reference:
                value = self._stage.resolve(reference)
        for owner in owners:
            places.assign(kind, owner, label(key), value)

    def _check_imported(self, key: Key, contents: Any, expected: int) -> None:
        found = summary(contents.get(label(key)), self._trace.setup["attributes"])
        if found != expected:
            raise Undrawable(
                f"{self._trace.name} has no video, as its render() reads `{label(key)}`, which "
                "does not pickle and is not as importing its module makes it."
            )


def _stage(trace: OldTrace, references: References) -> _Stage:
    references.code = references.load(trace.setup["code"])
    references.env = object.__new__(references.code[0])
    found = {}
    for number, (kind, routes) in enumerate(trace.setup["places"]):
        owners = [places.follow(references.code[root], steps) for root, steps in routes]
        found[number] = kind, owners
    classes = {n: owners[0] for n, (kind, owners) in found.items() if n in trace.setup["classes"]}
    keys = {*_class_attributes(classes), *trace.setup["shared"]}
    return _Stage(references.env, found, keys, references)


def _stage_of_format_1(trace: OldTrace) -> _Stage:
    """One pickle held all that the states refer to by number, and last of all the env."""
    held = pickles.fetch(trace, trace.setup["held"])
    found: dict[int, tuple[Kind, list[Any]]] = {}
    for number, owner in enumerate(held):
        kind: Kind = "class" if isinstance(owner, type) else "module"
        found[number] = "globals" if isinstance(owner, FunctionType) else kind, [owner]
    classes = {number: held[number] for number in trace.setup["classes"]}
    keys = {*_class_attributes(classes), *trace.setup["shared"]} - {*trace.setup["left"]}
    return _Stage(held[-1], found, keys, lambda number: held[-1 if number == "env" else number])


def _class_attributes(classes: dict[int, type]) -> list[Key]:
    """Importing has made them, and the episode may have been without them."""
    return [(n, name) for n, cls in classes.items() for name in places.attributes_of(cls)]
