"""The large values that one episode refers to, and the time that is spent on them."""

import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...._core.guard import is_ours
from .. import pickling
from . import arrays
from .large import MAX_COPY_BYTES, Copy, Large, LargeArray, LargeContainer, LargeSurface, size_of

STEP_SECONDS = 0.015  # for reading them, and as much for checking them
FIRST_CHECKS_SECONDS = 0.25  # so that a value that steps change shows itself early
CHECK_SECONDS = 50e-6  # for each step after that, which is enough for some 500 kB
_FREE_READING_SECONDS = 20.0
_MAX_COPIED_BYTES = 48 << 20
_SLOW_CONTAINER_BYTES = 2_000_000


class Known:
    """What a process has learnt about the large values of one class of env."""

    def __init__(self) -> None:
        self.values = weakref.WeakValueDictionary[Hashable, Large]()
        self.check_seconds = FIRST_CHECKS_SECONDS
        self.free_reading_seconds = _FREE_READING_SECONDS
        self._copied = weakref.WeakSet[Large]()
        self._copied_bytes = 0
        self._changing: dict[Hashable, int] = {}  # the size up to which that kind of value changes

    @property
    def may_read_freely(self) -> bool:
        return self.free_reading_seconds > 0

    def is_changing(self, value: Any) -> bool:
        return size_of(value) <= self._changing.get(_kind_of(value), 0)

    def note_change(self, large: Large) -> None:
        """From now on, it and its like are copied at each step. A list may grow meanwhile."""
        kind = _kind_of(large.value)
        self._changing[kind] = max(2 * large.size, self._changing.get(kind, 0))

    def add(self, value: Any, dump: Callable[[Any], Copy]) -> Large:
        large: Large
        if pickling.is_surface(type(value)):
            large = LargeSurface(value)
        elif _is_array(value) and not value.dtype.hasobject:
            large = LargeArray(value, self._has_room(value.nbytes))
            if large.is_copied:
                self._copied.add(large)
                self._copied_bytes += large.size
        else:
            large = LargeContainer(value, dump)
        self.values[identity(value)] = large
        return large

    def forget(self, large: Large) -> None:
        if self.values.get(identity(large.value)) is large:
            del self.values[identity(large.value)]

    def _has_room(self, size: int) -> bool:
        if self._copied_bytes + size > _MAX_COPIED_BYTES and len(self._copied) < 1000:
            self._copied_bytes = sum(each.size for each in self._copied)  # some are freed by now
        return self._copied_bytes + size <= _MAX_COPIED_BYTES


