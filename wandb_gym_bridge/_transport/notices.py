"""What a process with a run tells its children.

A child may start before the run does. So it is given the address of a notice, a small file
that is there only while a run is monitored.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from .._core import files, patching, process_state, settings
from .._core.clip import clock, new_id
from .._core.guard import guarded
from . import routing

if TYPE_CHECKING:
    from .ray_relay import RelayReader

_CURE = "Their videos are not uploaded until it can be written. WANDB_DIR says where it goes."


class MonitoredRun(TypedDict):
    folder: str  # of its outbox
    run: str
    origin: tuple[int, int]
    episodes: str


class Notice(TypedDict):
    runs: list[MonitoredRun]
    settings: dict[str, Any]
    finish: list[str]  # the ids of recordings that are due
    now: int


def address(name: str) -> str:
    root = os.environ.get("WANDB_DIR") or os.getcwd()
    if os.path.exists(root) and not os.access(root, os.W_OK):
        root = tempfile.gettempdir()  # as wandb does
    return os.path.abspath(os.path.join(root, f"{files.PREFIX}-notice-{name}.json"))


class NoticeWriter:
    def __init__(self) -> None:
        self.due: list[str] = []
        self.relay: RelayReader | None = None  # for workers that share no disk with us
        self._name = new_id()
        self._is_posted: dict[str, bool] = {}  # by address

    def open(self, name: str | None = None) -> str:
        """The address to give a child."""
        path = address(name or self._name)
        if path not in self._is_posted:
            self._write(path, self._notice())
        return path

    def post(self) -> None:
        """After any change to the runs or the settings."""
        notice = self._notice()
        for path in list(self._is_posted):
            self._write(path, notice)
        if relay := self.relay:
            with guarded("reach the worker processes"):
                relay.post(notice)

    def tend(self) -> None:
        """Put back what was removed or could not be written, and fetch what the relay holds."""
        for path, is_posted in list(self._is_posted.items()):
            if not (is_posted and os.path.exists(path)):
                self._write(path, self._notice())
        if relay := self.relay:
            with guarded("receive the workers' videos"):
                relay.drain()

    def _write(self, path: str, notice: Notice) -> None:
        was_posted, self._is_posted[path] = self._is_posted.get(path), False
        if not notice["runs"]:
            if was_posted:  # else it is another's: a rank and its helpers have one address
                with contextlib.suppress(OSError):
                    files.patiently(Path(path).unlink)
            return
        with guarded("tell the worker processes of the run, in", path, _CURE):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(Path(path), json.dumps(notice).encode())
            self._is_posted[path] = True

    def _notice(self) -> Notice:
        runs = [
            MonitoredRun(
                folder=t.outbox.folder, run=t.outbox.run, origin=t.origin, episodes=t.episodes
            )
            for t in routing.live_targets()
            if t.monitored
        ]
        return {"runs": runs, "settings": settings.chosen(), "finish": self.due, "now": clock()}


notices = process_state.part(NoticeWriter)


def hook_tune() -> None:
    """Tune's trials need not have had our `ray.init`, so they get the settings from Ray's store."""
    post = patching.before(_post_for_tune, "pass the settings to Tune's trials")
    patching.wrap_when_imported(
        "ray.tune.execution.tune_controller", "TuneController.__init__", post
    )


def adopt_tunes_settings() -> None:
    """In a trial. What it gave to `configure` itself stays."""
    from ray.experimental import internal_kv

    if posted := internal_kv._internal_kv_get(_tune_key()):
        settings.configured().update({**json.loads(posted), **settings.configured()})


def _post_for_tune(*_args: Any, **_kwargs: Any) -> None:
    from ray.experimental import internal_kv

    if sys.modules["ray"].is_initialized():
        internal_kv._internal_kv_put(_tune_key(), json.dumps(settings.chosen()), overwrite=True)


def _tune_key() -> str:
    return f"wandb_gym_bridge:{sys.modules['ray'].get_runtime_context().get_job_id()}"
