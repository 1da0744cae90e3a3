"""Import this before `wandb.init(monitor_gym=True)`, and your agent's videos reach the run."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import _settings
from ._runtime import bridge as _instance

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["configure", "install", "monitor", "uninstall", "watch"]


def install() -> None:
    """Hook wandb and the recorders. The import does this; calling it again changes nothing."""
    _instance.install()


def uninstall() -> None:
    """Deliver what is pending, then restore every original."""
    _instance.uninstall()


def monitor() -> None:
    """Monitor the live run, or else the next one, as if it had `monitor_gym=True`."""
    install()
    _instance.monitor()


def watch(folder: str | os.PathLike[str]) -> None:
    """Also deliver the mp4s that appear under `folder` during any monitored run.

    It calls `monitor`, so the live run, or else the next one, needs no flag.
    """
    _instance.watcher.add(folder)
    monitor()


def configure(**settings: Unpack[_settings.Changes]) -> None:
    """Change settings, here and in workers. `None` stands for a setting's default.

    Raises `TypeError` for an unknown name and `ValueError` for a bad value, changing nothing.
    """
    _settings.update(settings)
    _instance.update_workers()


install()
