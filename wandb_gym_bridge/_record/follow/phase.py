"""Tells evaluation from training, by the names of the functions that step the env."""

import functools
import sys
from types import FrameType

from ..._core import process_state
from ..._core.clip import words_in

_trained = process_state.part(set[str], per_run=True)  # the envs that have had a training episode


def note_training(name: str) -> None:
    _trained().add(name)


def is_evaluation(name: str) -> bool:
    """Ask at an episode's first step, as a vector env resets in the call that ended the last."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _says_evaluation(frame.f_code.co_name):
        frame = frame.f_back
    if frame is None:
        note_training(name)
    return frame is not None and name in _trained()


@functools.lru_cache(maxsize=4096)
def _says_evaluation(function: str) -> bool:
    return bool(words_in(function) & {"eval", "evaluate", "evaluation"})
