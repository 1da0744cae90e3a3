"""A value that is too large to copy at each step. It is read once, and then checked, in parts."""

import abc
import itertools
import marshal
import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash

from ...traces.trace import PIECE_BYTES, store_pieces
from .. import pickling
from . import arrays

LARGE_BYTES = 16_000
MAX_COPY_BYTES = 32 << 20  # of one state, and of one array
_MAX_PICKLED_BYTES = 48 << 20  # of one container
_OBJECT_BYTES = 100  # what one Python object counts as
_CHUNK_BYTES = 200_000
MIN_ITEMS = 16
_TEXTS = (str, bytes, bytearray)
_DICTS = (dict, OrderedDict, defaultdict, Counter)
LOGS = (list, deque)
CONTAINERS = frozenset({list, tuple, deque, set, frozenset, *_DICTS, *_TEXTS})

_numbers = itertools.count()


class TooCostly(Exception):
    """A copy has passed its deadline or its size."""

    def __str__(self) -> str:
        return "it holds more than can be copied within a step"


@dataclass
class Copy:
    """A pickle, and what it has met."""

    data: bytes = b""
    large: list["Large"] = field(default_factory=list)  # which it only refers to
    instances: set[int] = field(default_factory=set)  # the ids of the user's objects
    has_held: bool = False  # it refers to something that is kept with this episode alone


def size_of(value: Any, depth: int = 3) -> int:
    """A quick guess, from each container's first item."""
    kind = type(value)
    if issubclass(kind, np.ndarray):
        return int(value.size * _OBJECT_BYTES if value.dtype.hasobject else value.nbytes)
    if pickling.is_surface(kind):
        return int(4 * value.get_width() * value.get_height())
    if kind in _TEXTS:
        return len(value)
    if kind not in CONTAINERS:
        return _OBJECT_BYTES
    if not value or not depth:
        return _OBJECT_BYTES * (1 + len(value))
    first = next(iter(value.values() if kind in _DICTS else value))
    return len(value) * max(_OBJECT_BYTES, size_of(first, depth - 1))


def is_large(value: Any) -> bool:
    if type(value) in CONTAINERS and len(value) < MIN_ITEMS:
        return False
    return size_of(value) >= LARGE_BYTES


class Large(abc.ABC):
    def __init__(self, value: Any) -> None:
        self.value = value
        self.number = next(_numbers)
        self.size = size_of(value)
        self.is_read = False
        self.is_copied = True  # else its pieces are views of the value itself
        self.has_changed = False
        self.episodes = 0  # that have used it
        self.contents = Copy()  # what its parts have met
        self.pieces: dict[str, Any] = {}
        self._digests: list[Any] = []
        self._reading: Iterator[Any] | None = None
        self._checking: Iterator[None] | None = None

    def read(self, deadline: float) -> None:
        """Go on reading it, for one part at least."""
        self._reading = self._reading or self._parts()
        for part in self._reading:
            self._digests.append(self._keep(part))
            if time.thread_time() > deadline:
                return
        self._reading = None
        self.is_read = True

    def check(self, deadline: float, *, afresh: bool = False) -> bool:
        """Go on comparing it. Returns whether that has reached its end."""
        if afresh or self._checking is None:
            self._checking = self._compare()
        for _ in self._checking:
            if time.thread_time() > deadline:
                return False
        self._checking = None
        return True

    def stop_checking(self) -> None:
        """A check that has paused refers to this, which would keep the value in memory."""
        self._checking = None

    @property
    def is_being_checked(self) -> bool:
        return self._checking is not None

    def is_unchanged(self) -> bool:
        """However long it takes, so not for the env's thread."""
        deque(self._compare(), maxlen=0)
        return not self.has_changed

    @abc.abstractmethod
    def description(self) -> dict[str, Any]:
        """Plain data, from which `draw/references.py` makes the value again."""

    @abc.abstractmethod
    def _parts(self) -> Iterator[Any]: ...

    @abc.abstractmethod
    def _keep(self, part: Any) -> Any:
        """Returns its digest."""

    @abc.abstractmethod
    def _matches(self, part: Any, digest: Any) -> bool: ...

    def _compare(self) -> Iterator[None]:
        """Pauses between parts."""
        try:
            pairs = zip(self._parts(), self._digests, strict=True)
            for index, (part, digest) in enumerate(pairs, 1):
                if self.has_changed or not self._matches(part, digest):
                    self.has_changed = True
                    return
                if index < len(self._digests):
                    yield
        except (RuntimeError, ValueError, TypeError, TooCostly):  # its length or its kind of items
            self.has_changed = True


