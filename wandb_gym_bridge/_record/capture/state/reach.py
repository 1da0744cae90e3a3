"""Finds the code that an env's `render` can run, and the names that this code reads."""

import contextlib
import functools
import importlib.util
import sys
import time
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ... import apis
from ...apis.inspecting import path_of
from .. import pickling
from ..modules import SCRIPT, is_importable, module_of
from . import places
from .bytecode import Import, names_in
from .ownership import Ownership, is_incurious, is_neutral
from .places import Kind, Route

NEVER_RUN_AGAIN = ("__init__", "__post_init__", "__del__", "reset", "step", "close")  # of the env
_FIRST_NAMES = ("render", "render_mode", "metadata", "rect")  # pygame reads any object's `rect`
_CONSTRUCTORS = ("__init__", "__post_init__")
_GENERATED = ("__repr__", "__eq__", "__hash__")  # a dataclass's, which name all its fields


@dataclass(eq=False)
class Place:
    kind: Kind
    owner: Any
    is_own: bool
    routes: list[Route] = field(default_factory=list)  # functions may share their globals
    names: set[str] = field(default_factory=set)  # of the data that is read there
    code: dict[str, Any] = field(default_factory=dict)  # what was followed from there
    is_loose: bool = False  # it is a value itself, so any attribute's name may be meant for it

    def contents(self) -> Any:
        return places.contents(self.kind, self.owner)

    @property
    def module(self) -> str:
        return module_of(self.owner)


