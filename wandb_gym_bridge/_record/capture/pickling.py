"""Pickles an env's objects, with the script's code. The pickles name none of our modules."""

import contextlib
import functools
import importlib
import io
import operator
import os
import pathlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle

from .. import apis
from ..apis.inspecting import inherits, path_of
from ..traces.trace import Trace
from .modules import SCRIPT

Resolve = Callable[[Any], Any]  # gives the object that a reference stands for

_PACKAGE = __name__.partition(".")[0]
_BY_ATTRIBUTES = ("gymnasium.utils.ezpickle.EzPickle", "gym.utils.ezpickle.EzPickle", *apis.BASES)
_SET_ATTRIBUTES = "set attributes"
_FONT_SIZE_BY_HEIGHT = 1.45  # of pygame's default font


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """It knows the objects that pickle badly or not at all. Each is for one value."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, 5)

    def dumps(self, value: Any) -> bytes:
        with _script_by_value():
            self.dump(value)
        return self.file.getvalue()

    def persistent_id(self, value: Any) -> Any:
        return _SET_ATTRIBUTES if value is _set_attributes else None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        library = str(kind.__module__).partition(".")[0]
        if library == "numpy":
            return NotImplemented
        if library == "wandb":
            raise TypeError("it is tied to the run; of a config, keep dict(wandb.config)")
        reduced = _reduce_pygame(value) if library == "pygame" else _reduce_known(value)
        if reduced:
            return reduced
        if hasattr(kind, "__del__"):  # its copy would lack that thing, or might close it
            raise TypeError(f"a {kind.__name__} holds something outside Python")
        reduced = self.reduce_instance(value)
        return reduced or super().reducer_override(value)

    def reduce_instance(self, value: Any) -> Any:
        """None to leave it to its class."""
        if not issubclass(type(value), type) and _loads_badly(type(value)):
            return by_attributes(value, attributes_of(value))
        return None


def dump(value: Any) -> bytes:
    return Pickler().dumps(value)


def load(data: bytes | bytearray, resolve: Resolve, buffers: Iterable[bytearray] = ()) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return _set_attributes if reference == _SET_ATTRIBUTES else resolve(reference)

    return Unpickler(io.BytesIO(data), buffers=buffers).load()


def fetch(trace: Trace, stored: tuple[list[str], list[list[str]]]) -> Any:
    """Format 1 kept a value as the pieces of its pickle, and those of each large array."""
    pickled, buffers = stored
    return load(trace.load(pickled), lambda _: None, map(trace.load, buffers))


def attributes_of(value: Any) -> dict[str, Any]:
    """With its slots. It runs none of the value's code."""
    kind: Any = type(value)
    attributes = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for name, slot in _slots_of(kind).items():
        with contextlib.suppress(AttributeError):  # it is not set
            attributes[name] = slot.__get__(value)
    return attributes


def by_attributes(value: Any, attributes: dict[str, Any]) -> Any:
    """What `__reduce__` would give, for a copy that is made without any of its class's code."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict.__new__, (kind,), attributes, None, iter(dict.items(value)), _set_attributes
    return object.__new__, (kind,), attributes, None, None, _set_attributes


def is_surface(kind: type) -> bool:
    return kind.__name__ == "Surface" and kind.__module__.startswith("pygame")


def is_our_patch(function: Any) -> bool:
    is_ours = str(function.__globals__.get("__name__")).startswith(_PACKAGE)
    return is_ours and "__wrapped__" in vars(function)


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    kind: Any = type(value)
    slots = _slots_of(kind)
    for name, attribute in attributes.items():
        if name in slots:
            slots[name].__set__(value, attribute)
        else:
            object.__getattribute__(value, "__dict__")[name] = attribute


@functools.lru_cache(maxsize=512)
def _slots_of(kind: type) -> dict[str, Any]:
    slots = {}
    for base in reversed(kind.__mro__):
        if "__slots__" in vars(base):
            members = vars(base).items()
            slots.update({n: each for n, each in members if type(each) is MemberDescriptorType})
    return slots


def _loads_badly(kind: Any) -> bool:
    """An `EzPickle` would run its `__init__`, and a `__getattr__` that forwards would recurse."""
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    forwards = is_plain and hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")
    return (forwards and bool(kind.__dictoffset__)) or inherits(kind, *_BY_ATTRIBUTES)


def _reduce_known(value: Any) -> Any:
    kind = type(value)
    if kind is FunctionType:
        return _as_it_is(value.__wrapped__) if is_our_patch(value) else None
    if value is os.environ:  # the render process has its own
        return getattr, (os, "environ")
    if issubclass(kind, pathlib.Path):  # as one string, which can be found again if it has moved
        return pathlib.Path, (os.fspath(value),)
    if kind is functools.cached_property:  # which holds a lock
        return kind, (value.func,), {"attrname": value.attrname}
    if "cache_info" in vars(kind) and value.__module__ in SCRIPT:
        return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
    if kind is not ModuleType and issubclass(kind, ModuleType):  # as pygame's lazy ones
        return importlib.import_module, (value.__name__,)
    if path_of(kind) == "torch.Tensor":  # whose own pickle is slow, and never the same twice
        with contextlib.suppress(TypeError):  # numpy lacks its type
            return sys.modules["torch"].from_numpy, (value.detach().cpu().numpy(),)
    return None


def _reduce_pygame(value: Any) -> Any:
    pygame = sys.modules["pygame"]
    kind = type(value)
    if kind is pygame.Surface and value is pygame.display.get_surface():
        return pygame.display.set_mode, (value.get_size(),)
    if kind is pygame.Surface:
        pixels = pygame.image.tobytes(value, "RGBA")
        return pygame.image.frombytes, (pixels, value.get_size(), "RGBA")
    if kind.__name__ == "Clock":
        return operator.methodcaller("Clock"), (pygame.time,)
    if kind.__name__ == "Font" and hasattr(value, "get_height"):  # its file is not known
        return kind, (None, round(value.get_height() * _FONT_SIZE_BY_HEIGHT))
    return _reduce_known(value)


def _as_it_is(value: Any) -> Any:
    return operator.getitem, ((value,), 0)


@contextlib.contextmanager
def _script_by_value() -> Iterator[None]:
    """A spawned worker has the script under a name that the render process cannot import."""
    script = sys.modules.get("__mp_main__")
    if script is None or script.__name__ != "__mp_main__":
        yield
        return
    cloudpickle.register_pickle_by_value(script)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(script)
