"""The patches on envs and wrappers that feed each env's tracker.

They are on classes, and the trackers are in a table, so the env itself gains no wrapper and no
attribute: it pickles and prints as before. cloudpickle copies a script's class with our patch on
it, so each patch only calls a function of this module, which is pickled by name.
"""

import contextlib
import inspect
import sys
import traceback
import weakref
from typing import Any, NamedTuple

from ..._core import following, patching, process_state, settings
from ..._core.patching import Function
from .. import apis
from ..apis.inspecting import field, inherits
from ..capture import makers
from ..capture.base import explain
from .sinks import RunSink, Sink
from .tracker import EpisodeTracker, guard, trackers

_MOST_WRAPPERS = 100


class _Wrapper(NamedTuple):
    ref: weakref.ref[Any]
    tracker: EpisodeTracker | None  # of the env inside


_wrappers = process_state.part(dict[int, _Wrapper])  # by id, until an env comes or goes


_left_out = process_state.part(set[int])  # the ids of envs


def watch(cls: type) -> None:
    """Follow this env class's instances from their next reset, or this wrapper's steps."""
    api = apis.api_for(cls)
    role = api.role(cls)
    if role == "env":
        wrap_method(cls, "reset", patching.around(_reset))
        if api.is_replayable(f"{cls.__module__}."):
            makers.watch(cls)
    elif role == "wrapper":
        wrap_method(cls, "step", _wrap_wrapper_step)


def attach(env: Any, sink: Sink) -> EpisodeTracker:
    """Follow `env` from its next reset, whatever the settings. Raises `NoCapture`."""
    while inherits(type(env), "gymnasium.core.Wrapper", "gym.core.Wrapper"):
        watch(type(env))
        env = env.env
    env = getattr(env, "unwrapped", env)
    tracker = EpisodeTracker(env, sink)
    tracker.captures.choose(env)
    watch(type(env))
    return _enter(env, tracker)


def leave_out(env: Any) -> None:
    """Follow that env no more. It must be the one inside any wrappers."""
    _forget(id(env))
    _left_out().add(id(env))
    weakref.finalize(env, _left_out().discard, id(env)).atexit = False


def wrap_method(cls: type, name: str, make_wrapper: patching.MakeWrapper) -> None:
    """Where it is defined, as a patch on a subclass would change whose method is inherited."""
    owner = next((each for each in cls.__mro__ if name in vars(each)), None)
    if owner and inspect.isfunction(vars(owner)[name]):
        is_helper = name == "reset" and owner.__module__ in ("gymnasium.core", "gym.core")
        if not is_helper:  # every env calls that one, for its seed
            patching.wrap(owner, name, make_wrapper)


def _enter(env: Any, tracker: EpisodeTracker) -> EpisodeTracker:
    wrap_method(type(env), "step", _wrap_step)
    wrap_method(type(env), "close", patching.before(_closing, "end the last episode"))
    weakref.finalize(env, _forget, id(env)).atexit = False
    _forget(id(env))
    trackers()[id(env)] = tracker
    _wrappers().clear()
    return tracker


def _forget(key: int) -> None:
    tracker = trackers().pop(key, None)
    if tracker:
        _wrappers().clear()
        tracker.close()


def _closing(env: Any, *_args: Any, **_kwargs: Any) -> None:
    tracker = trackers().get(id(env))
    if tracker:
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
    if id(env) in _left_out():
        return None
    # An env that resets while it is being made has no id yet.
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    made = (each.f_locals.get("self") for each in callers if each.f_code.co_name == "__init__")
    if any(map(_is_env, made)) or _is_a_batch(env):
        return None
    return _enter(env, EpisodeTracker(env, RunSink()))


def _is_a_batch(env: Any) -> bool:
    """Its rewards are those of many episodes, so even its numbers would be false."""
    envs = _envs_in(env)
    if envs > 1:
        message = (
            f"{type(env).__name__} has no videos, as it steps {envs} envs at once, and has curves "
            "only inside a gymnasium VectorEnv. If it writes videos itself, name their folder "
            "with --watch."
        )
        explain(message)
        settings.hint(message)
    return envs > 1


def _envs_in(env: Any) -> int:
    envs = field(env, "num_envs")
    return max(envs, 1) if isinstance(envs, int) else 1


def _reset(original: Function, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    tracker = None
    with guard(type(env).__name__):
        following.thread.calls += _envs_in(env) == 1
        if following.is_paused():
            _closing(env)
        elif following.thread.inside is None:
            tracker = _tracker_at_reset(env)
        elif following.thread.inside is not env:
            _forget(id(env))  # or its episodes would be counted twice
        elif own := trackers().get(id(env)):
            own.note_own_reset()
    if tracker is None or not tracker.before_reset(env, args, kwargs):
        return original(env, *args, **kwargs)
    try:
        following.thread.inside = env
        result = original(env, *args, **kwargs)
    finally:
        following.thread.inside = None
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
    tracker = trackers().get(id(env))
    if tracker is None:
        return original(env, *args, **kwargs)
    return tracker.step(original, env, args, kwargs)


def _wrap_wrapper_step(original: Function) -> Function:
    def step(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        return _wrapper_step(original, wrapper, args, kwargs)

    return step


def _wrapper_step(original: Function, wrapper: Any, args: Any, kwargs: Any) -> Any:
    known = _wrappers().get(id(wrapper))
    tracker = known.tracker if known and known.ref() is wrapper else _find_tracker_under(wrapper)
    if tracker is None:
        return original(wrapper, *args, **kwargs)
    return tracker.wrapper_step(original, wrapper, args, kwargs)


def _find_tracker_under(wrapper: Any) -> EpisodeTracker | None:
    """Not by `unwrapped`, which is the env's own code."""
    env = wrapper
    for _ in range(_MOST_WRAPPERS):
        env = getattr(env, "__dict__", {}).get("env")
        if env is None or id(env) in trackers():
            break
    tracker = trackers().get(id(env))
    with contextlib.suppress(TypeError):  # it has slots, and is looked up at each step
        _wrappers()[id(wrapper)] = _Wrapper(weakref.ref(wrapper), tracker)
    return tracker
