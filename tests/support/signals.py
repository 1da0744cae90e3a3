"""Fires a real signal at a chosen point inside the bridge's code."""

import contextlib
import inspect
import signal
import sys
import traceback
from pathlib import Path

import wandb_gym_bridge

PACKAGE = str(Path(wandb_gym_bridge.__file__).parent)


def is_in_finalizer(frame):
    """Python ignores what a handler raises there, with or without the bridge."""
    is_callback = frame.f_code.co_name == "<lambda>" and "registry" in frame.f_code.co_filename
    callers = (each.f_code.co_name for each, _ in traceback.walk_stack(frame))
    return is_callback or "finalize" in callers


@contextlib.contextmanager
def signalled(handler, point=None, inside=None):
    """Gives the function of each point passed. Points are where CPython runs handlers.

    With `inside`, only the points in a function of that name count.
    """
    points = []

    def profile(frame, event, _argument):
        code = frame.f_code
        is_call = event == "call" and not code.co_flags & inspect.CO_GENERATOR
        is_point = (is_call or event == "c_return") and code.co_filename.startswith(PACKAGE)
        if is_point and inside in (None, code.co_name) and not is_in_finalizer(frame):
            points.append(code.co_name)
            if len(points) - 1 == point:
                signal.raise_signal(signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: handler())
    sys.setprofile(profile)
    try:
        yield points
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGUSR1, previous)
