"""Under `run --record`, says so if none of the program's processes called `wandb.init`."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from pathlib import Path

from .._core import settings
from .._core.clip import new_id
from .notices import address

_VARIABLE = "_WANDB_GYM_BRIDGE_RUN_FLAG"  # the file that a child makes when it starts a run
_waiting: set[int] = set()  # holds the launched process's id, until that starts a run


def expect_run() -> None:
    if _VARIABLE not in os.environ and settings.current().record:
        flag = os.environ[_VARIABLE] = address(new_id())
        _waiting.add(os.getpid())
        atexit.register(_explain, Path(flag))


def run_started() -> None:
    if os.getpid() in _waiting:
        _waiting.clear()
    elif flag := os.environ.get(_VARIABLE):
        with contextlib.suppress(OSError):
            Path(flag).touch()


def _explain(flag: Path) -> None:
    try:
        flag.unlink()
    except OSError:
        if os.getpid() in _waiting and not hasattr(sys, "last_value"):  # else a traceback says why
            settings.hint(
                f"{sys.argv[0]} never called wandb.init, so --record made no videos. Switch its "
                "W&B logging on (often --track or --wandb), or add wandb.init() to it."
            )
