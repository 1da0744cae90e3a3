"""What each Python under `wandb-gym-bridge run` does beyond the plain import."""

import atexit
import contextlib
import os
import sys
import threading
from pathlib import Path

from .._core import job_end, process_state, settings
from .._core.clip import new_id
from .._core.guard import guarded
from .._core.threads import OurThread
from .._sources.watch import watcher
from .._transport import launchers, routing
from .._transport.notices import address

RUN_SECONDS = 55.0  # for a script to start its run, before it is told
_RUN_FLAG = "_WANDB_GYM_BRIDGE_RUN_FLAG"  # the file that a child makes when it starts a run


class _Launch:
    def __init__(self) -> None:
        self.awaits_run = False  # in the launched process, until that starts one
        self.has_run = threading.Event()  # so that the thread which waits for it ends


_launch = process_state.part(_Launch)


def start(folders: list[str]) -> None:
    with guarded("follow the launcher"):
        launchers.follow_launcher()
        _expect_run()
        for folder in folders:
            watcher().add(folder)


def note_run() -> None:
    """This process is calling `wandb.init`, which may take long, as at a login."""
    flag = os.environ.get(_RUN_FLAG)
    if _launch().awaits_run:
        _launch().awaits_run = False
        _launch().has_run.set()
    elif flag:
        with contextlib.suppress(OSError):
            Path(flag).touch()


def _expect_run() -> None:
    """Under `run --record`, say so if none of the program's processes starts a run."""
    if _RUN_FLAG not in os.environ and settings.current().record:
        flag = Path(address(new_id()))
        os.environ[_RUN_FLAG] = str(flag)
        _launch().awaits_run = True
        atexit.register(_check_at_exit, flag)
        OurThread("launch", lambda: _check_soon(flag)).start()


def _check_soon(flag: Path) -> None:
    if not (_launch().has_run.wait(RUN_SECONDS) or os.path.exists(flag)):
        _explain_no_run(
            f"has not called wandb.init in its first {RUN_SECONDS:g} s, and --record makes no "
            "videos until it does. Unless it is still starting, switch"
        )


def _check_at_exit(flag: Path) -> None:
    has_died = job_end.is_early()  # perhaps on the way to its run
    try:
        flag.unlink()
    except OSError:
        if not has_died:
            _explain_no_run("never called wandb.init, so --record made no videos. Switch")


def _explain_no_run(finding: str) -> None:
    link = routing.own_link()
    if _launch().awaits_run and not (link and link.rank):  # the first rank is the one to log
        settings.hint(
            f"{sys.argv[0]} {finding} its W&B logging on (often --track or --wandb), "
            "or add wandb.init() to it.",
            topic="no wandb.init",
        )
