"""The one way into a run, from any process.

Nothing here calls wandb or takes a lock, so a signal handler or the garbage collector may
interrupt it, or call it, anywhere.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._core import files, training_step
from .._core.clip import Clip, Origin
from .._core.guard import guarded, warn
from .._media import probe
from .routing import Target, explain_no_run, parent, routes, target_for
from .status import LOST, count


def publish(
    clip: Clip, origin: Origin | None = None, *, file: str | None = None, asked: bool = False
) -> None:
    """Copy `file`, by default `clip.path`, to its run's outbox, or warn and count why not."""
    staged = stage(clip, origin, file=file, asked=asked)
    if staged:
        staged.send()


def publish_bytes(target: Target, clip: Clip, video: bytes) -> None:
    file = files.draft_in(target.outbox.folder)
    with guarded("deliver a video of", clip.path) as attempt:
        file = files.draft_in(target.outbox.make())
        file.write_bytes(video)
        publish(clip, target.origin_inside, file=str(file), asked=True)
    count(target, number=attempt.failed)
    file.unlink(missing_ok=True)


def stage(
    clip: Clip,
    origin: Origin | None = None,
    *,
    file: str | None = None,
    substitute: str | None = None,
    asked: bool = False,
) -> Staged | None:
    """The first half of `publish`, for a source that learns some facts after the file.

    A `substitute` is uploaded in the file's place. The clip is still known by the file's digest.
    """
    target = target_for(origin, asked=asked)
    if target is None:
        explain_no_run(clip, asked)
        return None
    file = file or clip.path
    with _losing(clip, target):
        try:
            frames = probe.probe(file).frames
        except probe.Unfit as error:
            fate = "skipped" if error.reason else LOST
            # A user's own files are each named. A recorder would repeat its fault all week.
            topic = str(error) if clip.source == "recorder" else None
            warn(f"{clip.path} is {fate}: {error}. {error.cure}", topic=topic)
            count(target, error.reason or LOST)
            return None
        digest = files.sha256(file) if substitute else ""
        name = target.outbox.stage(substitute or file)
        return Staged(target, name, _placed(dataclasses.replace(clip, frames=frames)), digest)
    return None


@dataclasses.dataclass
class Staged:
    """A clip whose video is in the outbox, and whose entry is not yet."""

    target: Target
    name: str  # of the video's copy
    clip: Clip
    digest: str = ""  # if it is not that of the copy

    def send(self, **learned: Any) -> None:
        with _losing(self.clip, self.target):
            clip = dataclasses.asdict(dataclasses.replace(self.clip, **learned))
            state = {"digest": self.digest}
            self.target.outbox.put({"file": self.name, "clip": clip, "state": state})
            self.target.wake()

    def cancel(self) -> None:
        Path(self.target.outbox.folder, self.name).unlink(missing_ok=True)


@contextlib.contextmanager
def _losing(clip: Clip, target: Target) -> Iterator[None]:
    """A fault inside becomes a warning, and the clip counts as lost."""
    command = f"wandb-gym-bridge upload {shlex.quote(os.path.dirname(clip.path))}"
    cure = "" if clip.source == "elsewhere" else f"`{command}` sends that folder to a new run."
    with guarded("deliver", clip.path, cure) as attempt:
        try:
            yield
        except FileNotFoundError:
            # Else a signal's handler has ended the run meanwhile, and removed its outbox.
            if parent() or target in routes().targets:
                raise
    if attempt.failed:
        count(target)


def _placed(clip: Clip) -> Clip:
    """With where and when in the training this process is."""
    if clip.source == "folder":  # it is found long after it ended
        clip = dataclasses.replace(clip, ended=None)
    clip = training_step.with_step(clip)
    known: dict[str, Any] = {}
    way = routes().parent
    if way:
        known["process_rank"] = way.rank
        if parent():
            known["worker"] = way.worker
    missing = {name: value for name, value in known.items() if getattr(clip, name) is None}
    return dataclasses.replace(clip, **missing)
