"""Pickles an env's objects, with the script's code. The pickles name none of our modules."""

import contextlib
import functools
import importlib
import io
import operator
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from .. import apis
from ..trace import Trace
from .modules import SCRIPT

Refer = Callable[[Any], Any]  # gives what stands for an object in a pickle, or None; or the reverse
Stored = tuple[list[str], list[list[str]]]  # the pieces of a pickle, and those of each large array
Swaps = dict[int, Any]  # what to pickle in place of the object with that id
LARGE_BYTES = 1 << 20

_PACKAGE = __name__.partition(".")[0]
_BY_ATTRIBUTES = ("gymnasium.utils.ezpickle.EzPickle", "gym.utils.ezpickle.EzPickle", *apis.BASES)


class Blank:
    """Is loaded as an instance of `cls` that has no attributes."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, file: io.BytesIO, refer: Refer, large: list[memoryview] | None, swaps: Swaps
    ) -> None:
        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if large is None or buffer.raw().nbytes < LARGE_BYTES:
                return True
            large.append(buffer.raw())  # so that it is not copied
            return False

        self._refer, self._swaps = refer, swaps
        super().__init__(file, 5, is_small)

    def persistent_id(self, value: Any) -> Any:
        return "set attributes" if value is _set_attributes else self._refer(value)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        library = kind.__module__.partition(".")[0]
        if id(value) in self._swaps:
            return operator.getitem, ((self._swaps[id(value)],), 0)
        if kind is Blank:
            return object.__new__, (value.cls,)
        if kind is FunctionType:
            is_ours = value.__globals__.get("__name__", "").startswith(_PACKAGE)
            if is_ours and "__wrapped__" in vars(value):
                return operator.getitem, ((value.__wrapped__,), 0)  # without our patch
        elif hasattr(kind, "cache_info") and value.__module__ in SCRIPT:
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        elif library == "numpy":
            return NotImplemented
        elif kind is not ModuleType and issubclass(kind, ModuleType):  # as pygame's lazy ones
            return importlib.import_module, (value.__name__,)
        elif library == "wandb":
            raise TypeError("it is tied to the run; of a config, keep dict(wandb.config)")
        elif library == "pygame" and (reduced := _reduce_pygame(value)):
            return reduced
        elif hasattr(kind, "__del__"):  # its copy would lack that thing, or might close it
            raise TypeError(f"a {kind.__name__} holds something outside Python")
        elif not isinstance(value, type) and _loads_badly(kind):
            return object.__new__, (kind,), vars(value), None, None, _set_attributes
        return super().reducer_override(value)


def _loads_badly(kind: Any) -> bool:
    """An `EzPickle` would run its `__init__`, and a `__getattr__` that forwards would recurse."""
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    forwards = is_plain and hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")
    return (forwards and bool(kind.__dictoffset__)) or apis.inherits(kind, *_BY_ATTRIBUTES)


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def _reduce_pygame(value: Any) -> Any:
    pygame, kind = sys.modules["pygame"], type(value)
    if kind is pygame.Surface and value is pygame.display.get_surface():
        return pygame.display.set_mode, (value.get_size(),)
    if kind is pygame.Surface:
        pixels = pygame.image.tobytes(value, "RGBA")
        return pygame.image.frombytes, (pixels, value.get_size(), "RGBA")
    if kind.__name__ == "Clock":
        return operator.methodcaller("Clock"), (pygame.time,)
    if kind.__name__ == "Font" and hasattr(value, "get_height"):  # its file is not known
        return kind, (None, round(value.get_height() * 1.45))
    return None


def dump(
    value: Any,
    refer: Refer = lambda _: None,
    large: list[memoryview] | None = None,
    swaps: Swaps | None = None,
) -> bytes:
    """With `large`, large arrays are put there and not in the pickle."""
    with _script_by_value():
        _Pickler(file := io.BytesIO(), refer, large, swaps or {}).dump(value)
    return file.getvalue()


def load(data: bytes | bytearray, resolve: Refer, large: Iterable[bytearray] = ()) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return _set_attributes if reference == "set attributes" else resolve(reference)

    return Unpickler(io.BytesIO(data), buffers=large).load()


def store(trace: Trace, value: Any, swaps: Swaps | None = None) -> Stored:
    large: list[memoryview] = []
    return trace.store(dump(value, large=large, swaps=swaps)), [trace.store(each) for each in large]


def fetch(trace: Trace, stored: Stored) -> Any:
    return load(trace.load(stored[0]), lambda _: None, map(trace.load, stored[1]))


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
