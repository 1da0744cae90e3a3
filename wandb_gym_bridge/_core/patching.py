"""Reversible patches, applied when their module is imported."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import wrapt

from .guard import guarded

Function = Callable[..., Any]
MakeWrapper = Callable[[Function], Function]


class _Patch(NamedTuple):
    original: object
    replacement: object


_INHERITED = object()  # the original of an attribute that its owner did not itself have
_patches: dict[tuple[object, str], _Patch] = {}  # by owner and name
_awaited: set[tuple[str, object]] = set()
active = False


def replace(owner: object, name: str, value: object) -> None:
    """Set an attribute until `deactivate`."""
    earlier = _patches.get((owner, name))
    original = earlier.original if earlier else vars(owner).get(name, _INHERITED)
    setattr(owner, name, value)
    _patches[owner, name] = _Patch(original, value)


def wrap(owner: object, name: str, make_wrapper: MakeWrapper) -> None:
    """Wrap a function, once. A plain function keeps bound methods picklable."""
    if (owner, name) not in _patches:
        original = getattr(owner, name)
        replace(owner, name, functools.wraps(original)(make_wrapper(original)))


def replacement(owner: object, name: str) -> object:
    """What we set the attribute to, whatever it is now."""
    patch = _patches.get((owner, name))
    return patch.replacement if patch else None


def wrap_outermost(owner: object, name: str, make_wrapper: MakeWrapper) -> None:
    """Wrap again if someone has wrapped us since. For a wrapper that may run twice in a call."""
    if replacement(owner, name) is not vars(owner).get(name):
        _patches.pop((owner, name), None)
        wrap(owner, name, make_wrapper)


def around(call: Function, *given: object) -> MakeWrapper:
    """For `wrap`: leave each call to `call`, which gets the original, `given` and the arguments."""

    def make_wrapper(original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if active:
                return call(original, *given, *args, **kwargs)
            return original(*args, **kwargs)

        return wrapper

    return make_wrapper


def before(observe: Callable[..., None], action: str) -> MakeWrapper:
    """For `wrap`: call `observe`, guarded, with the arguments of each call, and then make it."""

    def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with guarded(action):
            observe(*args, **kwargs)
        return original(*args, **kwargs)

    return around(call)


def after(observe: Callable[..., None], action: str) -> MakeWrapper:
    """For `wrap`: call `observe`, guarded, with the arguments of each call that returns."""

    def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with guarded(action):
            observe(*args, **kwargs)
        return result

    return around(call)


def wrap_when_imported(module: str, path: str, make_wrapper: MakeWrapper) -> None:
    """`path` is that of a function or a method, such as "Pool.terminate"."""

    def patch(found: ModuleType) -> None:
        owner, name, _ = wrapt.resolve_path(found, path)
        wrap(owner, name, make_wrapper)

    when_imported(module, patch, key=path)


def when_imported(name: str, patch: Callable[[ModuleType], None], key: object = None) -> None:
    """Run `patch` now if the module is imported, or else when it is.

    `key` tells a module's hooks apart, where `patch` is a new function at each `install`.
    """
    awaited = name, key or patch

    def apply(module: ModuleType) -> None:
        _awaited.discard(awaited)
        if active:
            with guarded("hook", name):
                patch(module)

    # wrapt cannot unregister a hook, so one from an earlier `install` may still be waiting.
    if awaited not in _awaited:
        _awaited.add(awaited)
        wrapt.register_post_import_hook(apply, name)


def activate() -> None:
    global active
    active = True


def deactivate() -> None:
    """Restore the originals. A patch that someone has wrapped since stays, and lies idle."""
    global active
    active = False
    for (owner, name), patch in list(_patches.items()):
        if vars(owner).get(name) is not patch.replacement:
            continue
        del _patches[owner, name]
        if patch.original is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, patch.original)
