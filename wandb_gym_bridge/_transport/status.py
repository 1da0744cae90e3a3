"""What this process's sources have under way, have missed, and know to be wrong."""

import enum
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypedDict

from .._core import process_state
from .._core.clip import Origin
from .._core.guard import guarded
from .routing import Target, parent

LOST = "lost"  # counted beside the reasons for skipping


class Fact(str, enum.Enum):
    """What the last line may need, above all to explain a run with no videos."""

    RECORDER_MADE = "recorder made"
    CANNOT_RENDER = "cannot render"
    NO_IMAGE = "no image"
    UNSUPPORTED = "unsupported"
    RLLIB_CALLBACK = "RLlib callback"
    FOLDER_WATCHED = "folder watched"
    SCRIPT_LOGS_VIDEOS = "script logs videos"
    REPLAY = "replay"
    KEPT = "kept"  # a sentence about the episodes on disk, which ends the line in any case
    MODEL_LEFT_OUT = "model left out"  # of the episodes that were uploaded


class PendingClip(NamedTuple):
    """Work that will give a clip, and that the run's end must finish."""

    path: str
    origin: Origin
    finish: Callable[[], None]
    last: bool = False  # it needs the other recordings, the workers' too, to be finished first


class WorkerReport(TypedDict):
    """A worker's status, as it sends it to the run's process."""

    sender: str
    number: int  # a later report has a higher one
    pid: int
    remote: bool
    recordings: dict[str, str]  # the path of each that is open, by its clip's id
    finishing: list[str]  # the ids of those that it has begun to finish
    counts: dict[str, int]
    facts: dict[str, str]
    warnings: dict[str, str]  # by topic
    risk: str  # how it may end with no error and no notice, and the cure. Empty for most


pending = process_state.part(dict[str, PendingClip])  # by the clip's id
counts = process_state.part(lambda: defaultdict[str, Counter[str]](Counter))  # by outbox
lasting_facts = process_state.part(dict[Fact, str])  # true of every run in this process
facts = process_state.part(lambda: lasting_facts().copy(), per_run=True)


def count(target: Target | None, reason: str = LOST, number: int = 1) -> None:
    """Count clips that will not arrive: as lost, after a warning, or as skipped for `reason`."""
    if target and number:
        counts()[target.outbox.folder][reason] += number
        _report()


def note(fact: Fact, detail: str = "") -> None:
    if facts().get(fact) != detail:
        way = parent()
        if way:
            way.target()  # so that, if the run is a new one, the last one's facts go first
        facts()[fact] = detail
        _report()


def opened(clip_id: str, recording: PendingClip) -> None:
    pending()[clip_id] = recording
    _report()


def closed(clip_id: str) -> None:
    if pending().pop(clip_id, None):
        _report()


def finish_pending(due: Callable[[str, PendingClip], bool]) -> None:
    recordings = pending().copy()
    for clip_id in sorted(recordings, key=lambda clip_id: recordings[clip_id].last):
        recording = recordings[clip_id]
        if due(clip_id, recording):
            with guarded("finish", recording.path):
                recording.finish()


def _report() -> None:
    way = parent()
    if way:
        way.report()
