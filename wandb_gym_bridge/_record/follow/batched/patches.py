"""The patches on batched envs, which hand each call's result to the env's reader."""

import copy
import threading
import weakref
from types import ModuleType
from typing import Any, Literal

from ...._core import following, patching, process_state, settings
from ...._core.guard import guarded, warn
from ...._core.patching import Function
from ...._transport import phase
from ...apis.inspecting import inherits
from ..patches import wrap_method
from ..sinks import Sink
from . import compiling
from .following import Following
from .readers import reader_for
from .readers.base import Reader

_WORKERS = (
    "multiprocessing.process.BaseProcess",
    "multiprocessing.connection._ConnectionBase",
    "ray.actor.ActorHandle",
)
_WORKERS_DEPTH = 3

Kind = Literal["reset", "send", "step"]


class _ThisThread(threading.local):
    env: object = None  # whose call is running. It may call its parent class's, or its own others


class _Followed(Following):
    def __init__(self, env: Any, kind: type[Reader], sink: Sink | None = None) -> None:
        super().__init__(type(env).__name__, kind.cure, sink)
        self.kind = kind
        self.is_attached = sink is not None
        self.reader: Reader | None = None
        self._action: Any = None

    def give_up(self) -> None:
        super().give_up()
        self.reader = None

    def called(self, kind: Kind, env: Any, given: Any, result: Any) -> None:
        """`given` is the action, or the envs that were chosen for a reset."""
        if self.reader is None:
            self.reader = self.kind(env)
            self.name = self.reader.name
            if kind != "reset":  # these episodes have begun unseen, so they count in no case
                return
        if kind == "reset":
            self.reader.note_reset(env, given, result)
        elif kind == "send":
            self._action = given
        else:
            action, self._action = self._action if given is None else given, None
            tracker = self.tracker or self.begin(self.reader.begin(env, result))
            with tracker.batch.device.unobserved():
                tracker.add(self.reader.read(env, result, action), phase.is_evaluation(env))


_thread = _ThisThread()
_envs = process_state.part(dict[int, _Followed])  # by id


def watch(cls: type, reader: type[Reader]) -> None:
    """Under `record`, follow the class's instances."""
    for kind, names in (("reset", reader.resets), ("send", reader.sends), ("step", reader.steps)):
        for name in names:
            wrap_method(cls, name, patching.around(_call, kind))
    wrap_method(cls, "close", patching.before(_closing, "end the last episodes"))


def attach(env: Any, sink: Sink) -> Following:
    """Follow `env` whatever the settings."""
    reader = reader_for(type(env))
    assert reader
    watch(type(env), reader)
    return _enter(env, _Followed(env, reader, sink))


def _call(original: Function, kind: Kind, env: Any, /, *args: Any, **kwargs: Any) -> Any:
    if compiling.is_under_way():
        compiling.envs.add(id(env))
        return original(env, *args, **kwargs)
    outer = _thread.env
    if outer is env or following.thread.inside is not None:
        return original(env, *args, **kwargs)
    following.thread.calls += 1
    calls = following.thread.calls
    followed = _followed(env)
    if followed is None:
        return original(env, *args, **kwargs)
    given = args[0] if args else next(iter(kwargs.values()), None)
    if kind == "reset":
        with followed.guard():
            given = copy.deepcopy(followed.kind.chosen_for_reset(args, kwargs))  # it may clear it
    try:
        _thread.env = env
        result = original(env, *args, **kwargs)
        if following.thread.calls != calls:  # it holds envs that are followed themselves
            followed.give_up()
        elif not followed.has_given_up:
            with followed.guard():
                followed.called(kind, env, given, result)
    except BaseException:
        followed.stop()  # its envs may have taken a step that is not in the rings
        raise
    finally:
        _thread.env = outer
    return result


def _followed(env: Any) -> _Followed | None:
    followed = _envs().get(id(env))
    if followed and not followed.has_given_up and id(env) in compiling.envs:  # it has missed steps
        warn(compiling.NOT_FOLLOWED)
        followed.give_up()
    if followed and (followed.has_given_up or followed.is_attached):
        return None if followed.has_given_up else followed
    if following.is_paused() or not settings.is_on("record"):
        _forget(id(env))
        return None
    if followed is None:
        with guarded("look for envs to record"):
            if reader := reader_for(type(env)):
                followed = _enter(env, _Followed(env, reader))
                followed.has_given_up = reader.may_have_workers and _has_workers(
                    env, _WORKERS_DEPTH
                )
    return followed


def _enter(env: Any, followed: _Followed) -> _Followed:
    weakref.finalize(env, _forget, id(env)).atexit = False
    _envs()[id(env)] = followed
    return followed


def _forget(key: int) -> None:
    compiling.envs.discard(key)
    if followed := _envs().pop(key, None):
        followed.stop(is_closed=True)


def _closing(env: Any, *_args: Any, **_kwargs: Any) -> None:
    if followed := _envs().get(id(env)):
        followed.stop(is_closed=True)


def _has_workers(value: Any, depth: int) -> bool:
    """Then its envs are in those, and are followed there."""
    if inherits(type(value), *_WORKERS):
        return True
    if type(value) in (list, tuple):
        return any(_has_workers(each, depth) for each in value[:1])
    if not (depth and type(value).__dictoffset__) or isinstance(value, type | ModuleType):
        return False
    return any(_has_workers(each, depth - 1) for each in list(vars(value).values()))
