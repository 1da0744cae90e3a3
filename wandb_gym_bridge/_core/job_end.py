"""Tells a job that ran to its end from one that failed or was stopped."""

from __future__ import annotations

import dis
import sys
import threading
import traceback
from types import FrameType

from . import patching, process_state
from .handlers import is_in_handler


class _Job:
    def __init__(self) -> None:
        self.main: FrameType | None = None  # the program's outermost frame
        self.exited_cleanly = False  # by the last `sys.exit`


def find_main() -> None:
    """Only on the main thread: `sys._current_frames` can deadlock before Python 3.12."""
    if threading.current_thread() is threading.main_thread():
        stack = traceback.walk_stack(sys._getframe())
        process_state.of(_Job).main = [frame for frame, _ in stack][-1]


def follow() -> None:
    """From a run's start."""
    find_main()
    patching.wrap(sys, "exit", patching.before(_exiting, "follow sys.exit"))


def uncaught_exception() -> BaseException | None:
    """What the script is dying of: at exit, or in a `finally` or `with` that it passes through."""
    error = sys.exc_info()[1]
    if error is None and _has_main_raised():
        error = getattr(sys, "last_value", None)
    return None if isinstance(error, SystemExit) else error


def is_crash(error: BaseException | None) -> bool:
    """Not Ctrl-C or an exit, nor the bare `Exception` with which a sweep stops a trial."""
    return isinstance(error, Exception) and (type(error) is not Exception or bool(error.args))


def crash() -> BaseException | None:
    """The error that the script is dying of."""
    error = uncaught_exception()
    return error if is_crash(error) else None


def is_early() -> bool:
    """Whether an exception, a signal or an exit code other than 0 is ending the job."""
    if uncaught_exception() or is_in_handler():
        return True
    is_exiting = isinstance(sys.exc_info()[1], SystemExit) or _has_main_raised()
    return is_exiting and not process_state.of(_Job).exited_cleanly


def _exiting(code: object = None) -> None:
    if threading.current_thread() is threading.main_thread():
        process_state.of(_Job).exited_cleanly = code in (None, 0) and not is_in_handler()


def _has_main_raised() -> bool:
    """Python tells exit handlers nothing of a `SystemExit`, but the frame shows where it ended."""
    main = process_state.of(_Job).main
    if main is None or threading.main_thread().is_alive():
        return False
    return not dis.opname[main.f_code.co_code[main.f_lasti]].startswith("RETURN")
