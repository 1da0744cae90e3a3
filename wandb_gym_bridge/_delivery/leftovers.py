"""What dead jobs have left in a folder: finding it, and keeping it within bounds."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._core import files
from .._core.guard import warn
from .._transport.outbox import Outbox, read_entry
from . import locks

# For one folder. The newest are kept.
MAX_DAYS = 30
MAX_MEGABYTES = 5000
MAX_OUTBOXES = 1000
_EMPTY_SECONDS = 3600  # before which a live job may not have locked it yet


class Leftover(NamedTuple):
    """An outbox that a dead job left."""

    run: str
    clips: int


def find(root: Path) -> Iterator[Leftover]:
    for folder in owned_in(root, f"{files.PREFIX}-outbox-"):
        leftover = _clips_in(folder) if locks.is_free(folder) else None
        if leftover:
            yield leftover


def owned_in(root: Path, prefix: str) -> list[Path]:
    """Oldest first. Another user's folder is never read."""
    found = []
    for path in root.glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if not hasattr(os, "getuid") or status.st_uid == os.getuid():
                found.append((status.st_mtime, path))
    return [path for _, path in sorted(found)]


def prune(root: Path) -> None:
    megabytes = 0.0
    for number, path in enumerate(reversed(owned_in(root, f"{files.PREFIX}-"))):
        with contextlib.suppress(OSError):  # its job may be removing it too
            age = time.time() - path.stat().st_mtime
            is_old = age > MAX_DAYS * 86400
            if not path.is_dir():  # a notice to workers, which a live job would put back
                if is_old:
                    path.unlink()
                continue
            megabytes += sum(video.stat().st_size for video in path.glob("*.video")) / 1e6
            is_over = is_old or megabytes > MAX_MEGABYTES or number >= MAX_OUTBOXES
            is_empty = age > _EMPTY_SECONDS and Outbox(str(path), "").is_empty()
            if (is_over or is_empty) and locks.is_free(path):
                _remove(path)


def _remove(outbox: Path) -> None:
    leftover = _clips_in(outbox)
    if leftover:
        warn(
            f"Removed {leftover.clips} videos that a killed job of run {leftover.run} left in "
            f"{outbox}. They are kept for {MAX_DAYS} days, up to {MAX_MEGABYTES:,} MB: "
            "resume such a run, or use `wandb-gym-bridge upload --id`, sooner.",
            topic="pruned",
        )
    shutil.rmtree(outbox)


def _clips_in(outbox: Path) -> Leftover | None:
    runs = []
    for path in outbox.glob("*/*.json"):
        with contextlib.suppress(ValueError, OSError):
            content = read_entry(path)
            if "clip" in content:
                runs.append(str(content.get("run")))
    return Leftover(run=runs[0], clips=len(runs)) if runs else None
