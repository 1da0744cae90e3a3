"""Has tapes filmed, one at a time, each by a helper process of its own.

A helper that ends with its film holds no memory between windows, and its crash costs one video.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core import guard, settings
from ..._core.clip import Clip
from ..._transport.status import LOST

WAIT_SECONDS = 60.0
_URGENCY = ("failure", "best", "worst", None)
# Ctrl-C goes to the whole process group, and the run's end still wants the film. A session of
# its own would spare it too, but Linux shares the CPU evenly between sessions.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[4:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from {__package__}.render_main import main
main(*sys.argv[1:4])
"""
_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "LP_NUM_THREADS": "0",  # Mesa's
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class RenderJob:
    trace: bytes = field(repr=False)  # pickled, as only the helper need open it
    rank: str | None = None
    global_step: int | None = None
    iteration: int | None = None  # RLlib's
    evaluation: bool = False


class RenderQueue:
    """For one thread at a time.

    `scratch` gives a folder. `deliver` must copy its video. `count` is told why one will not come.
    """

    def __init__(
        self,
        scratch: Callable[[], str],
        deliver: Callable[[Clip, Path], None],
        count: Callable[[str], None],
    ) -> None:
        self._scratch, self._deliver, self._count = scratch, deliver, count
        self._waiting: dict[tuple[bool, str | None], RenderJob] = {}
        self._last: list[RenderJob] = []  # what the run's end waits for
        self._running: RenderProcess | None = None

    def add(self, job: RenderJob) -> None:
        slot = job.evaluation, job.rank
        if slot in self._waiting:
            self._count("replaced by a newer choice")
            settings.hint(
                "Episodes are chosen faster than the spare CPU can film them, so newer choices "
                "replace older ones. Raise record_every or every_n_iterations, or free a core."
            )
        self._waiting[slot] = job  # in the older one's place, so every rank gets its turn

    def poll(self) -> None:
        self._collect()
        if self._waiting and not self._running:
            self._begin(self._waiting.pop(next(iter(self._waiting))), idle=True)

    def finish(self) -> None:
        """Film what is left, within `WAIT_SECONDS`. Follow it with `abandon`, whatever happens."""
        deadline = time.monotonic() + WAIT_SECONDS
        self._collect()
        self._recall()  # the script waits for us now, but a priority once lowered stays low
        if self._last and not settings.current().quiet:
            guard.say(
                f"Filming {_episodes(len(self._last))} by replay, for at most {WAIT_SECONDS:g} s. "
                "Ctrl-C skips this."
            )
        while (self._running or self._last) and time.monotonic() < deadline:
            if not self._running:
                self._begin(self._last[0], idle=False)
                del self._last[0]  # only now, so that it is counted if Ctrl-C came first
            time.sleep(0.02)
            self._collect()

    def abandon(self) -> None:
        self._recall()
        left, self._last = self._last, []
        for _ in left:
            self._count("not filmed by the run's end")
        if left:
            guard.warn(
                f"The run ended with {_episodes(len(left))} not yet filmed. To have videos "
                "made during training, lower record_every or every_n_iterations."
            )

    def _recall(self) -> None:
        """Stop the helper, and line up all that is not filmed."""
        process, self._running = self._running, None
        jobs = [*([process.job] if process else ()), *self._last, *self._waiting.values()]
        self._last = sorted(dict.fromkeys(jobs), key=lambda each: _URGENCY.index(each.rank))
        self._waiting = {}
        if process:
            process.close()

    def _begin(self, job: RenderJob, idle: bool) -> None:
        with guard.guarded("start the process that films episodes") as attempt:
            self._running = RenderProcess(job, self._scratch(), idle)
        if attempt.failed:
            self._count(LOST)

    def _collect(self) -> None:
        if not (self._running and self._running.is_over()):
            return
        with contextlib.closing(self._running) as process:
            self._running, job, result = None, process.job, process.result()
            if "problem" in result:
                guard.warn(result["problem"], topic=result["topic"])
                self._count(LOST)
            else:
                result.update(rank=job.rank, global_step=job.global_step)
                if job.iteration is not None:
                    result["path"] = f"iteration-{job.iteration}.mp4"
                clip = Clip(**result, evaluation=job.evaluation, source="elsewhere")
                self._deliver(clip, process.folder / "video.mp4")


def _episodes(count: int) -> str:
    return f"{count} episode{'s' * (count != 1)}"


class RenderProcess:
    """One helper, and its files."""

    def __init__(self, job: RenderJob, scratch: str, idle: bool) -> None:
        self.job = job
        self.folder = Path(tempfile.mkdtemp(dir=scratch)).absolute()
        (self.folder / "tape").write_bytes(job.trace)
        arguments = (os.getpid(), self.folder, settings.current().max_height or 0, *sys.path)
        # Without our own variables, the helper is no worker of this run and tapes nothing.
        inherited = {k: v for k, v in os.environ.items() if "WANDB_GYM_BRIDGE" not in k}
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, arguments)],
                env={**inherited, **_VARIABLES},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) * idle,
            )
        if idle:
            _lower_priority(self._process.pid)

    def is_over(self) -> bool:
        return self._process.poll() is not None

    def result(self) -> dict[str, Any]:
        """Fields of a `Clip`, or a problem and its topic."""
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((self.folder / "result.json").read_text()))
        last_words = ""
        with contextlib.suppress(OSError):
            log = (self.folder / "log").read_text(errors="replace")
            last_words = log.strip().rpartition("\n")[2][:300]
        return {
            "problem": f"The process that films episodes died (exit code {self._process.returncode}"
            f"{': ' * bool(last_words)}{last_words}), so a video is lost. Training is not "
            "affected. Run `wandb-gym-bridge doctor` to check the installation.",
            "topic": "replay crash",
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
