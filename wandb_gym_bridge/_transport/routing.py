"""Which run a clip belongs to, in any process."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from .._core import process_state, settings
from .._core.clip import Clip, Origin, clock
from .link import Link
from .outbox import Outbox

T = TypeVar("T")


class Times(NamedTuple):
    """Of a machine's two clocks."""

    clock: int
    wall: float


class Point(NamedTuple):
    """Of the curves that `record` logs."""

    values: dict[str, float]  # by key
    step: int | None  # the training step, for a row of its own


class Curves(Protocol):
    def add(self, slice_: Any, /) -> None:
        """Count some episodes."""

    def is_due(self) -> bool:
        """Whether a point should join the next row. Safe on any thread."""

    def take(self, *, with_the_last: bool) -> Point:
        """Of the episodes since the last point, or to replace that one."""

    def take_each(self) -> list[Point]:
        """The same episodes, as the points that a script which logs often would have had."""


@dataclasses.dataclass
class Target:
    """A live run, as sources see it."""

    outbox: Outbox
    origin: Origin
    episodes: str  # the folder in which `record` keeps them
    monitored: bool = False
    predates_import: bool = False
    wake: Callable[[], None] = lambda: None
    name_and_config: Callable[[], tuple[str, Mapping[str, Any]]] = lambda: ("", {})
    send_file: Callable[[Path, str], None] | None = None  # moves it to that name among its files
    curves: Curves | None = None
    before_row: Callable[[], None] = lambda: None  # called as the script logs, on its thread

    @property
    def origin_inside(self) -> Origin:
        """One that belongs to this run, whichever others are live."""
        return self.origin._replace(time=self.origin.time + 1)


class Parent(Protocol):
    """The way from a worker, or a rank, to the process that has the run."""

    link: Link
    worker: int | None
    rank: int | None
    is_remote: bool  # it may share no disk with that process

    def target(self) -> Target | None:
        """The run that this process's clips go to now."""

    def evaluating(self) -> list[str]:
        """The workers that the run's process is using for an evaluation just now."""

    def current_call(self) -> str | None:
        """The name of the remote call that this thread is running, if any."""

    def report(self) -> None:
        """Send this process's status."""

    def expect_child(self) -> None:
        """This process is about to start one."""


class FarParent(Parent, Protocol):
    """One that is remote. `ray/child.py` describes these."""

    @property
    def is_in_trial(self) -> bool: ...

    def ask(self, function: Callable[..., T], *args: Any) -> T | None: ...

    def tell(self, function: Callable[..., object], *args: Any) -> None: ...

    def swap(self, key: str, value: object) -> Any: ...

    def clocks_ahead(self) -> Times: ...

    def send_on(self) -> None: ...


class Routes:
    """The runs that this process can send clips to."""

    def __init__(self) -> None:
        self.targets: tuple[Target, ...] = ()  # replaced, never mutated: threads read it unlocked
        self.parent: Parent | None = None
        self.has_children = False
        self.last_run_ended = 0


routes = process_state.part(Routes)


def parent() -> Parent | None:
    """A process with a run of its own keeps its clips."""
    if routes().targets or routes().last_run_ended:
        return None
    return routes().parent


def far_parent() -> FarParent | None:
    way = parent()
    return cast(FarParent, way) if way and way.is_remote else None


def own_link() -> Link | None:
    """What this process was given, whether or not it has a run of its own."""
    way = routes().parent
    return way.link if way else None


def live_targets() -> Sequence[Target]:
    return () if settings.current().disabled else routes().targets


def choose(targets: Sequence[Target], origin: Origin) -> Target | None:
    """The run that was newest at `origin`, else the next, preferring those of its thread."""
    candidates = [each for each in targets if each.origin.thread == origin.thread] or targets
    earlier = [each for each in candidates if each.origin.time < origin.time]
    return earlier[-1] if earlier else next(iter(candidates), None)


def target_for(origin: Origin | None = None, *, asked: bool = False) -> Target | None:
    """Where a clip would go. One that the script `asked` for needs no `monitor_gym`."""
    way = parent()
    if way:
        return way.target()
    targets = [each for each in live_targets() if each.monitored or asked]
    return choose(targets, origin or Origin.here())


def now() -> int:
    """The time to give as `Clip.began`. In a worker, this also refreshes the settings."""
    way = parent()
    if way:
        way.target()
    return clock()


def explain_no_run(clip: Clip, asked: bool) -> None:
    if routes().targets and routes().targets[-1].predates_import:
        settings.hint(
            "This run's videos are not uploaded, because the bridge was imported after "
            "wandb.init. Import it first, or call wandb_gym_bridge.monitor()."
        )
    elif routes().targets:
        settings.hint(
            "Videos were recorded during this run but not uploaded. To upload them, "
            "pass monitor_gym=True to wandb.init."
        )
    elif "RAY_RAYLET_PID" in os.environ and not (routes().last_run_ended or routes().parent):
        settings.hint(
            f"{clip.path} was recorded in a Ray worker, which has no run to send it to. "
            "In the driver, call wandb_gym_bridge.ray.init() in place of ray.init().",
            topic="no run",
        )
    elif asked:
        settings.hint(
            f"{clip.path} has no run to go to. Call wandb.init first, in a mode other than "
            '"disabled". For a video from a worker process, also pass monitor_gym=True.',
            topic="no run",
        )
