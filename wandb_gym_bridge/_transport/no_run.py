"""Under `run --record`, says so if the program starts no run that could take videos."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from pathlib import Path

from .._core import process_state, settings
from .._core.clip import new_id
from . import routing
from .notices import address

_VARIABLE = "_WANDB_GYM_BRIDGE_RUN_FLAG"  # the file that a child makes when it starts a run


class _Launch:
    awaits_run = False  # in the launched process, until that starts one


def expect_run() -> None:
    if _VARIABLE not in os.environ and settings.current().record:
        flag = os.environ[_VARIABLE] = address(new_id())
        process_state.of(_Launch).awaits_run = True
        atexit.register(_explain, Path(flag))


def run_started() -> None:
    if process_state.of(_Launch).awaits_run:
        process_state.forget(_Launch)
    elif flag := os.environ.get(_VARIABLE):
        with contextlib.suppress(OSError):
            Path(flag).touch()


def explain_disabled() -> None:
    way = routing.parent()
    if not (routing.target_for() or (way and way.rank)):  # else another run gets the videos
        settings.hint(
            'The run is disabled, so --record makes no videos. wandb.init(mode="offline") '
            "makes them with no account."
        )


def _explain(flag: Path) -> None:
    try:
        flag.unlink()
    except OSError:
        has_crashed = hasattr(sys, "last_value")  # then a traceback says why
        if process_state.of(_Launch).awaits_run and not has_crashed:
            settings.hint(
                f"{sys.argv[0]} never called wandb.init, so --record made no videos. Switch its "
                "W&B logging on (often --track or --wandb), or add wandb.init() to it."
            )
