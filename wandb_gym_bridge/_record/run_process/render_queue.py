"""Has episodes rendered by one process at a time, on the CPU that training leaves."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..._core import guard, job_end, phrases, settings
from ..._core.budgets import TimeShare
from ..._core.clip import Clip
from ..._transport import status
from ..._transport.status import LOST, Fact
from ..draw.request import Look, RenderRequest
from ..episodes import labels
from ..episodes.episode import Episode
from .render_process import RenderProcess, next_batch

# At the run's end. A scheduler kills a job 30 s after its signal, and wandb needs some of those.
WAIT_SECONDS = 60.0
SIGNAL_WAIT_SECONDS = 10.0
STARVED_SECONDS = 20.0  # without a frame, at the lowest priority
BACKLOG = 32  # of one timeline, of failures, or of rollouts under one key
_BUSY_SHARE = 0.02  # of the wall time, for rendering at normal priority when no core is spare
_BATCH = 8
_URGENCY = {"failure": 0, "best": 2, "worst": 3}  # and 1 for a timeline


class Wanted(NamedTuple):
    request: RenderRequest
    clip: Clip

    @property
    def urgency(self) -> int:
        return _URGENCY.get((self.clip.rank or "").rpartition("/")[2], 1)

    @property
    def slot(self) -> object:
        return self.clip.key, self.clip.rank, self.clip.evaluation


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
        self.rendered = 0  # episodes
        self._scratch = scratch
        self._deliver = deliver
        self._count = count
        self._wanted: list[Wanted] = []  # oldest first, with those that are being rendered
        self._running: RenderProcess | None = None
        self._busy_share = TimeShare(_BUSY_SHARE, 0)
        self._hung: set[str] = set()  # envs, whose requests now go last

    def add(self, new: Wanted) -> None:
        """A newer best or worst replaces the one that waits. A long backlog is thinned."""
        self._wanted.append(new)
        if new.request.rendered:
            self._settle(new.request)
            return
        begun = self._running.requests if self._running else ()
        rivals = [
            each for each in self._wanted if each.slot == new.slot and each.request not in begun
        ]
        requests = [each.request for each in rivals]
        staying = requests[-1:] if new.urgency > 1 else spread(requests, BACKLOG)
        for wanted in rivals:
            if wanted.request not in staying:
                self._wanted.remove(wanted)
                self._count("replaced by a newer choice")
                settings.hint(
                    "Episodes come faster than the spare CPU can render them, so newer ones "
                    f"replace those that wait. {_how_to_get_fewer(new.clip)}, or leave a core free."
                )

    def pieces_in_use(self) -> set[str]:
        return {name for each in self._wanted for name in each.request.episode.piece_names}

    def poll(self) -> None:
        self._collect()
        process = self._running
        is_starved = process and process.idle and process.stalled_seconds() >= STARVED_SECONDS
        if is_starved and self._busy_share.balance() >= 0:
            self._stop()
            self._begin(idle=False, most=1)
        elif self._wanted and not process:
            self._begin(idle=True)

    def finish(self, afterwards: Callable[[], None] = lambda: None) -> None:
        """Render what is left, then what `afterwards` adds, for a limited time."""
        seconds = SIGNAL_WAIT_SECONDS if job_end.is_by_signal() else WAIT_SECONDS
        deadline = time.monotonic() + seconds
        try:
            self._collect()
            if self._wanted and not settings.current().quiet:
                guard.say(
                    f"Rendering {self._left()}, for at most {seconds:g} s. Ctrl-C skips this."
                )
            if self._running and self._running.idle:  # a priority once lowered stays low
                self._stop()
            self._drain(deadline)
            afterwards()
            self._drain(deadline)
        except KeyboardInterrupt:
            pass  # as was offered, it ends only the wait
        finally:
            self._abandon()

    def _drain(self, deadline: float) -> None:
        while self._wanted and time.monotonic() < deadline:
            if not self._running:
                self._begin(idle=False)
            time.sleep(0.02)
            self._collect()

    def _abandon(self) -> None:
        self._stop()
        if self._wanted:
            guard.warn(
                f"The run ended with {self._left()} not yet rendered. To have videos made "
                "during training, leave a core free."
            )
        while self._wanted:
            self._wanted.pop()
            self._count("not rendered by the run's end")

    def _left(self) -> str:
        return phrases.count(len({each.request for each in self._wanted}), "episode")

    def _begin(self, idle: bool, most: int = _BATCH) -> None:
        def order(wanted: Wanted) -> tuple[bool, int]:
            return wanted.request.episode.name in self._hung, wanted.urgency

        waiting = dict.fromkeys(each.request for each in sorted(self._wanted, key=order))
        requests = next_batch(list(waiting), most)
        for request in requests:
            request.episode.find_step()  # for its strip
        name = requests[0].episode.name
        chosen = settings.current()
        look = Look(chosen.record_camera, chosen.max_height)
        with guard.guarded("start the process that renders", name) as attempt:
            self._running = RenderProcess(requests, look, self._scratch(), idle)
        if attempt.failed:
            for request in requests:
                self._settle(request)

    def _collect(self) -> None:
        process = self._running
        if process is None:
            return
        for request in process.collect():
            assert request.rendered
            name = request.episode.name
            topic = request.rendered.topic
            if topic == "hung":
                self._hung.add(name)
            self.rendered += bool(request.video and not request.parts)
            if request.rendered.warning and self._has_room():
                guard.warn(request.rendered.warning, topic=f"render {name} {topic}")
            self._settle(request)
        if process.is_over():
            self._stop()

    def _has_room(self) -> bool:
        """Else it warns of the disk, which is then the real cause of a render's failure."""
        with guard.guarded("write a video"), tempfile.TemporaryFile(dir=self._scratch()) as file:
            return bool(file.write(bytes(1 << 20)))
        return False

    def _stop(self) -> None:
        process = self._running
        self._running = None
        if process:
            process.close()
            if not process.idle:
                self._busy_share.spend(time.monotonic() - process.began)

    def _settle(self, request: RenderRequest) -> None:
        for wanted in [each for each in self._wanted if each.request is request]:
            self._wanted.remove(wanted)
            if request.video:
                notes = [wanted.clip.note, request.rendered.note if request.rendered else ""]
                self._deliver(replace(wanted.clip, note=phrases.joined(notes)), request.video)
            else:
                self._count(LOST)


