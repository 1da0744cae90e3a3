"""How a job ends: well, or by a failure or a stop. And work that must be done at its exit."""

import atexit
import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterator

from . import patching, process_state
from .guard import is_in_handler


class LastExit:
    """Python tells exit handlers no exit code. One that `sys.exit` was not given counts as 0."""

    def __init__(self) -> None:
        self.is_early = False
        self.is_by_signal = False


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.is_failing_a_run = False


last_exit = process_state.part(LastExit)
_thread = _ThisThread()


def hook() -> None:
    patching.wrap(sys, "exit", patching.before(_exiting, "follow sys.exit"))


def is_crash(error: BaseException | None) -> bool:
    """Not Ctrl-C or an exit, nor the bare `Exception` with which a sweep stops a trial."""
    return isinstance(error, Exception) and (type(error) is not Exception or bool(error.args))


def crash() -> BaseException | None:
    """The error that the script is dying of."""
    error = _ending_exception()
    return error if is_crash(error) else None


def may_be_crashing() -> bool:
    """For a `finally` or a `with`, which cannot know whether the exception will be caught."""
    return is_crash(sys.exc_info()[1]) or crash() is not None


@contextlib.contextmanager
def finishing_with(exit_code: int | None) -> Iterator[None]:
    """Around the end of a run. Any exception that leaves `with wandb.init()` gives it code 1."""
    outer = _thread.is_failing_a_run
    _thread.is_failing_a_run = bool(exit_code)
    try:
        yield
    finally:
        _thread.is_failing_a_run = outer


def is_early() -> bool:
    """Whether an error, a signal or an exit code other than 0 is ending the job."""
    error = _ending_exception()
    exited_early = last_exit().is_early
    if is_in_handler():
        return True
    if isinstance(error, SystemExit):
        return exited_early or error.code not in (None, 0)
    return error is not None or (exited_early and _is_at_exit())


def is_by_signal() -> bool:
    """Whether a handler is ending the job, itself or through `sys.exit`."""
    return is_in_handler() or last_exit().is_by_signal


def _ending_exception() -> BaseException | None:
    """The one that went uncaught, or that is passing through a `finally`, `with` or `except`."""
    error = sys.exc_info()[1]
    if error is None and _is_at_exit() and not hasattr(sys, "ps1"):  # a prompt outlives its errors
        return getattr(sys, "last_value", None)
    if _is_control_flow(error) and not _thread.is_failing_a_run:
        return None
    return error


def _is_control_flow(error: BaseException | None) -> bool:
    """As `StopIteration` is. By PEP 8, the name of an exception that is an error ends in Error."""
    if not isinstance(error, Exception) or type(error) is Exception:
        return False
    built_in_bases = [base for base in type(error).__mro__ if base.__module__ == "builtins"]
    return not any(cls.__name__.endswith("Error") for cls in [type(error), *built_in_bases])


def _exiting(code: object = None) -> None:
    if threading.current_thread() is threading.main_thread():
        last = last_exit()
        last.is_by_signal = is_in_handler()
        last.is_early = code not in (None, 0) or last.is_by_signal


def _is_at_exit() -> bool:
    return not threading.main_thread().is_alive()


def call_first_at_exit(work: Callable[[], None]) -> None:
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
