"""The patches on envs and wrappers that feed each env's tracker.

They are on classes, and the trackers are in a table here, so the env itself gains no wrapper and
no attribute: it pickles and prints as before. cloudpickle copies a script's class with our patch
on it, so each patch only calls a function of this module, which is pickled by name.
"""

from __future__ import annotations

import inspect
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium

from ..._core import patching, settings
from ..._core.guard import retried_later
from ..._core.job_end import is_crash
from ..._core.patching import Function
from ..._transport import status
from ..capture import actions, choice
from ..capture.base import NoCapture
from .slicing import RunSink
from .tracker import EpisodeTracker, Sink, guard

_trackers: dict[int, EpisodeTracker | None] = {}  # by the env's id. None: it is not followed


class _ThisThread(threading.local):
    is_resetting = False  # an env that may be followed, so any env inside it is not


_thread = _ThisThread()


def watch(cls: type) -> None:
    """Follow this env class's instances from their next reset, or this wrapper's endings."""
    if _is_single(cls):
        _wrap(cls, "reset", _wrap_reset)
    elif issubclass(cls, gymnasium.Wrapper):
        # Of gymnasium's own wrappers only this one ends episodes, and a patch slows each step.
        is_limit = issubclass(cls, gymnasium.wrappers.TimeLimit)
        if is_limit or not str(getattr(cls.step, "__module__", "")).startswith("gymnasium."):
            _wrap(cls, "step", _wrap_wrapper_step)


def _is_single(cls: type) -> bool:
    """Before gymnasium 1, a vector env was an `Env` too."""
    is_other = issubclass(cls, (gymnasium.Wrapper, gymnasium.vector.VectorEnv))
    return issubclass(cls, gymnasium.Env) and not is_other


def attach(env: Any, sink: Sink, spec: Any = None) -> EpisodeTracker:
    """Follow `env` from its next reset. Raises `NoCapture`."""
    while isinstance(env, gymnasium.Wrapper):
        watch(type(env))
        env = env.env
    spec = spec or env.spec
    captures = choice.captures_for(env, spec, settings.current().record_envs)
    watch(type(env))
    _wrap(type(env), "step", _wrap_step)
    _wrap(type(env), "close", patching.before(_closing, "end the last episode"))
    tracker = EpisodeTracker(env, choice.name_of(env, spec), captures, sink)
    _enter(env, tracker)
    return tracker


def _wrap(cls: type, name: str, make_wrapper: Callable[[Function], Function]) -> None:
    """Where it is defined, as a patch on a subclass would change whose method is inherited."""
    owner = next(each for each in cls.__mro__ if name in vars(each))
    if inspect.isfunction(vars(owner)[name]) and (owner, name) != (gymnasium.Env, "reset"):
        patching.wrap(owner, name, make_wrapper)


def _enter(env: Any, tracker: EpisodeTracker | None) -> None:
    if id(env) not in _trackers:
        weakref.finalize(env, _forget, id(env)).atexit = False
    before, _trackers[id(env)] = _trackers.get(id(env)), tracker
    if before:
        before.stop()


def _forget(key: int) -> None:
    if tracker := _trackers.pop(key, None):
        tracker.close()


def _closing(env: Any, *_args: Any, **_kwargs: Any) -> None:
    if tracker := _trackers.get(id(env)):
        tracker.close()


def _after_fork() -> None:
    for tracker in filter(None, list(_trackers.values())):
        tracker.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _give_up(env: Any, tracker: EpisodeTracker) -> None:
    """Call it while handling an error. These patches are too hot for a guard around each."""
    tracker.trace = None
    with guard(tracker.name):
        raise
    _enter(env, None)


def _is_new(env: Any) -> bool:
    """An env that resets while it is being made has no id yet."""
    if id(env) in _trackers or _thread.is_resetting or not settings.is_on("record"):
        return False
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    made = (each.f_locals.get("self") for each in callers if each.f_code.co_name == "__init__")
    is_made = any(_is_single(type(each)) for each in made)
    return patching.active and _is_single(type(env)) and not is_made


def _discover(env: Any) -> EpisodeTracker | None:
    with guard(type(env).__name__):
        _enter(env, None)
        try:
            return attach(env, RunSink())
        except NoCapture as why:
            settings.hint(str(why))
            status.note(status.Fact.REPLAY, str(why))
    return None


def _wrap_reset(original: Function) -> Function:
    def reset(env: Any, *args: Any, **kwargs: Any) -> Any:
        return _reset(original, env, args, kwargs)

    return reset


def _reset(original: Function, env: Any, args: Any, kwargs: Any) -> Any:
    tracker, start = _trackers.get(id(env)), None
    if tracker and tracker.captures and not tracker.is_busy:
        try:
            start = tracker.before_reset(env, args, kwargs)
        except Exception:
            _give_up(env, tracker)
        tracker.is_busy = True
    elif not _is_new(env):
        return original(env, *args, **kwargs)
    elif env.spec:
        with retried_later():  # its capture is chosen after the reset, which may make its model
            start = actions.before_reset(env, *args, **kwargs)
    was_resetting, _thread.is_resetting = _thread.is_resetting, True
    try:
        result = original(env, *args, **kwargs)
    finally:
        _thread.is_resetting = was_resetting
        if tracker:
            tracker.is_busy = False
    if tracker := _trackers[id(env)] if id(env) in _trackers else _discover(env):
        try:
            tracker.begin(env, start, result[0])
        except Exception:
            _give_up(env, tracker)
    return result


def _wrap_step(original: Function) -> Function:
    def step(env: Any, *args: Any, **kwargs: Any) -> Any:
        return _step(original, env, args, kwargs)

    return step


def _step(original: Function, env: Any, args: Any, kwargs: Any) -> Any:
    tracker = _trackers.get(id(env))
    if tracker is None or (trace := tracker.trace) is None or tracker.is_busy:
        return original(env, *args, **kwargs)
    try:
        action, fault = tracker.before_step(args[0] if args else next(iter(kwargs.values()), None))
    except Exception:
        _give_up(env, tracker)
    try:
        tracker.is_busy = True
        result = original(env, *args, **kwargs)
    except BaseException as error:
        with guard(tracker.name):
            tracker.fail(f"{type(error).__name__} in step") if is_crash(error) else tracker.stop()
        raise
    finally:
        tracker.is_busy = False
    if tracker.trace is trace:  # else a signal's handler has ended the run meanwhile
        try:
            tracker.stepped(env, trace, action, fault, result)
            if result[2] or result[3]:
                tracker.saw_end(result, not _is_in_wrapper(sys._getframe()))
        except Exception:
            _give_up(env, tracker)
    return result


def _wrap_wrapper_step(original: Function) -> Function:
    def followed_wrapper_step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(wrapper, *args, **kwargs)
        if type(result) is tuple and len(result) == 5 and not result[2] is result[3] is False:
            _wrapper_stepped(wrapper, result)
        return result

    return followed_wrapper_step


def _wrapper_stepped(wrapper: Any, result: Any) -> None:
    env = getattr(wrapper, "unwrapped", None)
    if (tracker := _trackers.get(id(env))) and tracker.trace and tracker.trace.steps:
        try:
            if result[2] or result[3]:
                tracker.saw_end(result, not _is_in_wrapper(sys._getframe(1)))
        except Exception:
            _give_up(env, tracker)


def _is_in_wrapper(frame: Any) -> bool:
    """Whether a wrapper further out has yet to see this step. It may add the success."""
    while frame := frame.f_back:
        if frame.f_code.co_name == "followed_wrapper_step":
            return True
    return False