class LargeValues:
    def __init__(self, known: Known) -> None:
        self.known = known
        self._free_seconds = 0.0
        self.instances: set[int] = set()  # the ids of the user's objects inside them
        self._all: dict[int, Large] = {}  # by number
        self._unread = deque[Large]()
        self._watched = deque[Large]()  # the next to be checked comes first
        self._is_fully_checked = True  # at every step so far

    @property
    def is_read(self) -> bool:
        return not self._unread

    @property
    def is_empty(self) -> bool:
        return not self._all

    def take_free_seconds(self) -> float:
        """Those spent on a first reading, which no time budget has to pay for."""
        seconds = self._free_seconds
        self._free_seconds = 0.0
        return seconds

    def close(self) -> list[Large]:
        """Returns those that are worth keeping for the next episode, as no step can read them."""
        for large in self._all.values():
            if not is_slow(large):
                large.stop_checking()
        return [each for each in self._all.values() if is_slow(each) and not each.has_changed]

    def use(self, found: list[Large]) -> None:
        for large in found:
            if large.number not in self._all:
                self._all[large.number] = large
                self._unread.append(large)
                large.episodes += 1

    def read(self) -> None:
        if self.is_read:
            return
        began = time.thread_time()
        deadline = began + STEP_SECONDS
        is_free = False
        while self._unread and time.thread_time() < deadline:
            large = self._unread[0]
            if not large.is_read:
                is_free |= is_slow(large) or len(self._unread) > 100
                self._read_part_of(large, deadline)
            if large.is_read:
                self._watched.append(self._unread.popleft())
                self.use(large.contents.large)
                self.instances |= large.contents.instances
        self._is_fully_checked &= self.is_read
        if is_free and self.known.may_read_freely:
            seconds = time.thread_time() - began
            self.known.free_reading_seconds -= seconds
            self._free_seconds += seconds

    def check(self) -> list[Large]:
        """As much as one step may. Returns those that have changed."""
        if not self._watched:
            return []
        self.known.check_seconds += CHECK_SECONDS
        was_fully_checked = self._is_fully_checked
        began = time.thread_time()
        unchecked = self._check_for(min(self.known.check_seconds, STEP_SECONDS), afresh=False)
        self.known.check_seconds -= time.thread_time() - began
        changed = self._take(lambda each: each.has_changed)
        self._is_fully_checked = was_fully_checked and not unchecked
        return changed

    def check_at_end(self) -> list[Large]:
        """Returns those that have changed, or that there was no time to check."""
        if self._is_fully_checked:
            return []
        unchecked = self._check_for(STEP_SECONDS, afresh=True)
        return [*unchecked, *(each for each in self._watched if each.has_changed)]

    def was_true_until_now(self, large: Large) -> bool:
        """Whether earlier states may still refer to it, now that it has changed."""
        return self._is_fully_checked and large.is_copied

    def entangled(self, state: Copy) -> list[Large]:
        """Those that share an object with the state. Apart, they would each have their own."""
        shared = self.instances & state.instances
        return self._take(lambda each: each.contents.has_held or shared & each.contents.instances)

    def views(self) -> list[Large]:
        return [each for each in self._all.values() if not each.is_copied]

    def forget_those_with_objects(self) -> None:
        for large in self._all.values():
            if large.contents.instances:
                self.known.forget(large)

    def store(self, pieces: dict[str, Any]) -> dict[int, dict[str, Any]]:
        for large in self._all.values():
            pieces.update(large.pieces)
        return {number: large.description() for number, large in self._all.items()}

    def _read_part_of(self, large: Large, deadline: float) -> None:
        try:
            large.read(deadline)
        except Exception as error:
            if not is_ours(error):
                raise
            # It is then copied with the state, where such an error is told.
            large.is_read = True
            large.has_changed = True

    def _check_for(self, seconds: float, afresh: bool) -> list[Large]:
        """Returns those that were not wholly compared just now."""
        deadline = time.thread_time() + seconds
        unchecked = []
        left = len(self._watched)
        while left and time.thread_time() < deadline:
            large = self._watched[0]
            is_resumed = large.is_being_checked and not afresh
            if not large.check(deadline, afresh=afresh):
                break
            if is_resumed:
                unchecked.append(large)
            self._watched.rotate(-1)
            left -= 1
        return [*unchecked, *list(self._watched)[:left]]

    def _take(self, is_wanted: Callable[[Large], Any]) -> list[Large]:
        taken = [each for each in self._watched if is_wanted(each)]
        for large in taken:
            self._watched.remove(large)
            self.known.forget(large)
        return taken


def is_slow(large: Large) -> bool:
    limit = _SLOW_CONTAINER_BYTES if isinstance(large, LargeContainer) else MAX_COPY_BYTES
    return large.size > limit


def identity(value: Any) -> Hashable:
    """Libraries such as pandas hand out a new view of the same memory each time."""
    if _is_array(value):
        return arrays.address(value), value.shape, value.strides, value.dtype
    return id(value)


def _is_array(value: Any) -> bool:
    return issubclass(type(value), np.ndarray)


def _kind_of(value: Any) -> Any:
    if _is_array(value):
        return value.shape[1:], value.dtype
    return type(value)
