"""A process that renders a few videos. It frees all its memory, and a crash loses only one."""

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
from collections.abc import Iterator, Sequence

from ..._core import files
from ..job import Look, Rendered, RenderJob

HUNG_SECONDS = 40.0  # without a frame, at normal priority

# Ctrl-C goes to the whole process group, and the run's end still wants the video. A session of
# its own would spare it too, but Linux shares the CPU evenly between sessions.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[3:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from wandb_gym_bridge._record.draw.main import main
main(*sys.argv[1:3])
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


class RenderProcess:
    """Renders `jobs` in their order. They must be of one env, with the same code."""

    def __init__(self, jobs: Sequence[RenderJob], look: Look, scratch: str, idle: bool) -> None:
        self.jobs, self.idle = list(jobs), idle  # those that are left
        self.began = self._last_look = time.monotonic()
        self._done = self._frames = 0
        self._stalled = 0.0
        self._folder = files.draft_in(scratch, "")
        self._folder.mkdir(0o700)
        try:
            self._process = self._start(look)
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        if idle:
            _lower_priority(self._process.pid)

    def _start(self, look: Look) -> subprocess.Popen[bytes]:
        arguments = (os.getpid(), self._folder, *map(os.path.abspath, sys.path))
        # Without our own variables, it is no worker of this run and records nothing.
        inherited = {k: v for k, v in os.environ.items() if "WANDB_GYM_BRIDGE" not in k}
        # The jobs are handed over as an open file, so nobody can put others in their place.
        with (
            tempfile.TemporaryFile(dir=self._folder) as jobs,
            open(self._folder / "log", "wb") as log,
        ):
            pickle.dump((self.jobs, look), jobs)
            jobs.seek(0)
            return subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, arguments)],
                env={**inherited, **_VARIABLES},
                stdin=jobs,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) * self.idle,
            )

    def collect(self) -> Iterator[RenderJob]:
        """Takes each job that is over out of `jobs`, with what came of it."""
        is_dead = self._process.poll() is not None
        while self.jobs and (path := self._folder / f"{self._done}.json").exists():
            job = self.jobs[0]
            rendered = Rendered(*json.loads(path.read_bytes()))
            job.video = path.with_suffix(".mp4").read_bytes() if rendered.seconds else b""
            job.rendered, self._done, self._stalled = rendered, self._done + 1, 0.0
            yield self.jobs.pop(0)
        if self.jobs and is_dead:
            log = (self._folder / "log").read_text(errors="replace").strip()
            last_words = log.rpartition("\n")[2][:300]
            code = f"exit code {self._process.returncode}{': ' * bool(log)}{last_words}"
            yield self._lose("died", f"its render process died ({code}). Training is not affected.")
        elif self.jobs and self.stalled_seconds() >= HUNG_SECONDS and not self.idle:
            cure = "Check that its render() returns, and waits for no window or other process."
            yield self._lose("hung", f"it gave no frame for {HUNG_SECONDS:g} s. {cure}")

    def is_over(self) -> bool:
        """Then any jobs that are left need a new process."""
        return not self.jobs or not self._folder.exists()

    def stalled_seconds(self) -> float:
        """Since its last frame. Call it often: a gap counts little, as the job was suspended."""
        frames, now = self._frames, time.monotonic()
        with contextlib.suppress(OSError):
            self._frames = (self._folder / "frames").stat().st_size
        self._stalled += min(now - self._last_look, 1.0)
        self._stalled *= frames == self._frames
        self._last_look = now
        return self._stalled

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # even dying waits for an idle core
            self._process.wait(2)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _lose(self, topic: str, why: str) -> RenderJob:
        self.close()
        job = self.jobs.pop(0)
        warning = f"A video of {job.episode.name} is lost, as {why}"
        job.rendered = Rendered(warning=warning, topic=topic)
        return job


def render_now(jobs: Sequence[RenderJob], look: Look, processes: int = 1) -> Iterator[RenderJob]:
    """For a command, where no training needs the cores. Gives each job when it is over."""
    envs = dict.fromkeys(job.env for job in jobs)
    by_env = [[job for job in jobs if job.env == env] for env in envs]
    batches = [each[n::processes] for each in by_env for n in range(min(processes, len(each)))]
    running: list[RenderProcess] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while batches or running:
                if batches and len(running) < processes:
                    running.append(RenderProcess(batches.pop(0), look, scratch, idle=False))
                time.sleep(0.02)
                for process in running.copy():
                    yield from process.collect()
                    if process.is_over():
                        process.close()
                        running.remove(process)
                        batches += [process.jobs] if process.jobs else []
        finally:
            for process in running:
                process.close()


def _lower_priority(pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # a sandbox may forbid either
            os.setpriority(os.PRIO_PROCESS, pid, 19)
            if sys.platform == "linux":
                os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
