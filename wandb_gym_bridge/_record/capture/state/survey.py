"""What a process has learnt about one class of env, which its episodes and instances share."""

import inspect
from typing import Any

import numpy as np

from ...._core import process_state
from ...traces.trace import store_pieces
from .. import modules
from . import places, sources
from .code_picklers import CodePickler
from .credentials import Credentials
from .large import CONTAINERS, MAX_COPY_BYTES
from .large_values import Known
from .picklers import OMITTED
from .places import Key
from .reach import Place, Reach
from .sources import Sources

_MAX_CLASSES = 256
_MAX_UNNAMED_ITEMS = 100
_HOW_IT_WAS_MADE = ("spec", "_ezpickle_args", "_ezpickle_kwargs")


class CodeReplaced(Exception):
    """A function or a class that `render` uses is no longer the one that was searched."""


class KeptCode:
    """The classes and functions in reach, as they are stored. It is the same for each episode."""

    def __init__(self, survey: "Survey") -> None:
        reach = survey.reach
        self.size = reach.size
        self.pieces: dict[str, Any] = {}
        pickler = CodePickler(survey)
        self.setup = {
            "code": store_pieces(self.pieces, pickler.dumps(reach.code)),
            "places": [(each.kind, list(map(tuple, each.routes))) for each in reach.places],
            "classes": [n for n, each in enumerate(reach.places) if survey.is_own_class(each)],
        }
        self.needs = pickler.needs
        self.sources = Sources(self.needs, reach.env_class, survey.credentials, survey.drawn)


class Survey:
    def __init__(self, env_class: type) -> None:
        sources.files()
        self.credentials = Credentials()
        self.large = Known()  # in its states
        self.large_in_makers = Known()
        self.hooked: set[type] = set()  # own classes that pickle only with their own methods' help
        self.has_lambdas = False  # its states hold bytecode
        self.omitted: set[Key] = set()  # unnamed, and does not pickle
        self.imported: set[Key] = set()  # does not pickle, but importing its module makes one
        self.drawn: set[str] = set()  # the names of the attributes and globals that `render` reads
        self._drawn_globals: set[str] = set()
        self._searched: set[int] = set()  # for credentials
        self._replaced: set[tuple[int, str]] = set()
        self.reach = Reach(env_class, self._replaced)
        # numpy would refuse that for an array which we hold, so its arrays are copied instead.
        self.resizes_arrays = _names_resize(env_class)
        self._size: tuple[int, ...] = ()
        self._class_data: dict[Place, tuple[set[str], list[str]]] = {}  # all names, and its data's
        self._code: KeptCode | None = None

    def keeps(self, name: Any, value: Any, is_open: bool = False) -> bool:
        """Whether an attribute is copied. With `is_open`, unknown code may read it."""
        if name in self.reach.attributes:
            return True
        if not (is_open or self.reach.is_open) or name in _HOW_IT_WAS_MADE:
            return False
        kind = type(value)
        if issubclass(kind, np.ndarray):
            return bool(value.nbytes <= MAX_COPY_BYTES)
        return kind is str or kind not in CONTAINERS or len(value) <= _MAX_UNNAMED_ITEMS

    def values_of(self, env: Any) -> dict[Key, Any]:
        """All that `render` may read. Raises `CodeReplaced`, and is then ready for another try."""
        attributes = object.__getattribute__(env, "__dict__")
        values: dict[Key, Any] = {
            name: value if self.keeps(name, value) else OMITTED
            for name, value in attributes.items()
        }
        values.update(self.shared_values().items())
        if self._size != self.reach.size:
            self.note_names(attributes)
        return values

    def shared_values(self) -> dict[tuple[int, str], Any]:
        """Those that are not the env's own attributes."""
        values = {}
        for number, place in enumerate(self.reach.places):
            contents = place.contents()
            for name, code in place.code.items():
                if contents.get(name) is not code:
                    self._search_again(place, name)
            for name in place.names:
                if name in contents:
                    values[number, name] = contents[name]
            for name in self._unnamed_in(place, contents):
                is_open = place.kind == "class" and not self.reach.ownership.is_plain(place.owner)
                value = contents[name]
                values[number, name] = value if self.keeps(name, value, is_open) else OMITTED
        return values

    def shared_keys(self) -> list[tuple[int, str]]:
        """Those that `render` names. One that a state lacks did not exist then."""
        numbered = enumerate(self.reach.places)
        return [(number, name) for number, place in numbered for name in sorted(place.names)]

    def is_own_class(self, place: Place) -> bool:
        return place.kind == "class" and place.is_own

    def is_imported(self, key: Key) -> bool:
        """Whether the render process has a value there that an import has made."""
        if isinstance(key, str):
            return False
        routes = self.reach.places[key[0]].routes
        return all(modules.is_importable(self.reach.code[route.root]) for route in routes)

    def code(self) -> KeptCode:
        is_current = self._code and self._code.needs.has_bytecode >= self.has_lambdas
        if not (self._code and is_current and self._code.size == self.reach.size):
            self._code = KeptCode(self)
        return self._code

    def _unnamed_in(self, place: Place, contents: Any) -> list[str]:
        """A class's data, and the data of a module whose names are made at run time."""
        is_own_class = self.is_own_class(place)
        if not (is_own_class or (place.is_loose and self.reach.is_dynamic)):
            return []
        known = self._class_data.get(place)
        if known is None or contents.keys() != known[0]:
            if is_own_class:
                names = places.attributes_of(place.owner)
            else:
                names = [n for n, v in contents.items() if places.is_plain(n) and places.is_data(v)]
            known = set(contents), names
            self._class_data[place] = known
        return [name for name in known[1] if name not in place.names]

    def note_globals(self, namespace: dict[str, Any]) -> None:
        """Look for credentials there, once."""
        if id(namespace) not in self._searched:
            self._searched.add(id(namespace))
            self.credentials.note_all(namespace, self._drawn_globals)

    def note_names(self, attributes: dict[str, Any]) -> None:
        """Of the reach as it is now, and look for credentials under all other names."""
        self._size = self.reach.size
        self.drawn |= self.reach.attributes
        for place in self.reach.places:
            self._drawn_globals |= place.names
        self.drawn |= self._drawn_globals
        self.credentials.note_all(attributes, self.reach.attributes)
        for place in self.reach.places:
            if place.kind == "class":
                self.credentials.note_all(place.contents(), self.reach.attributes)
            elif place.kind in ("globals", "module") and modules.is_users(place.module):
                self.note_globals(place.contents())

    def _search_again(self, place: Place, name: str) -> None:
        """From now on that name is state, so that each state says which code it has."""
        self._replaced.add((id(place.owner), name))
        self.reach = Reach(self.reach.env_class, self._replaced)
        self.large = Known()
        self.omitted = set()
        self.imported = set()
        self._size = ()
        self._class_data = {}
        self._code = None
        raise CodeReplaced(name)


_surveys = process_state.part(dict[type, Survey], per_run=True)


def _names_resize(env_class: type) -> bool:
    """In any method but `render`, where it is mostly an image that is resized."""
    members = [each for base in env_class.__mro__ for each in list(vars(base).items())]
    methods = [each for name, each in members if name != "render" and inspect.isfunction(each)]
    codes = [getattr(inspect.unwrap(method), "__code__", None) for method in methods]
    return any(code and "resize" in code.co_names for code in codes)


def survey_of(env_class: type) -> Survey:
    surveys = _surveys()
    if env_class not in surveys:
        if len(surveys) >= _MAX_CLASSES:  # a script may make a class for each env
            surveys.clear()
        surveys[env_class] = Survey(env_class)
    return surveys[env_class]
