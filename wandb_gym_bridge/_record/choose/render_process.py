"""A process that renders one video. It frees all its memory, and a crash loses only that video."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from typing import Any

from ..._core import files, settings

# Ctrl-C goes to the whole process group, and the run's end still wants the video. A session of
# its own would spare it too, but Linux shares the CPU evenly between sessions.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[4:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from wandb_gym_bridge._record.draw.main import main
main(*sys.argv[1:4])
"""
_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "MPLBACKEND": "agg",
    "SDL_VIDEODRIVER": "offscreen,dummy",  # under plain "dummy", highway-env draws nothing
    "SDL_AUDIODRIVER": "dummy",
    "LP_NUM_THREADS": "0",  # Mesa's
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(eq=False)
class RenderJob:
    name: str  # the env's
    trace: bytes = field(repr=False)  # pickled, as only the render process need open it
    setup: bytes = field(default=b"", repr=False)
    global_step: int | None = None
    env_step: int | None = None
    crash: str = ""  # the exception that the script died of
    is_first: bool = False  # of its env, so no newer episode replaces it
    known: dict[str, Any] = field(default_factory=dict)  # fields of its `Clip`
    # Once it is rendered, so that an episode which wins again is not rendered again.
    video: bytes = field(default=b"", repr=False)
    result: dict[str, Any] = field(default_factory=dict)

    @property
    def step_label(self) -> str:
        if self.global_step is not None:
            return f"training step {self.global_step}"
        return "" if self.env_step is None else f"env step {self.env_step}"

    @property
    def is_lost(self) -> bool:
        return not (self.trace or self.video)

    def release(self) -> None:
        self.trace = self.setup = b""


class RenderProcess:
    def __init__(self, job: RenderJob, scratch: str, idle: bool) -> None:
        self.job, self.idle = job, idle
        self.began = self._last_look = time.monotonic()
        self._frames, self._stalled = 0, 0.0
        self.folder = files.draft_in(scratch, "")
        self.folder.mkdir(0o700)
        try:
            self._process = self._start()
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        if idle:
            _lower_priority(self._process.pid)

    def _start(self) -> subprocess.Popen[bytes]:
        arguments = (os.getpid(), self.folder, settings.current().max_height or 0, *sys.path)
        # Without our own variables, it is no worker of this run and records nothing.
        inherited = {k: v for k, v in os.environ.items() if "WANDB_GYM_BRIDGE" not in k}
        # The job is handed over as an open file, so nobody can put another in its place.
        with tempfile.TemporaryFile(dir=self.folder) as job, open(self.folder / "log", "wb") as log:
            pickle.dump(self.job, job)
            job.seek(0)
            return subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, arguments)],
                env={**inherited, **_VARIABLES},
                stdin=job,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) * self.idle,
            )

    def is_over(self) -> bool:
        return self._process.poll() is not None

    def stalled_seconds(self) -> float:
        """Since its last frame. Call it often: a gap counts little, as the job was suspended."""
        frames, now = self._frames, time.monotonic()
        with contextlib.suppress(OSError):
            self._frames = (self.folder / "frames").stat().st_size
        self._stalled += min(now - self._last_look, 1.0)
        self._stalled *= frames == self._frames
        self._last_look = now
        return self._stalled

    def result(self) -> dict[str, Any]:
        """What `render_main` wrote: the video's facts under "clip", or a "warning", or both."""
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((self.folder / "result.json").read_text()))
        last_words = ""
        with contextlib.suppress(OSError):
            log = (self.folder / "log").read_text(errors="replace")
            last_words = log.strip().rpartition("\n")[2][:300]
        return {
            "warning": f"A video of {self.job.name} is lost, as its render process died (exit code "
            f"{self._process.returncode}{': ' * bool(last_words)}{last_words}). Training is not "
            "affected. Run `wandb-gym-bridge doctor` to check the installation.",
            "topic": "died",
        }

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # even dying waits for an idle core
            self._process.wait(2)
        shutil.rmtree(self.folder, ignore_errors=True)


def _lower_priority(pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # a sandbox may forbid either
            os.setpriority(os.PRIO_PROCESS, pid, 19)
            if sys.platform == "linux":
                os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
