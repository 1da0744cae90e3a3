"""Adds a file of ours to the run's files. It is in no row."""

import glob
import os
from pathlib import Path
from typing import Any

from .._core import files, settings
from .._core.budgets import Budgets
from .._core.guard import guarded


class RunFile:
    """For the delivery thread."""

    def __init__(self, run: Any, budgets: Budgets) -> None:
        self._run = run
        self._budgets = budgets
        self._waiting: tuple[Path, str] | None = None

    def offer(self, draft: Path, name: str) -> None:
        """Under `max_megabytes` it waits for `send`, as the last videos come before it."""
        self.send()
        self._waiting = draft, name
        if settings.value("max_megabytes") is None:
            self.send()

    def send(self) -> None:
        if self._waiting is None:
            return
        draft, name = self._waiting
        self._waiting = None
        with guarded("upload", name):
            try:
                self._save(draft, name)
            finally:
                draft.unlink(missing_ok=True)

    def _save(self, draft: Path, name: str) -> None:
        size = draft.stat().st_size
        if self._budgets.is_too_large(size):
            settings.hint(
                f"The kept episodes ({size / 1e6:.3g} MB) are not uploaded, as with the videos "
                "they would pass max_megabytes. So this disk has the only copy. To send them in "
                "later runs, raise that, or lower keep_megabytes."
            )
            return
        folder = os.path.abspath(self._run.dir)
        path = Path(folder, name)
        path.parent.mkdir(exist_ok=True)
        files.replace(draft, path)
        self._run.save(glob.escape(str(path)), base_path=folder, policy="now")
