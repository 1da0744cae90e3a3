"""Puts back what a `render` changes by accident."""

import contextlib
import os
import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .substitutes import Namespace

_MISSING = object()
_FLAGS = (type(None), bool, int, float, str)  # by which an env knows whether it has set up


@contextlib.contextmanager
def generators(namespaces: Sequence[Namespace]) -> Iterator[None]:
    """The global ones, and those that `namespaces` hold."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        torch_generator = getattr(sys.modules.get("torch"), "default_generator", None)
        if torch_generator is not None:
            stack.callback(torch_generator.set_state, torch_generator.get_state())
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if rewind := _rewinding(value, type(torch_generator)):
                    stack.callback(rewind)
                    stack.callback(namespace.__setitem__, name, value)
        yield


def _rewinding(value: Any, torch_generator: type) -> Callable[[], None] | None:
    kind = type(value)
    if kind is np.random.Generator or np.random.Generator in kind.__bases__:
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if kind is random.Random:
        return partial(value.setstate, value.getstate())
    if kind is np.random.RandomState or (kind is torch_generator and value is not None):
        return partial(value.set_state, value.get_state())
    return None


@contextlib.contextmanager
def signal_handlers() -> Iterator[None]:
    """SDL would take SIGTERM behind Python's back, so it is told not to."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with values(os.environ, SDL_NO_SIGNAL_HANDLERS="1"):
            yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None and signal.getsignal(number) is not handler:
                    signal.signal(number, handler)


@contextlib.contextmanager
def values(namespace: Any, **given: Any) -> Iterator[None]:
    """The namespace has those values only meanwhile."""
    before = {name: namespace.get(name, _MISSING) for name in given}
    try:
        namespace.update(given)
        yield
    finally:
        _put_back(namespace, before)


class SetUp:
    """What our calls have left in an env, such as a surface for `rgb_array` or a hidden figure.

    The script's own first `render` must find none of that, and set up as it would without us.
    """

    def __init__(self) -> None:
        self._is_undone = False
        self._before: Namespace = {}
        self._ids: dict[str, int] = {}  # of what we left. The values may refer to the env

    @contextlib.contextmanager
    def noting(self, attributes: Namespace) -> Iterator[None]:
        before = attributes.copy()
        try:
            yield
        finally:
            for name, value in attributes.items():
                old = before.get(name, _MISSING)
                if value is old or self._is_undone:
                    continue
                if name not in self._ids and (old is _MISSING or type(old) in _FLAGS):
                    self._before[name] = old
                self._ids[name] = id(value)

    def undo(self, attributes: Namespace) -> bool:
        """Only the first call does. Returns whether this was it."""
        if self._is_undone:
            return False
        self._is_undone = True
        ours = [name for name in self._before if id(attributes.get(name)) == self._ids[name]]
        _put_back(attributes, {name: self._before[name] for name in ours})
        return True


def _put_back(namespace: Any, before: Namespace) -> None:
    for name, value in before.items():
        if value is _MISSING:
            namespace.pop(name, None)
        else:
            namespace[name] = value
