"""Draws single frames of an episode, for the player to show until its video is rendered."""

import contextlib
import pickle
import subprocess
import threading
import time

import msgspec

from .._record.draw.request import RenderRequest
from .._record.run_process import render_process

MAX_PROCESSES = 4  # as many as play side by side
HUNG_SECONDS = 30.0  # for one frame
_IN_USE_SECONDS = 0.1  # after a frame, for which the panel that is playing keeps its process


class Preview(msgspec.Struct):
    step: int  # that it shows
    steps_per_second: float
    image: bytes  # a JPEG, as base64


class _Process:
    """It stays for later episodes of its env, so that they need not wait for a start."""

    def __init__(self, env: tuple[str, str]) -> None:
        self.env = env
        self.request: RenderRequest | None = None  # that it has open
        self.used = time.monotonic()
        self.is_busy = False
        self._popen = render_process.start(
            "preview_program", [], idle=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def draw(self, request: RenderRequest, step: int) -> Preview | None:
        assert self._popen.stdin and self._popen.stdout
        news = None if request is self.request else request
        self.request = request
        pickle.dump((news, step), self._popen.stdin)
        self._popen.stdin.flush()
        answer = pickle.load(self._popen.stdout)
        return Preview(*answer) if answer else None

    def close(self) -> None:
        self._popen.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # even dying waits for an idle core
            self._popen.wait(2)
        if not self.is_busy:  # else a thread still reads, and closes it when that ends
            with contextlib.suppress(OSError), self._popen:
                pass


class Previews:
    """`frame` is for any thread. One thread calls `poll` often, and `close` at the end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._processes: list[_Process] = []

    def frame(self, request: RenderRequest, step: int) -> Preview | None:
        """None if it cannot be drawn just now. If it never can, its video will say why."""
        with self._lock:
            process = self._free_process(request)
            if process is None:
                return None
            process.is_busy = True
            process.used = time.monotonic()
        try:
            return process.draw(request, step)
        except (OSError, EOFError, pickle.UnpicklingError):  # it has died, or was closed
            process.is_busy = False
            with self._lock:
                self._remove(process)
            return None
        finally:
            process.is_busy = False

    def poll(self) -> None:
        with self._lock:
            for process in self._processes.copy():
                if process.is_busy and time.monotonic() - process.used > HUNG_SECONDS:
                    self._remove(process)

    def close(self) -> None:
        with self._lock:
            for process in self._processes.copy():
                self._remove(process)

    def _free_process(self, request: RenderRequest) -> _Process | None:
        """Its own, or one of its env that no other panel is using, or a new one."""
        if own := next((each for each in self._processes if each.request is request), None):
            return None if own.is_busy else own
        free = sorted((e for e in self._processes if not e.is_busy), key=lambda each: each.used)
        for process in free:
            is_left = time.monotonic() - process.used > _IN_USE_SECONDS
            if process.env == request.env and (is_left or len(self._processes) >= MAX_PROCESSES):
                return process
        if len(self._processes) >= MAX_PROCESSES:
            if not free:
                return None
            self._remove(free[0])
        self._processes.append(_Process(request.env))
        return self._processes[-1]

    def _remove(self, process: _Process) -> None:
        if process in self._processes:
            self._processes.remove(process)
        process.close()
