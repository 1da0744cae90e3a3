"""What each Python under `wandb-gym-bridge run` does beyond the plain import."""

import atexit
import contextlib
import os
import sys
from pathlib import Path

from .._core import process_state, settings
from .._core.clip import new_id
from .._core.guard import guarded
from .._sources.watch import watcher
from .._transport import launchers
from .._transport.notices import address

_RUN_FLAG = "_WANDB_GYM_BRIDGE_RUN_FLAG"  # the file that a child makes when it starts a run


class _Launch:
    def __init__(self) -> None:
        self.awaits_run = False  # in the launched process, until that starts one


_launch = process_state.part(_Launch)


def start(folders: list[str]) -> None:
    with guarded("follow the launcher"):
        launchers.follow_launcher()
        _expect_run()
        for folder in folders:
            watcher().add(folder)


def note_run() -> None:
    """This process has called `wandb.init`."""
    flag = os.environ.get(_RUN_FLAG)
    if _launch().awaits_run:
        _launch().awaits_run = False
    elif flag:
        with contextlib.suppress(OSError):
            Path(flag).touch()


def _expect_run() -> None:
    """Under `run --record`, say so at exit if none of the program's processes started a run."""
    if _RUN_FLAG not in os.environ and settings.current().record:
        flag = address(new_id())
        os.environ[_RUN_FLAG] = flag
        _launch().awaits_run = True
        atexit.register(_explain_no_run, Path(flag))


def _explain_no_run(flag: Path) -> None:
    try:
        flag.unlink()
    except OSError:
        has_crashed = hasattr(sys, "last_value")  # then a traceback says why
        if _launch().awaits_run and not has_crashed:
            settings.hint(
                f"{sys.argv[0]} never called wandb.init, so --record made no videos. Switch its "
                "W&B logging on (often --track or --wandb), or add wandb.init() to it."
            )
