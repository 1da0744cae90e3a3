"""The phase: whether an episode is training or evaluation, in any process."""

import contextlib
import functools
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

from .._core import process_state
from .._core.clip import words_in
from .._core.guard import guarded
from . import routing
from .notices import notices

_TRAINING_WORDS = frozenset({"train", "training", "learn"})
_EVALUATION_WORDS = frozenset({"eval", "evaluate", "evaluation", "test"})
_TEST_RUNNERS = frozenset({"_pytest", "pluggy", "unittest", "hypothesis", "nose2"})
_OTHER_WORKERS = ""  # in a notice, stands for the workers that belong to no vector env
_ACTION = "tell the worker processes of the evaluation"

# The thread of each `evaluation` block that is open.
_blocks = process_state.part(list[int])
# By thread, the phase that a trainer has given to the envs which it is stepping.
_known = process_state.part(dict[int, bool])


def is_evaluation() -> bool:
    """For the env that is being stepped just now.

    Ask at an episode's first step, as a vector env resets in the call that ended the last.
    """
    if threading.get_ident() in _blocks():
        return True
    known = _known().get(threading.get_ident())
    if known is not None:
        return known
    by_name = _by_callers(sys._getframe(1))
    if by_name is not None:
        return by_name
    parent = routing.parent()
    if parent is None:
        return False
    link = parent.link
    return link.is_evaluation or (link.vector_env or _OTHER_WORKERS) in parent.evaluating()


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


def tell_workers(vector_env: str, is_evaluating: bool) -> None:
    """Before they step. They cannot see who steps them."""
    writer = notices()
    if is_evaluating != (vector_env in writer.evaluating):
        writer.evaluating ^= {vector_env}
        with guarded(_ACTION):
            writer.post()


def _by_callers(innermost: FrameType) -> bool | None:
    """What the nearest caller says whose name says one phase, and not the other."""
    frame: FrameType | None = innermost
    while frame and not _starts_a_process(frame):
        said = _by_name(frame.f_code.co_name)
        if said is not None:
            return None if _meets_a_test_runner(innermost, frame) else said
        frame = frame.f_back
    return None


@functools.lru_cache(maxsize=4096)
def _by_name(function: str) -> bool | None:
    words = words_in(function)
    says_training = not words.isdisjoint(_TRAINING_WORDS)
    says_evaluation = not words.isdisjoint(_EVALUATION_WORDS)
    return None if says_training == says_evaluation else says_evaluation


def _starts_a_process(frame: FrameType) -> bool:
    """A forked worker's stack still holds the frames that its parent had."""
    return frame.f_code.co_name == "_bootstrap"


def _meets_a_test_runner(innermost: FrameType, named: FrameType) -> bool:
    """Whether a test runner called that function, or lies between it and the env."""
    for frame, _ in traceback.walk_stack(innermost):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _TEST_RUNNERS:
            return True
        if frame is named.f_back:
            break
    return False
