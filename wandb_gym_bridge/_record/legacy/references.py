"""Resolves what a kept pickle only refers to."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import xxhash

from ..traces.trace import Undrawable
from . import pickles, project
from .traces import OldTrace

_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "pow", "and", "or")
_USES = (
    *("array", "bool", "call", "contains", "float", "format", "index", "int", "iter", "len"),
    *("enter", "eq", "fspath", "ge", "getitem", "gt", "le", "lt", "neg", "repr", "setitem", "str"),
    *_OPERATORS,
    *(f"r{each}" for each in _OPERATORS),
)


class Layout(NamedTuple):
    """How an array lies in the bytes that it covers."""

    shape: tuple[int, ...]
    dtype: Any
    offset: int  # of its first item, which is not the lowest if a stride is negative
    strides: tuple[int, ...]

    def over(self, buffer: Any) -> Any:
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)


class Omitted:
    """In place of a value that was not kept. To use it is a refusal, and never a false picture."""

    __slots__ = ("_on_use",)

    def __init__(self, on_use: Callable[[], NoReturn]) -> None:
        self._on_use = on_use

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_on_use":  # as `copy` and numpy look for protocols
            raise AttributeError(name)
        self._on_use()

    def _use(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        self._on_use()


for _name in _USES:
    setattr(Omitted, f"__{_name}__", Omitted._use)


class References:
    """Call it with a reference for its object. It is given the code and the env once they exist."""

    def __init__(self, trace: OldTrace, large: dict[int, dict[str, Any]]) -> None:
        self.env: Any = None
        self.code: list[Any] = []
        self.held: list[Any] = []
        self.window: Any = None
        self.refusal: Undrawable | None = None  # which the env's code may have caught
        self._trace = trace
        self._descriptions = large
        self._large: dict[int, Any] = {}
        self._mapped: dict[Any, Any] = {}

    def __call__(self, reference: tuple[Any, ...]) -> Any:
        match reference:
            case ("env",):
                return self.env
            case ("code", number):
                return self.code[number]
            case ("held", number):
                return self.held[number]
            case ("window",):
                return self.window or sys.modules["pygame"].display.get_surface()
            case ("large", number):
                return self._large_value(number)
            case ("text", value) | ("empty", value):
                return value
            case ("zeros", shape, dtype):
                return np.zeros(shape, dtype)
            case ("path", path):
                return project.in_copy(path.decode(errors="surrogatepass"))
            case ("mapped", path, size, modified_ns, layout):
                return Layout(*layout).over(self._file(os.fsdecode(path), size, modified_ns))
            case ("unused class", name):
                return type(name, (), {})
        return self.omitted("a value")

    def load(self, names: list[str]) -> Any:
        return pickles.load(self._trace.load(names), self)

    def omitted(self, what: str) -> Omitted:
        def refuse() -> NoReturn:
            self.refusal = Undrawable(
                f"{self._trace.name} has no video, as its render() reads {what} that was not kept, "
                "since its code never names it."
            )
            raise self.refusal

        return Omitted(refuse)

    def _large_value(self, number: int) -> Any:
        if number in self._large:
            return self._large[number]
        description = self._descriptions[number]
        if "layout" in description:
            value = Layout(*description["layout"]).over(self._bytes(description["pieces"]))
        elif "whole" in description:
            value = self.load(description["whole"])
        else:
            value = self._container(number, description)
        self._large[number] = value
        return value

    def _bytes(self, names: list[str]) -> bytearray:
        """A piece may have been written from the array itself, some time after it was named."""
        if any(xxhash.xxh3_128_hexdigest(self._trace.pieces[name]) != name for name in names):
            raise Undrawable(
                f"An episode of {self._trace.name} has no video, as a large array that it needs "
                "changed while it was being written."
            )
        return self._trace.load(names)

    def _container(self, number: int, description: dict[str, Any]) -> Any:
        container = pickles.load(description["empty"], self)
        if description["shape"] is not None:
            container = np.empty(description["shape"], object)
        self._large[number] = container  # which its items may refer to
        items = [item for names in description["chunks"] for item in self.load(names)]
        if isinstance(container, np.ndarray):
            for index, item in zip(np.ndindex(container.shape), items, strict=True):
                container[index] = item
        elif isinstance(container, str | bytes | bytearray):
            container = container.join(items)
        elif isinstance(container, tuple | frozenset):
            container = type(container)(items)
        elif isinstance(container, dict):
            container.update(dict(items))
        elif isinstance(container, set):
            container.update(items)
        else:
            container.extend(items)
        return container

    def _file(self, path: str, size: int, modified_ns: int) -> Any:
        if path not in self._mapped:
            here = project.in_original(path)
            found = os.stat(here)
            # Copies and archives keep a file's time only to the second.
            if (found.st_size, found.st_mtime_ns // 10**9) != (size, modified_ns // 10**9):
                raise Undrawable(
                    f"An episode of {self._trace.name} has no video, as {here}, which it had "
                    "mapped, has another size or time now. Put that file back as it was."
                )
            self._mapped[path] = np.memmap(here, np.uint8, "r")
        return self._mapped[path]
