"""The one way into a run, from any process.

Nothing here calls wandb or takes a lock, so a signal handler or the garbage collector may
interrupt it, or call it, anywhere.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .._core import process_state, settings
from .._core.clip import Clip, Origin, clock
from .._core.guard import guarded, warn
from .._core.training_step import Progress
from .._media import probe
from .outbox import Outbox

LOST = "lost"  # counted beside the reasons for skipping
_CURE = "Check that the disk has room; `wandb-gym-bridge upload` can send the file later."


class Fact(str, enum.Enum):
    """What explains a run with no videos."""

    RECORDER_MADE = "recorder made"
    CANNOT_RENDER = "cannot render"
    NO_IMAGE = "no image"
    UNSUPPORTED = "unsupported"
    RLLIB_CALLBACK = "RLlib callback"
    FOLDER_WATCHED = "folder watched"
    REPLAY = "replay"


@dataclasses.dataclass
class Target:
    """A live run, as sources see it."""

    outbox: Outbox
    origin: Origin
    monitored: bool = False
    predates_import: bool = False
    wake: Callable[[], None] = lambda: None


class PendingClip(NamedTuple):
    """Work that will give a clip, and that the run's end must finish."""

    path: str
    origin: Origin
    finish: Callable[[], None]
    last: bool = False  # it needs the other recordings, the workers' too, to be finished first


class Parent(Protocol):
    """The way from a process with no run to the one that has it."""

    worker: int | None
    rank: int | None

    def target(self) -> Target | None: ...
    def now(self) -> int: ...
    def report(self) -> None:
        """Tell the run's process what is on the desk."""


class SourceState:
    """What this process's sources share."""

    def __init__(self) -> None:
        self.targets: tuple[Target, ...] = ()  # replaced, never mutated: threads read it unlocked
        self.parent: Parent | None = None
        self.has_children = False
        self.last_run_ended = 0
        self.recordings: dict[str, PendingClip] = {}
        self.facts: dict[Fact, str] = {}
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by outbox


def sources() -> SourceState:
    return process_state.of(SourceState)


def parent() -> Parent | None:
    """A process with a run of its own keeps its clips."""
    return None if sources().targets or sources().last_run_ended else sources().parent


def live_targets() -> Sequence[Target]:
    return () if settings.current().disabled else sources().targets


def choose(targets: Sequence[Target], origin: Origin) -> Target | None:
    """The run that was newest at `origin`, else the next, preferring those of its thread."""
    candidates = [each for each in targets if each.origin.thread == origin.thread] or targets
    earlier = [each for each in candidates if each.origin.time < origin.time]
    return earlier[-1] if earlier else next(iter(candidates), None)


def target_for(origin: Origin | None = None, *, asked: bool = False) -> Target | None:
    """Where a clip would go. One that the script `asked` for needs no `monitor_gym`."""
    if way := parent():
        return way.target()
    targets = [each for each in live_targets() if each.monitored or asked]
    return choose(targets, origin or Origin.here())


def now() -> int:
    """The time to give as `Clip.began`. In a worker, this also refreshes the settings."""
    way = parent()
    return way.now() if way else clock()


def publish(
    clip: Clip, origin: Origin | None = None, *, file: str | None = None, asked: bool = False
) -> None:
    """Copy `file`, by default `clip.path`, to its run's outbox, or warn and count why not."""
    if staged := stage(clip, origin, file=file, asked=asked):
        staged.send()


def stage(
    clip: Clip, origin: Origin | None = None, *, file: str | None = None, asked: bool = False
) -> Staged | None:
    """The first half of `publish`, for a source that learns some facts after the file."""
    target = target_for(origin, asked=asked)
    if target is None:
        explain_no_run(clip, asked)
        return None
    with _losing(clip, target):
        try:
            frames = probe.probe(file or clip.path).frames
        except probe.Unfit as error:
            fate = "skipped" if error.reason else LOST
            # A user's own files are each named. A recorder would repeat its fault all week.
            topic = str(error) if clip.source == "recorder" else None
            warn(f"{clip.path} is {fate}: {error}. {error.cure}", topic=topic)
            count(target, error.reason or LOST)
            return None
        name = target.outbox.stage(file or clip.path)
        return Staged(target, name, _placed(dataclasses.replace(clip, frames=frames)))
    return None


@dataclasses.dataclass
class Staged:
    target: Target
    name: str
    clip: Clip

    def send(self, **learned: Any) -> None:
        with _losing(self.clip, self.target):
            clip = dataclasses.asdict(dataclasses.replace(self.clip, **learned))
            is_late = self.clip.source == "folder" or "global_step" in learned
            state = {} if is_late else {"ended": clock()}
            self.target.outbox.put({"file": self.name, "clip": clip, "state": state})
            self.target.wake()

    def cancel(self) -> None:
        Path(self.target.outbox.folder, self.name).unlink(missing_ok=True)


def count(target: Target | None, reason: str = LOST, number: int = 1) -> None:
    """Count clips that will not arrive: as lost, after a warning, or as skipped for `reason`."""
    if target and number:
        sources().counts[target.outbox.folder][reason] += number
        _report()


def note(fact: Fact, detail: str = "") -> None:
    if sources().facts.get(fact) != detail:
        sources().facts[fact] = detail
        _report()


def opened(clip_id: str, recording: PendingClip) -> None:
    sources().recordings[clip_id] = recording
    _report()


def closed(clip_id: str) -> None:
    if sources().recordings.pop(clip_id, None):
        _report()


def finish_recordings(due: Callable[[str, PendingClip], bool]) -> None:
    for clip_id, recording in sorted(sources().recordings.copy().items(), key=lambda p: p[1].last):
        if due(clip_id, recording):
            with guarded("finish", recording.path):
                recording.finish()


def _report() -> None:
    if way := parent():
        way.report()


@contextlib.contextmanager
def _losing(clip: Clip, target: Target) -> Iterator[None]:
    with guarded("deliver", clip.path, _CURE) as attempt:
        try:
            yield
        except FileNotFoundError:
            # Else a signal's handler has ended the run meanwhile, and removed its outbox.
            if parent() or target in sources().targets:
                raise
    if attempt.failed:
        count(target)


def _placed(clip: Clip) -> Clip:
    """With where and when in the training this process is."""
    known: dict[str, Any] = {}
    if clip.source != "folder":
        known["global_step"] = process_state.of(Progress).current()
    if way := sources().parent:
        known.update(process_rank=way.rank, worker=way.worker if parent() else None)
    missing = {name: value for name, value in known.items() if getattr(clip, name) is None}
    return dataclasses.replace(clip, **missing)


def explain_no_run(clip: Clip, asked: bool) -> None:
    if targets := sources().targets:
        explain_unmonitored(targets[-1])
    elif "RAY_RAYLET_PID" in os.environ and not (sources().last_run_ended or sources().parent):
        settings.hint(
            f"{clip.path} was recorded in a Ray worker, which has no run to send it to. "
            "In the driver, call wandb_gym_bridge.ray.init() in place of ray.init().",
            topic="no run",
        )
    elif asked:
        settings.hint(
            f"{clip.path} has no run to go to. Call wandb.init first, "
            "with monitor_gym=True if the video comes from another process.",
            topic="no run",
        )


def explain_unmonitored(target: Target) -> None:
    if target.predates_import:
        settings.hint(
            "This run's videos are not uploaded, because the bridge was imported after "
            "wandb.init. Import it first, or call wandb_gym_bridge.monitor()."
        )
    else:
        settings.hint(
            "Videos were recorded during this run but not uploaded. To upload them, "
            "pass monitor_gym=True to wandb.init."
        )
