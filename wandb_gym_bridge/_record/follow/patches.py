"""The patches on envs and wrappers that feed each env's tracker.

They are on classes, and the trackers are in a table, so the env itself gains no wrapper and no
attribute: it pickles and prints as before. cloudpickle copies a script's class with our patch on
it, so each patch only calls a function of this module, which is pickled by name.
"""

import inspect
import sys
import threading
import traceback
import weakref
from typing import Any

from ..._core import following, patching, settings
from ..._core.job_end import is_crash
from ..._core.patching import Function
from .. import apis
from ..capture.base import explain
from .slicing import RunSink, Sink
from .tracker import EpisodeTracker, guard, trackers

_MOST_WRAPPERS = range(100)
_NOTHING: dict[str, Any] = {}


class _ThisThread(threading.local):
    # The followed env whose `reset` or `step` is running. Whatever that calls is a part of it:
    # its parent class's method, or an env that it holds.
    inside: Any = None


_thread = _ThisThread()


def watch(cls: type) -> None:
    """Follow this env class's instances from their next reset, or this wrapper's steps."""
    role = apis.api_for(cls).role(cls)
    if role == "env":
        _wrap(cls, "reset", patching.around(_reset))
    elif role == "wrapper":
        _wrap(cls, "step", _wrap_wrapper_step)


def attach(env: Any, sink: Sink, spec: Any = None) -> EpisodeTracker:
    """Follow `env` from its next reset, whatever the settings. Raises `NoCapture`."""
    while apis.inherits(type(env), "gymnasium.core.Wrapper", "gym.core.Wrapper"):
        watch(type(env))
        env = env.env
    env = getattr(env, "unwrapped", env)
    tracker = EpisodeTracker(env, sink, spec)
    tracker.captures.choose(env)
    watch(type(env))
    return _enter(env, tracker)


def _wrap(cls: type, name: str, make_wrapper: patching.MakeWrapper) -> None:
    """Where it is defined, as a patch on a subclass would change whose method is inherited."""
    owner = next((each for each in cls.__mro__ if name in vars(each)), None)
    if owner and inspect.isfunction(vars(owner)[name]):
        is_helper = name == "reset" and owner.__module__ in ("gymnasium.core", "gym.core")
        if not is_helper:  # every env calls that one, for its seed
            patching.wrap(owner, name, make_wrapper)


def _enter(env: Any, tracker: EpisodeTracker) -> EpisodeTracker:
    _wrap(type(env), "step", _wrap_step)
    _wrap(type(env), "close", patching.before(_closing, "end the last episode"))
    weakref.finalize(env, _forget, id(env)).atexit = False
    _forget(id(env))
    trackers()[id(env)] = tracker
    return tracker


def _forget(key: int) -> None:
    if tracker := trackers().pop(key, None):
        tracker.close()


def _closing(env: Any, *_args: Any, **_kwargs: Any) -> None:
    if tracker := trackers().get(id(env)):
        tracker.close()


def _is_env(value: Any) -> bool:
    cls = type(value)
    has_api = apis.file_for(cls) != "generic" or following.is_named(cls)
    return has_api and apis.api_for(cls).role(cls) == "env"


def _tracker_at_reset(env: Any) -> EpisodeTracker | None:
    tracker = trackers().get(id(env))
    is_on = settings.is_on("record")
    if tracker and not is_on and isinstance(tracker.sink, RunSink):
        _forget(id(env))
        return None
    if tracker or not (is_on and patching.active and _is_env(env)):
        return tracker
    # An env that resets while it is being made has no id yet.
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    made = (each.f_locals.get("self") for each in callers if each.f_code.co_name == "__init__")
    if any(map(_is_env, made)) or _is_a_batch(env):
        return None
    return _enter(env, EpisodeTracker(env, RunSink()))


def _is_a_batch(env: Any) -> bool:
    """Its rewards are those of many episodes, so even its numbers would be false."""
    envs = inspect.getattr_static(env, "num_envs", 1)
    is_batch = isinstance(envs, int) and envs > 1
    if is_batch:
        message = (
            f"{type(env).__name__} has no videos, as record cannot follow an env that steps "
            f"{envs} at once. If it writes videos itself, name their folder with --watch."
        )
        explain(message)
        settings.hint(message)
    return is_batch


def _reset(original: Function, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    tracker = None
    with guard(type(env).__name__):
        if following.is_paused():
            _closing(env)
        elif _thread.inside is None:
            tracker = _tracker_at_reset(env)
        elif _thread.inside is not env:
            _forget(id(env))  # or its episodes would be counted twice
        elif (own := trackers().get(id(env))) and own.trace:
            own.resetting_step = own.trace.steps + 1
    if tracker is None or not tracker.before_reset(env, args, kwargs):
        return original(env, *args, **kwargs)
    try:
        _thread.inside = env
        result = original(env, *args, **kwargs)
    finally:
        _thread.inside = None
    try:
        tracker.was_reset(env, result)
    except Exception:
        tracker.give_up()
    return result


def _wrap_step(original: Function) -> Function:
    def step(env: Any, *args: Any, **kwargs: Any) -> Any:
        return _step(original, env, args, kwargs)

    return step


def _step(original: Function, env: Any, args: Any, kwargs: Any) -> Any:
    """Too hot for `patching.around`, or for a guard around each part."""
    tracker = trackers().get(id(env))
    trace = tracker.trace if tracker else None
    if tracker is None or trace is None or _thread.inside is not None:
        return original(env, *args, **kwargs)
    try:
        tracker.before_step(env, trace, args[0] if args else next(iter(kwargs.values()), None))
    except Exception:
        tracker.give_up()
    try:
        _thread.inside = env
        result = original(env, *args, **kwargs)
    except BaseException as error:
        with guard(tracker.name):
            if is_crash(error):
                tracker.fail(f"{type(error).__name__} in step")
            else:
                tracker.stop()
        raise
    finally:
        _thread.inside = None
    if tracker.trace is trace:  # else a signal's handler has ended the run meanwhile
        try:
            tracker.stepped(env, trace, result)
        except Exception:
            tracker.give_up()
    return result


def _wrap_wrapper_step(original: Function) -> Function:
    def step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        return _wrapper_step(original, wrapper, args, kwargs)

    return step


def _wrapper_step(original: Function, wrapper: Any, args: Any, kwargs: Any) -> Any:
    tracker = _tracker_under(wrapper)
    trace = tracker.trace if tracker else None
    if tracker is None or trace is None or _thread.inside is not None:
        return original(wrapper, *args, **kwargs)
    is_outermost = not tracker.is_in_wrapper
    try:
        tracker.is_in_wrapper = True
        result = original(wrapper, *args, **kwargs)
    finally:
        tracker.is_in_wrapper = not is_outermost
    if tracker.trace is trace:
        try:
            tracker.wrapper_stepped(trace, result, is_outermost)
        except Exception:
            tracker.give_up()
    return result


def _tracker_under(wrapper: Any) -> EpisodeTracker | None:
    """Not by `unwrapped`, which is the env's own code."""
    known = trackers()
    env = wrapper
    for _ in _MOST_WRAPPERS:
        env = getattr(env, "__dict__", _NOTHING).get("env")
        if env is None or id(env) in known:
            break
    return known.get(id(env))
