"""Notes how a known simulator is built, as one that did not come from `make` does not know."""

import functools
import weakref
from typing import Any

from ..._core import patching, process_state
from ..traces import plain

_noted = process_state.part(dict[int, functools.partial[Any]])  # by the id of the env


def watch(cls: type) -> None:
    if "__init__" in vars(cls):
        patching.wrap(cls, "__init__", patching.before(_note, "note how an env is made"))


def noted(env: Any) -> functools.partial[Any] | None:
    return _noted().get(id(env))


def _note(env: Any, /, *args: Any, **kwargs: Any) -> None:
    """The first call is that of the env's own class, and later ones are of its bases."""
    if id(env) not in _noted() and patching.replacement(type(env), "__init__"):
        cls: Any = type(env)
        maker = functools.partial(cls, *plain.copy_of(args), **plain.copy_of(kwargs))
        _noted()[id(env)] = maker
        weakref.finalize(env, _noted().pop, id(env), None).atexit = False