def _how_to_get_fewer(clip: Clip) -> str:
    if not clip.is_chosen:
        return "Call log_poses less often"
    if Fact.RLLIB_CALLBACK in status.facts():
        return "Raise VideoCallback's every_n_iterations"
    if settings.current().record_every_steps:
        return "Raise record_every_steps"
    return "Raise record_every"


def spread(requests: list[RenderRequest], most: int) -> list[RenderRequest]:
    """The first, the last, and between them those that leave the most even gaps."""
    requests = requests.copy()
    while len(requests) > most:
        steps = [request.episode.env_step or 0 for request in requests]
        del requests[min(range(1, len(requests) - 1), key=lambda i: steps[i + 1] - steps[i - 1])]
    return requests


def clip_of(episode: Episode) -> Clip:
    """All of its video's caption that is known before it is rendered."""
    return Clip(
        episode.name,
        prefix=episode.name.rpartition("/")[2],
        episode=episode.episode,
        global_step=episode.global_step,
        after_step=episode.after_step,
        env_step=episode.env_step,
        episode_return=episode.episode_return,
        agent_return=episode.seen_return,
        evaluation=episode.is_evaluation,
        is_chosen=True,
        note=labels.describe(episode),
        process_rank=episode.process_rank,
        worker=episode.worker,
        env_index=episode.env_index,
        source="elsewhere",
        ended=episode.clock if episode.awaits_step else None,
    )
