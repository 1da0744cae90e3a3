"""Work that must be done as the interpreter exits."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import sys
from collections.abc import Callable


def call_first(work: Callable[[], None]) -> None:
    """Last in, first out: ahead of the handlers that stop wandb's service and kill the workers."""
    # These refuse to load at exit, where a first video makes wandb or moviepy import them.
    for module in ("concurrent.futures.thread", "concurrent.futures.process"):
        importlib.import_module(module)
    for handler in (_remember_ctrl_c, work):
        atexit.unregister(handler)
        atexit.register(handler)


def _remember_ctrl_c() -> None:
    # CPython forgets an unhandled Ctrl-C once source text is run, as by an import just now,
    # and would exit with 1 instead of by SIGINT. Raising it that way reminds it.
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
