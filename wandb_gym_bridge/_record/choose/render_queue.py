"""Has traces rendered one at a time, on the CPU that training leaves."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Hashable

from ..._core import guard, settings
from ..._core.budgets import TimeShare
from ..._core.clip import Clip
from ..._transport.status import LOST
from .render_process import RenderJob, RenderProcess

WAIT_SECONDS = 60.0  # at the run's end
STARVED_SECONDS = 20.0  # without a frame, at the lowest priority
HUNG_SECONDS = 40.0  # without a frame, at normal priority
_BUSY_SHARE = 0.02  # of the wall time, for rendering at normal priority when no core is spare
_BACKLOG = 16  # of videos that no newer one makes needless
_URGENCY = {"failure": 0, "best": 2, "worst": 3}  # and 1 for the timeline

_Wanted = tuple[RenderJob, str | None]  # with the rank that it is delivered under


class RenderQueue:
    """For one thread at a time.

    `scratch` gives a folder. `deliver` gets each video. `count` is told why one will not come.
    """

    def __init__(
        self,
        scratch: Callable[[], str],
        deliver: Callable[[Clip, bytes], None],
        count: Callable[[str], None],
    ) -> None:
        self._scratch, self._deliver, self._count = scratch, deliver, count
        self._waiting: dict[Hashable, _Wanted] = {}  # by slot
        self._numbers = itertools.count()
        self._running: RenderProcess | None = None
        self._ranks: list[str | None] = []  # of the job that is running
        self._busy_share = TimeShare(_BUSY_SHARE, 0)
        self._hung: set[str] = set()  # envs, whose jobs now go last

    def add(self, job: RenderJob, rank: str | None = None) -> None:
        """A newer best, worst or latest episode replaces the one that waits."""
        if job.video:
            return self._send(job, rank)
        if job.is_lost:
            return self._count(LOST)
        if self._running and self._running.job is job:
            return self._ranks.append(rank)
        slot: Hashable = rank, job.known.get("evaluation"), job.is_first
        if rank == "failure" or "key" in job.known:
            slot = rank, next(self._numbers) % _BACKLOG
        older = self._waiting.get(slot)
        self._waiting[slot] = job, rank  # in the older one's place, so every rank gets its turn
        if older:
            if all(each is not older[0] for each, _ in self._waiting.values()):
                older[0].release()
            self._count("replaced by a newer choice")
            settings.hint(
                "Episodes come faster than the spare CPU can render them, so newer ones replace "
                "those that wait. Raise record_every (in RLlib, every_n_iterations), call "
                "log_poses less often, or leave a core free."
            )

    def poll(self) -> None:
        self._collect()
        if self._waiting and not self._running:
            self._begin_next(lambda wanted: wanted[0].name in self._hung, idle=True)

    def finish(self, afterwards: Callable[[], None] = lambda: None) -> None:
        """Render what is left, then what `afterwards` adds, within `WAIT_SECONDS`."""
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            self._collect()
            if (left := self._left()) and not settings.current().quiet:
                guard.say(
                    f"Rendering {_episodes(left)}, for at most {WAIT_SECONDS:g} s. "
                    "Ctrl-C skips this."
                )
            if self._running and self._running.idle:  # a priority once lowered stays low
                self._put_back()
            self._drain(deadline)
            afterwards()
            self._drain(deadline)
        finally:
            self._abandon()

    def _drain(self, deadline: float) -> None:
        def urgency(wanted: _Wanted) -> tuple[bool, int]:
            role = (wanted[1] or "").rpartition("/")[2]
            return wanted[0].name in self._hung, _URGENCY.get(role, 1)

        while (self._running or self._waiting) and time.monotonic() < deadline:
            if not self._running:
                self._begin_next(urgency, idle=False)
            time.sleep(0.02)
            self._collect()

    def _abandon(self) -> None:
        self._put_back()
        if left := self._left():
            guard.warn(
                f"The run ended with {_episodes(left)} not yet rendered. To have videos made "
                "during training, lower record_every (in RLlib, every_n_iterations)."
            )
        while self._waiting:
            self._waiting.popitem()
            self._count("not rendered by the run's end")

    def _left(self) -> int:
        return len({job for job, _ in self._waiting.values()}) + bool(self._running)

    def _put_back(self) -> None:
        process, self._running = self._running, None
        if process:
            again: dict[Hashable, _Wanted] = {object(): (process.job, r) for r in self._ranks}
            self._waiting = {**again, **self._waiting}
            process.close()

    def _begin_next(self, order: Callable[[_Wanted], object], idle: bool) -> None:
        job, _ = min(self._waiting.values(), key=order)  # type: ignore[arg-type]
        slots = [slot for slot, wanted in self._waiting.items() if wanted[0] is job]
        with guard.guarded("start the process that renders", job.name) as attempt:
            self._running = RenderProcess(job, self._scratch(), idle)
        # Only now, so that it is counted if Ctrl-C came first.
        self._ranks = [self._waiting.pop(slot)[1] for slot in slots]
        if attempt.failed:
            self._settle(job)

    def _collect(self) -> None:
        if (process := self._running) is None:
            return
        job = process.job
        if process.is_over():
            result = process.result()
            if not process.idle:
                self._busy_share.spend(time.monotonic() - process.began)
        elif process.stalled_seconds() < (STARVED_SECONDS if process.idle else HUNG_SECONDS):
            return
        elif process.idle:
            if self._busy_share.is_due():
                self._put_back()
                self._begin_next(lambda wanted: wanted[0] is not job, idle=False)
            return
        else:
            self._hung.add(job.name)
            warning = (
                f"A video of {job.name} is lost, as it gave no frame for {HUNG_SECONDS:g} s. "
                "Check that its render() returns, and waits for no window or other process."
            )
            result = {"warning": warning, "topic": "hung"}
        with contextlib.closing(process):
            self._running = None
            if "warning" in result:
                guard.warn(result["warning"], topic=f"render {job.name} {result['topic']}")
            if "clip" in result:
                job.result, job.video = result, (process.folder / "video.mp4").read_bytes()
        self._settle(job)

    def _settle(self, job: RenderJob) -> None:
        job.release()
        for rank in self._ranks:
            self.add(job, rank)

    def _send(self, job: RenderJob, rank: str | None) -> None:
        known = {"global_step": job.global_step, "evaluation": False, **job.known}
        clip = Clip(**{**job.result["clip"], **known}, rank=rank, source="elsewhere")
        self._deliver(clip, job.video)


def _episodes(count: int) -> str:
    return f"{count} episode{'s' * (count != 1)}"
