"""A process that renders a few videos. It frees all its memory, and a crash loses only one."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core import files
from ..draw.request import PLAYER_SUFFIX, Look, Rendered, RenderRequest

HUNG_SECONDS = 40.0  # without a frame, at normal priority

# Ctrl-C goes to the whole process group, and the run's end still wants the video. A session of
# its own would spare it too, but Linux shares the CPU evenly between sessions.
_PROGRAM = """
import json, sys
arguments, sys.path[:] = json.loads(sys.argv[1])
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from wandb_gym_bridge._record.{} import main
main(*arguments)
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
    """Renders `requests`, which `next_batch` has chosen, in their order."""

    def __init__(
        self, requests: Sequence[RenderRequest], look: Look, scratch: str, idle: bool
    ) -> None:
        self.requests = list(requests)  # those that are left
        self.idle = idle
        self.began = time.monotonic()
        self.states_seen = 0  # of all its requests, as of the last `stalled_seconds`
        self._last_look = self.began
        self._done = 0
        self._stalled = 0.0
        self._folder = files.draft_in(scratch, "")
        self._folder.mkdir(0o700)
        try:
            self._process = self._start(look)
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise

    def _start(self, look: Look) -> subprocess.Popen[bytes]:
        # The requests are handed over as an open file, so nobody can put others in their place.
        with (
            tempfile.TemporaryFile(dir=self._folder) as requests,
            open(self._folder / "log", "wb") as log,
        ):
            pickle.dump((self.requests, look), requests)
            requests.seek(0)
            folder = str(self._folder)
            return start("render_program", [folder], self.idle, requests, log, log)

    def collect(self) -> Iterator[RenderRequest]:
        """Takes each request that is over out of `requests`, with what came of it."""
        is_dead = self._process.poll() is not None
        while self.requests and (path := self._folder / f"{self._done}.json").exists():
            request = self.requests[0]
            rendered = Rendered(*json.loads(path.read_bytes()))
            request.video = path.with_suffix(".mp4").read_bytes() if rendered.frames else b""
            if rendered.player_steps:
                request.player_video = path.with_suffix(PLAYER_SUFFIX).read_bytes()
            request.rendered = rendered
            self._done += 1
            self._stalled = 0.0
            yield self.requests.pop(0)
        if self.requests and is_dead:
            log = (self._folder / "log").read_text(errors="replace").strip()
            last_words = log.rpartition("\n")[2][:300]
            code = f"exit code {self._process.returncode}"
            if last_words:
                code += f": {last_words}"
            yield self._lose("died", f"its render process died ({code}). Training is not affected.")
        elif self.requests and self.stalled_seconds() >= HUNG_SECONDS and not self.idle:
            cure = "Check that its simulator renders on this machine."
            yield self._lose("hung", f"it gave no frame for {HUNG_SECONDS:g} s. {cure}")

    def is_over(self) -> bool:
        """Then any requests that are left need a new process."""
        return not self.requests or not self._folder.exists()

    def stalled_seconds(self) -> float:
        """Since its last frame. Call it often: a gap counts little, as the job was suspended."""
        before = self.states_seen
        now = time.monotonic()
        with contextlib.suppress(OSError):
            self.states_seen = (self._folder / "frames").stat().st_size
        if self.states_seen == before:
            self._stalled += min(now - self._last_look, 1.0)
        else:
            self._stalled = 0.0
        self._last_look = now
        return self._stalled

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # even dying waits for an idle core
            self._process.wait(2)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _lose(self, topic: str, why: str) -> RenderRequest:
        self.close()
        request = self.requests.pop(0)
        warning = f"A video of {request.episode.name} is lost, as {why}"
        request.rendered = Rendered(warning=warning, topic=topic)
        return request


def start(
    program: str,
    arguments: list[str],
    idle: bool,
    stdin: Any,
    stdout: Any,
    stderr: Any = subprocess.DEVNULL,
) -> subprocess.Popen[bytes]:
    """Runs the `main` of that module, which is given this process's id before the arguments."""
    given = json.dumps([[str(os.getpid()), *arguments], list(map(os.path.abspath, sys.path))])
    # Without our own variables, it is no worker of this run and records nothing.
    inherited = {k: v for k, v in os.environ.items() if "WANDB_GYM_BRIDGE" not in k}
    process = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM.format(program), given],
        env={**inherited, **_VARIABLES},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0) if idle else 0,  # Windows
    )
    if idle:
        _lower_priority(process.pid)
    return process


def next_batch(waiting: Sequence[RenderRequest], most: int) -> list[RenderRequest]:
    """For one process: the first request, and those that follow it with the same env and code."""
    return list(itertools.takewhile(lambda request: request.env == waiting[0].env, waiting[:most]))


def free_cores() -> int:
    """At least 1."""
    load = os.getloadavg()[0] if hasattr(os, "getloadavg") else 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, round(cores - load))


def render_now(
    requests: Sequence[RenderRequest], look: Look, processes: int = 1
) -> Iterator[RenderRequest]:
    """For a command, where no training needs the cores. Gives each request when it is over."""
    yield from (each for each in requests if each.rendered)
    requests = [each for each in requests if not each.rendered]
    envs = [request.env for request in requests]
    waiting = sorted(requests, key=lambda request: envs.index(request.env))
    most = math.ceil(len(requests) / processes)
    running: list[RenderProcess] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while waiting or running:
                if waiting and len(running) < processes:
                    batch = next_batch(waiting, most)
                    running.append(RenderProcess(batch, look, scratch, idle=False))
                    del waiting[: len(batch)]
                time.sleep(0.02)
                for process in running.copy():
                    yield from process.collect()
                    if process.is_over():
                        process.close()
                        running.remove(process)
                        waiting = process.requests + waiting
        finally:
            for process in running:
                process.close()


def _lower_priority(pid: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # a sandbox may forbid either
            os.setpriority(os.PRIO_PROCESS, pid, 19)
            if sys.platform == "linux":
                os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