class LargeArray(Large):
    def __init__(self, value: Any, may_copy: bool) -> None:
        super().__init__(value)
        self._raw, self._layout = arrays.covered(value)
        self.size = len(self._raw)
        self.is_copied = may_copy and self.size <= MAX_COPY_BYTES

    def description(self) -> dict[str, Any]:
        return {"layout": tuple(self._layout), "pieces": self._digests}

    def _parts(self) -> Iterator[Any]:
        for start in range(0, self.size, PIECE_BYTES):
            yield self._raw[start : start + PIECE_BYTES]

    def _keep(self, part: Any) -> str:
        if self.is_copied:
            (name,) = store_pieces(self.pieces, part)
        else:
            name = xxhash.xxh3_128_hexdigest(part)
            self.pieces[name] = part
        return name

    def _matches(self, part: Any, digest: Any) -> bool:
        return bool(xxhash.xxh3_128_hexdigest(part) == digest)


class LargeSurface(Large):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._names: list[str] = []

    def description(self) -> dict[str, Any]:
        return {"whole": self._names}

    def _parts(self) -> Iterator[Any]:
        yield self.value

    def _keep(self, part: Any) -> Any:
        self._names = store_pieces(self.pieces, pickling.dump(part))
        return self._digest()

    def _matches(self, part: Any, digest: Any) -> bool:
        return bool(self._digest() == digest)

    def _digest(self) -> Any:
        pixels = xxhash.xxh3_64_intdigest(self.value.get_buffer())
        return pixels, self.value.get_alpha(), self.value.get_colorkey()


class LargeContainer(Large):
    """Its items are pickled a few at a time, so no step has to pickle them all."""

    def __init__(self, value: Any, dump: Callable[[Any], Copy]) -> None:
        super().__init__(value)
        self._dump = dump
        self._chunks: list[list[str]] = []
        self._bytes = 0
        self._empty = dump(emptied(value)).data
        length = value.size if type(value) is np.ndarray else len(value)
        self._items_per_chunk = max(1, _CHUNK_BYTES * length // self.size)

    def description(self) -> dict[str, Any]:
        shape = getattr(self.value, "shape", None)
        return {"empty": self._empty, "chunks": self._chunks, "shape": shape}

    def _parts(self) -> Iterator[Any]:
        value = self.value
        count = self._items_per_chunk
        if type(value) in _TEXTS:
            return ([value[start : start + count]] for start in range(0, len(value), count))
        if type(value) is np.ndarray:
            value = value.flat
        items = iter(value.items() if type(value) in _DICTS else value)
        return iter(lambda: list(itertools.islice(items, count)), [])

    def _keep(self, part: Any) -> Any:
        copy = self._dump(part)
        self._bytes += len(copy.data)
        if self._bytes > _MAX_PICKLED_BYTES:
            raise TooCostly
        self._chunks.append(store_pieces(self.pieces, copy.data))
        self.contents.large += copy.large
        self.contents.instances |= copy.instances
        self.contents.has_held |= copy.has_held
        if not copy.large:
            try:
                return _marshalled, xxhash.xxh3_64_intdigest(_marshalled(part))
            except ValueError:  # it holds more than Python's own types and arrays
                pass
        return None, xxhash.xxh3_64_intdigest(copy.data)

    def _matches(self, part: Any, digest: Any) -> bool:
        serialize, expected = digest
        data = serialize(part) if serialize else self._dump(part).data
        return bool(xxhash.xxh3_64_intdigest(data) == expected)


def emptied(container: Any) -> Any:
    kind = type(container)
    if kind is deque:
        return deque(maxlen=container.maxlen)
    if kind is defaultdict:
        return defaultdict(container.default_factory)
    return [] if kind is np.ndarray else kind()


def _marshalled(items: Any) -> bytes:
    """Many times faster than our pickler. Later versions depend on objects' reference counts."""
    return marshal.dumps(items, 2)
