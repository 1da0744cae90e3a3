"""Copies one env's state, step after step of one episode."""

import functools
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...._core.guard import is_ours
from ...traces.trace import Trace
from . import scenery
from .large import MAX_COPY_BYTES, Copy, Large, TooCostly, size_of
from .large_values import LargeValues
from .picklers import NUMBERS, OMITTED, Held, Reference, StatePickler
from .places import Key
from .sources import Sources
from .summary import summary
from .survey import CodeReplaced, Survey

_VALUE_BYTES = 64
_MAX_TRIES = 20
_SECONDS_FOR_TRIES = 0.06  # the next episode starts from what these have learnt
_REPLACED = "Some of the code that its render() uses was replaced in mid-episode."


class State(NamedTuple):
    """It is kept as a plain tuple. What has not changed is the very object of the state before."""

    scalars: dict[Key, Any]
    arrays: dict[Key, tuple[bytes, tuple[int, ...], Any]]  # with their shapes and types
    references: dict[Key, Reference]
    rest: bytes  # one pickle of the other values, which may share objects

    def parts(self) -> dict[Hashable, Hashable]:
        return {**self.scalars, **self.arrays, **self.references, None: self.rest}  # type: ignore[dict-item]


class Untrue(Exception):
    """This episode cannot be shown as it was, though later ones may. Its text says why."""

    def __init__(self, why: str, *, will_recur: bool = False) -> None:
        super().__init__(why)
        self.will_recur = will_recur


class Unpicklable(Exception):
    def __init__(self, key: Key, error: Exception) -> None:
        super().__init__(key, error)
        self.key = key
        self.error = error


