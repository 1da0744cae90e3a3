"""Fires a real signal at a chosen point inside the bridge's code."""

import contextlib
import inspect
import itertools
import signal
import sys
from pathlib import Path

import wandb_gym_bridge

PACKAGE = str(Path(wandb_gym_bridge.__file__).parent)


@contextlib.contextmanager
def signalled(handler, point=None, inside=None):
    """Gives a counter of the points passed, which are those where CPython runs handlers.

    With `inside`, only the points in a function of that name count.
    """
    points = itertools.count()

    def profile(frame, event, _argument):
        code = frame.f_code
        is_call = event == "call" and not code.co_flags & inspect.CO_GENERATOR
        is_point = (is_call or event == "c_return") and code.co_filename.startswith(PACKAGE)
        if is_point and inside in (None, code.co_name) and next(points) == point:
            signal.raise_signal(signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: handler())
    sys.setprofile(profile)
    try:
        yield points
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGUSR1, previous)
