"""The phase: whether an episode is training or evaluation, in any process."""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from .._core import patching, process_state
from .._core.clip import words_in
from .._core.guard import guarded
from . import routing
from .notices import notices

_TRAINING_WORDS = frozenset({"train", "training", "learn"})
_EVALUATION_WORDS = frozenset({"eval", "evaluate", "evaluation", "test", "validate", "validation"})
_TEST_RUNNERS = frozenset({"_pytest", "pluggy", "unittest", "hypothesis", "nose2"})
_COLLECTORS = "torchrl.collectors"
_PROCESS_START = "_bootstrap"  # beyond it, a forked worker's stack holds its parent's frames
_OTHER_WORKERS = ""  # in a notice, stands for the workers that belong to no vector env
_ACTION = "tell the worker processes of the evaluation"

# The thread of each `evaluation` block that is open.
_blocks = process_state.part(list[int])
# By thread, the phase that a trainer has given to the envs which it is stepping.
_known = process_state.part(dict[int, bool])


class _Collecting:
    """What is known once a trainer's collector has begun."""

    def __init__(self) -> None:
        # The script's. Others may step envs for the collector.
        self.threads: set[int | None] = set()
        self.envs = weakref.WeakValueDictionary[int, Any]()  # that it steps, by their ids


_collecting = process_state.part(_Collecting, per_run=True)


def hook() -> None:
    patching.when_imported(_COLLECTORS, _hook_collectors)


def is_evaluation(env: Any = None) -> bool:
    """For the env that is being stepped just now. Without `env`, no collector has a say.

    Ask at an episode's first step, as a vector env resets in the call that ended the last.
    """
    thread = threading.get_ident()
    if thread in _blocks():
        return True
    known = _known().get(thread)
    if known is not None:
        return known
    by_name = _by_callers(sys._getframe(1))
    if not by_name and env is not None and thread in _collecting().threads and _is_held_out(env):
        return True
    if by_name is not None:
        return by_name
    parent = routing.parent()
    if parent is None:
        return False
    link = parent.link
    if link.is_evaluation:
        return True
    evaluating = parent.evaluating()
    if not evaluating:
        return False
    return (link.vector_env or _OTHER_WORKERS) in evaluating or parent.current_call() in evaluating


@contextlib.contextmanager
def evaluation() -> Iterator[None]:
    blocks = _blocks()
    blocks.append(threading.get_ident())
    try:
        tell_workers(_OTHER_WORKERS, True)
        yield
    finally:
        blocks.remove(threading.get_ident())
        tell_workers(_OTHER_WORKERS, bool(blocks))


@contextlib.contextmanager
def known_to_be(is_evaluating: bool) -> Iterator[None]:
    """For this thread, whatever its callers' names or the run's process say."""
    known = _known()
    known[threading.get_ident()] = is_evaluating
    try:
        yield
    finally:
        known.pop(threading.get_ident(), None)


def tell_workers(name: str, is_evaluating: bool) -> None:
    """Before they step, as they cannot see who steps them. `name` is a vector env's or a call's."""
    writer = notices()
    if is_evaluating != (name in writer.evaluating):
        writer.evaluating ^= {name}
        with guarded(_ACTION):
            writer.post()


def _hook_collectors(module: ModuleType) -> None:
    base = vars(module).get("BaseCollector") or module.DataCollectorBase  # its earlier name
    patching.wrap(base, "__iter__", patching.before(_collector_begins, "follow the collector"))


def _collector_begins(_collector: Any) -> None:
    """Its envs may all be in workers, so we cannot wait to see it step one."""
    if not is_evaluation():
        _collecting().threads |= {threading.get_ident(), threading.main_thread().ident}


def _is_held_out(env: Any) -> bool:
    """Whether no collector has stepped that env, or does so now."""
    collected = _collecting().envs
    if id(env) not in collected and _is_called_from(_is_collector, sys._getframe(1), None):
        collected[id(env)] = env
    return id(env) not in collected


def _is_collector(module: object) -> bool:
    return str(module).startswith(_COLLECTORS)


def _by_callers(innermost: FrameType) -> bool | None:
    """What the nearest caller says whose name says one phase, and not the other."""
    frame: FrameType | None = innermost
    while frame and (name := frame.f_code.co_name) != _PROCESS_START:
        said = _by_name(name)
        if said is not None:
            return None if _is_called_from(_is_test_runner, innermost, frame.f_back) else said
        frame = frame.f_back
    return None


@functools.lru_cache(maxsize=4096)
def _by_name(function: str) -> bool | None:
    words = words_in(function)
    says_training = not words.isdisjoint(_TRAINING_WORDS)
    says_evaluation = not words.isdisjoint(_EVALUATION_WORDS)
    return None if says_training == says_evaluation else says_evaluation


@functools.lru_cache(maxsize=4096)
def _is_test_runner(module: object) -> bool:
    return str(module).partition(".")[0] in _TEST_RUNNERS


def _is_called_from(
    is_such: Callable[[object], bool], frame: FrameType | None, last: FrameType | None
) -> bool:
    """Whether a frame from that one out to `last` is of such a module."""
    while frame:
        if is_such(frame.f_globals.get("__name__")):
            return True
        frame = None if frame is last else frame.f_back
    return False