class Reach:
    """For one class of env. It grows whenever a state turns out to hold more code."""

    def __init__(self, env_class: type, replaced: set[tuple[int, str]]) -> None:
        self.env_class = env_class
        self.ownership = Ownership(env_class)
        self.attributes: set[str] = set(_FIRST_NAMES)
        self.code: list[Any] = []  # classes, modules and functions, which states refer to by number
        self.places: list[Place] = []
        self.seconds = 0.0  # spent on the search
        self.is_dynamic = False
        self._replaced = replaced  # code that is state, by its owner's id and its name
        self._numbers: dict[int, int] = {}  # by id
        self._places: dict[tuple[Kind, int], Place] = {}
        self._seen: set[Any] = set()  # functions and code objects
        self._called: set[type] = set()  # which the code names, and so may make an instance of
        self._is_env_passed_on = False
        self._has_foreign_code = False
        self.add(env_class)

    @property
    def is_open(self) -> bool:
        """Whether `render` may read attributes that no code of the env's names."""
        return self.is_dynamic or (self._is_env_passed_on and self._has_foreign_code)

    @property
    def size(self) -> tuple[int, ...]:
        """It differs whenever the reach has grown."""
        return len(self.attributes), len(self.code), len(self._seen), self.is_open

    def add(self, code: Any) -> int:
        """A class, a module or a function that a state holds. Returns its number."""
        number = self._numbers.get(id(code))
        is_module = type(code) is ModuleType
        if number is None or (is_module and not self._is_loose(code)):
            began = time.thread_time()
            number = self._number(code)
            self._visit(code, Route(number))
            if is_module:
                self._loosen(code)
            self._settle()
            self.seconds += time.thread_time() - began
        return number

    def add_names(self, code: CodeType) -> None:
        """Of a function that is copied with each state, as are its closure and its globals."""
        if code not in self._seen:
            self._seen.add(code)
            self._note_names(code)
            self._settle()

    def note_env_reference(self) -> None:
        if not self._is_env_passed_on:
            self._is_env_passed_on = True
            self._settle()

    def includes(self, code: Any) -> bool:
        """Whether `render` may run that function, or use that class."""
        if type(code) is FunctionType:
            return code in self._seen or _is_generated(code)
        return id(code) in self._numbers

    def _number(self, code: Any) -> int:
        if id(code) not in self._numbers:
            self._numbers[id(code)] = len(self.code)
            self.code.append(code)
        return self._numbers[id(code)]

    def _place(self, kind: Kind, owner: Any, route: Route) -> Place:
        key = kind, id(owner.__globals__ if kind == "globals" else owner)
        if key not in self._places:
            self._places[key] = Place(kind, owner, self.ownership.is_own(owner))
            self.places.append(self._places[key])
        place = self._places[key]
        if route not in place.routes:
            place.routes.append(route)
        return place

    def _visit(self, value: Any, route: Route) -> None:
        if not issubclass(type(value), (type, ModuleType, FunctionType)):
            for name in _functions_in(value):
                self._visit(getattr(value, name), route.then(("attribute", name)))
        elif type(value) is FunctionType:
            self._visit_function(value, route)
        elif issubclass(type(value), type):
            self._visit_class(value)
        elif type(value) is not ModuleType or not self.ownership.is_own(value):
            self._note_foreign(value)

    def _visit_class(self, cls: type) -> None:
        for base in (*cls.__mro__, *type(cls).__mro__):
            if self.ownership.is_own(base) or path_of(base) in apis.BASES:
                self._place("class", base, Route(self._number(base)))
            else:
                self._note_foreign(base)

    def _visit_function(self, function: FunctionType, route: Route) -> None:
        if function in self._seen:
            return
        self._seen.add(function)
        if pickling.is_our_patch(function):  # which the render process does not have
            self._visit(vars(function)["__wrapped__"], route)
            return
        cells = places.contents("cells", function)
        if "__wrapped__" in vars(function):
            self._visit(vars(function)["__wrapped__"], route.then(("attribute", "__wrapped__")))
        if not self.ownership.is_own(function):
            self._note_foreign(function)
            if route.steps and route.steps[-1][0] != "globals":  # a method, or a decorator of one
                self.attributes |= names_in(function.__code__).attributes
            for name, value in cells.items():
                if type(value) is FunctionType:
                    self._visit(value, route.then(("cells", name)))
            return
        self._note_names(function.__code__)
        names = names_in(function.__code__)
        if any(kind in ("globals", "module") for kind, _ in route.steps):
            route = Route(self._number(function)) if is_importable(function) else route
        elif self.code[route.root] in self.env_class.__mro__:
            self._is_env_passed_on |= names.passes_self
        if names.globals:
            place = self._place("globals", function, route)
            place.is_loose |= ("globals",) in names.globals or ("eval",) in names.globals
            for chain in sorted(names.globals):
                self._follow(place, route, chain)
        for name in cells.keys() - {"__class__"}:
            self._follow(self._place("cells", function, route), route, (name,))
        for name, value in places.contents("defaults", function).items():
            if not isinstance(value, int | float | str | None):
                self._follow(self._place("defaults", function, route), route, (name,))
        for each in sorted(names.imports):
            self._follow_import(function, each)

    def _note_names(self, code: CodeType) -> None:
        names = names_in(code)
        self.attributes |= names.attributes
        self.is_dynamic |= names.is_dynamic
        if ("type",) in names.globals:
            self.attributes.add("__class__")

    def _note_foreign(self, code: Any) -> None:
        self._has_foreign_code |= not is_incurious(module_of(code))

    def _follow(self, place: Place, route: Route, chain: tuple[str, ...]) -> None:
        """A name in that place, and the attributes that the code reads of it."""
        name, *attributes = chain
        value = place.contents().get(name)
        if self._is_state(place, name, value):
            if places.is_plain(name):
                place.names.add(name)
            return
        place.code[name] = value
        if type(value) is ModuleType and self.ownership.is_own(value):
            if attributes:
                root = Route(self._number(value))
                self._follow(self._place("module", value, root), root, tuple(attributes))
            else:
                self._loosen(value)
            return
        if issubclass(type(value), type):
            self._called.update(value.__mro__)
        route = route.then((place.kind, name))
        self._visit(value, route)
        if type(value) is FunctionType and attributes and self.ownership.is_own(value):
            self._follow(self._place("module", value, route), route, tuple(attributes))

    def _is_state(self, place: Place, name: str, value: Any) -> bool:
        if places.is_data(value) or (id(place.owner), name) in self._replaced:
            return True
        # Importing the module would not put the script's function there.
        is_scripts = type(value) is FunctionType and module_of(value) in SCRIPT
        return is_scripts and place.module not in SCRIPT and places.is_plain(name)

    def _follow_import(self, function: FunctionType, wanted: Import) -> None:
        with contextlib.suppress(ImportError):
            package = function.__globals__.get("__package__")
            name = importlib.util.resolve_name(wanted.module, package)
            module = sys.modules.get(name)
            if type(module) is not ModuleType or not self.ownership.is_own(module):
                self._has_foreign_code |= not is_incurious(name)
            elif not wanted.names:
                self._loosen(module)
            else:
                root = Route(self._number(module))
                for each in wanted.names:
                    self._follow(self._place("module", module, root), root, (each,))

    def _is_loose(self, module: ModuleType) -> bool:
        place = self._places.get(("module", id(module)))
        return place.is_loose if place else not self.ownership.is_own(module)

    def _loosen(self, module: ModuleType) -> None:
        if self.ownership.is_own(module):
            self._place("module", module, Route(self._number(module))).is_loose = True

    def _settle(self) -> None:
        """Follow what classes and loose places have under the names known, until none is new."""
        before = None
        while before != (self.size, len(self.places), len(self._called)):
            before = self.size, len(self.places), len(self._called)
            for place in list(self.places):
                if place.kind == "class" or place.is_loose:
                    for name in list(place.contents()):
                        is_new = name not in place.code and name not in place.names
                        if is_new and self._may_be_read(place, name):
                            self._follow(place, place.routes[0], (name,))

    def _may_be_read(self, place: Place, name: str) -> bool:
        if place.kind != "class":
            return name in self.attributes
        cls = place.owner
        value = vars(cls)[name]
        if cls in self.env_class.__mro__ and name in NEVER_RUN_AGAIN:
            return False
        if places.is_data(value):
            return False  # a class's data is looked up anew in each state
        if is_neutral(cls):
            return name in self.attributes
        if not self.ownership.is_wholly_own(cls):
            return True
        if name in _CONSTRUCTORS:
            is_remade = hasattr(cls, "__setstate__") or "__class__" in self.attributes
            return is_remade or cls in self._called
        if name.startswith("__") and name.endswith("__"):
            return not ("__dataclass_fields__" in vars(cls) and _is_generated(value))
        return name in self.attributes or self.is_open


def _is_generated(member: Any) -> bool:
    if type(member) is not FunctionType or member.__name__ not in _GENERATED:
        return False
    return bool(vars(member).get("__wrapped__", member).__code__.co_filename == "<string>")


def _functions_in(member: Any) -> list[str]:
    """The attributes that lead to the code of a class method, a property or a cached function."""
    kind = type(member)
    if issubclass(kind, property):
        return [name for name in ("fget", "fset") if getattr(member, name)]
    if issubclass(kind, functools.cached_property):
        return ["func"]
    if issubclass(kind, staticmethod | classmethod):
        return ["__func__"]
    return ["__wrapped__"] if "cache_info" in vars(kind) else []