class Copier:
    def __init__(self, survey: Survey, env: Any) -> None:
        self.large = LargeValues(survey.large)
        self._survey = survey
        self._reach = survey.reach
        self._env_id = id(env)
        self._held = Held()
        self._last: State | None = None

    def copy(self, env: Any) -> tuple[State, int]:
        """The state, and the room that it takes. Raises `Untrue`, `TooCostly` or `Unpicklable`."""
        began = time.thread_time() - self._reach.seconds
        for tries in range(1, _MAX_TRIES):
            size = self._reach.size
            state, copy = self._try_to_copy(env)
            self.large.use(copy.large)
            self.large.read()
            if self._reach.size != size:  # it has met more code, which may read more
                if self._last is None:
                    self.large.forget_those_with_objects()
                    self.large = LargeValues(self._survey.large)
            elif state and self._are_large_values_current(copy):
                self._held.look()
                return self._without_repeats(state)
            seconds = time.thread_time() - self._reach.seconds - began
            if seconds + seconds / tries > _SECONDS_FOR_TRIES:
                break
        raise TooCostly

    def peek(self, env: Any) -> State | None:
        """The state as it is now, only to compare it."""
        try:
            return self._split(self._survey.values_of(env), self._pickler(self._held))
        except CodeReplaced:
            raise Untrue(_REPLACED) from None
        except Exception as error:
            if not is_ours(error):
                raise
            return None  # the next copy will tell of it

    def store(self, trace: Trace) -> None:
        """Add what the states refer to. Raises `Untrue`."""
        if not self.large.is_read:
            raise Untrue("The large values that its render() reads were still being read.")
        if self._reach is not self._survey.reach:
            raise Untrue(_REPLACED)
        unchecked = self.large.check_at_end()
        for large in unchecked:
            if large.has_changed:
                self._give_up_on(large)
        held = self._dump_held()
        code = self._survey.code()
        trace.pieces.update(code.pieces)
        trace.setup = {
            **code.setup,
            "shared": self._survey.shared_keys(),
            "attributes": list(self._reach.attributes) if self._survey.imported else [],
            "held": trace.store(held),
            "large": self.large.store(trace.pieces),
        }
        later = [*{*unchecked, *self.large.views()}]
        trace.confirm = functools.partial(confirm, code.sources, later)

    def largest_key(self, env: Any) -> Key:
        values = self._survey.values_of(env)
        return max(values, key=lambda key: _rough_size(values[key]))

    def _pickler(self, held: Held) -> StatePickler:
        return StatePickler(self._survey, self._env_id, held)

    def _try_to_copy(self, env: Any) -> tuple[State | None, Copy]:
        """No state if it has learnt something, and has to try again."""
        if self._reach is not self._survey.reach:
            return self._start_again(), Copy()
        try:
            values = self._survey.values_of(env)
        except CodeReplaced:
            return self._start_again(), Copy()
        pickler = self._pickler(self._held)
        pickler.finds_large = self._last is None  # what a step makes is copied, and takes room
        if "get_surface" in self._reach.attributes and scenery.window():
            self._held.refer(scenery.window())
        try:
            return self._split(values, pickler), pickler.copy
        except Exception as error:
            if isinstance(error, TooCostly) or not is_ours(error):
                raise
            self._work_around(values, error)
            return None, Copy()

    def _start_again(self) -> State | None:
        if self._last is not None:
            raise Untrue(_REPLACED)
        self._reach = self._survey.reach
        self.large = LargeValues(self._survey.large)
        return None

    def _split(self, values: dict[Key, Any], pickler: StatePickler) -> State:
        state = State({}, {}, {}, b"")
        rest = {}
        array_bytes = 0
        for key, value in values.items():
            kind = type(value)
            if kind in NUMBERS:
                state.scalars[key] = value
            elif value is OMITTED or key in self._survey.omitted:
                state.references[key] = ("omitted",)
            elif key in self._survey.imported:
                state.references[key] = "imported", summary(value, self._reach.attributes)
            elif reference := pickler.persistent_id(value):
                state.references[key] = reference
            elif kind is str:
                state.scalars[key] = value
            elif kind is np.ndarray and value.dtype.kind in "biuf":
                array_bytes += value.nbytes
                if array_bytes > MAX_COPY_BYTES:
                    raise TooCostly
                state.arrays[key] = value.tobytes(), value.shape, value.dtype
            else:
                rest[key] = value
        return state._replace(rest=pickler.dumps(rest)) if rest else state

    def _work_around(self, values: dict[Key, Any], error: Exception) -> None:
        """Find the values that do not pickle, and note how to do without each."""
        survey = self._survey
        has_learnt = False
        for key in values.keys() - survey.omitted - survey.imported:
            pickler = self._pickler(Held())
            pickler.finds_large = True
            own_error = _error_in(pickler, values[key])
            if own_error is None:
                continue
            has_learnt = True
            if label(key) not in survey.drawn:
                survey.omitted.add(key)
            elif pickler.passed_hooks:
                survey.hooked |= pickler.passed_hooks
            elif survey.is_imported(key):
                survey.imported.add(key)
            else:
                raise Unpicklable(key, own_error)
        if not has_learnt:
            raise error

    def _are_large_values_current(self, copy: Copy) -> bool:
        """One that has changed is copied from now on."""
        if self.large.is_empty:
            return True
        changed = self.large.check()
        entangled = self.large.entangled(copy)
        for large in (*changed, *entangled):
            is_stale = self._last is None and large in changed and large.episodes > 1
            was_true = large not in entangled and self.large.was_true_until_now(large)
            if self._last is not None and not was_true:
                self._give_up_on(large)
            if not is_stale:  # else it has only changed since an earlier episode
                self._survey.large.note_change(large)
        if self._last is None and (changed or entangled):
            self.large = LargeValues(self._survey.large)
        return not (changed or entangled)

    def _give_up_on(self, large: Large) -> None:
        known = self._survey.large
        known.forget(large)
        what = f"A large {type(large.value).__name__} that its render() reads"
        if large.size > MAX_COPY_BYTES:
            why = f"{what} has changed, or cannot be kept, and is too large to copy at each step."
            raise Untrue(why, will_recur=True)
        known.note_change(large)
        raise Untrue(f"{what} has changed, and is copied at each step only in later episodes.")

    def _without_repeats(self, state: State) -> tuple[State, int]:
        last = self._last or State({}, {}, {}, b"")
        size = _VALUE_BYTES * (len(state.scalars) + len(state.arrays))
        for key, array in state.arrays.items():
            if array == last.arrays.get(key):
                state.arrays[key] = last.arrays[key]
            else:
                size += len(array[0])
        references = last.references
        if state.references != references:
            references = state.references
            size += _VALUE_BYTES * len(references)
        rest = last.rest
        if state.rest != rest:
            rest = state.rest
            size += len(rest)
        self._last = State(state.scalars, state.arrays, references, rest)
        return self._last, size

    def _dump_held(self) -> bytes:
        held = self._held
        if not (held.objects or held.window):
            return b""
        values = {
            "objects": held.objects,
            "artists": held.figures.artists,
            "marks": held.figures.marks,
            "window": held.window.description() if held.window else None,
        }
        return StatePickler(self._survey, self._env_id, None).dumps(values)


def confirm(sources: Sources, unchecked: list[Large], trace: Trace) -> str:
    """What was too slow for the env's thread. Returns why the picture is not true, if so."""
    for large in unchecked:
        if not large.is_unchanged():
            kind = type(large.value).__name__
            return f"A large {kind} that it needs had changed before it could be written."
    sources.store(trace)
    return ""


def label(key: Key) -> str:
    return key if isinstance(key, str) else key[1]


def _error_in(pickler: StatePickler, value: Any) -> Exception | None:
    try:
        pickler.dumps([value])
    except Exception as error:
        if isinstance(error, TooCostly) or not is_ours(error):
            raise
        return error
    return None


def _rough_size(value: Any, depth: int = 2) -> int:
    if not (depth and type(value).__dictoffset__) or issubclass(type(value), type):
        return size_of(value)
    attributes = list(object.__getattribute__(value, "__dict__").values())[:100]
    return size_of(value) + sum(_rough_size(each, depth - 1) for each in attributes)
