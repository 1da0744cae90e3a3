"""Chooses the episodes to render, from the candidates of every process."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable

from ..._core import process_state, settings
from ..._core.guard import guarded
from ..._core.training_step import Progress
from ..._transport.outbox import Outbox
from ..follow import candidates
from ..follow.candidates import SETUP_SUFFIX, SUFFIX, Entry, number_for
from .render_process import RenderJob
from .timeline import Timeline

MAX_ENVS = 4
MAX_FAILURES = 3  # in a window
# A default window lasts a share of the job's age, so that a week gives under 1,000 files.
_AGE_SHARE = 1 / 24  # for each env
_SETUP_SECONDS = 60.0  # for which a setup outlives its last trace


def default_window(age: float, envs: int) -> float:
    return max(settings.Settings().record_every, age * envs * _AGE_SHARE)


class _Env:
    """All the envs of one id, which share a ranking."""

    def __init__(self, name: str, is_first: bool, first: Entry, job: RenderJob) -> None:
        self._label = None if is_first else re.sub(r"\W+", "_", name)
        self.first, self.first_job = first, job
        self.timeline = Timeline()

    def rank(self, role: str | None) -> str | None:
        """What follows `videos/` in the key."""
        return "/".join(filter(None, (self._label, role))) or None


class EpisodeSelector:
    def __init__(self, outbox: Outbox, render: Callable[[RenderJob, str | None], None]) -> None:
        self._outbox, self._render = outbox, render
        self._envs: dict[str, _Env] = {}
        # Each entry's training step and env step, noted at once, as `Progress` forgets.
        self._steps: dict[Entry, tuple[int | None, int]] = {}
        self._env_steps: dict[int, int] = {}  # by process
        self._failures: set[tuple[str, int]] = set()  # of this window
        self._began = self._window_began = time.monotonic()

    def poll(self, window_seconds: float | None = None) -> None:
        self._read()
        if window_seconds is None:
            window_seconds = default_window(self._window_began - self._began, len(self._envs))
        if time.monotonic() - self._window_began >= window_seconds:
            self._close_window()

    def finish(self, crash: str = "") -> None:
        """`crash` is the name of the exception that the script is dying of."""
        self._read()
        is_shown = any(cause == number_for(f"{crash} in step") for _, cause in self._failures)
        if crash and self._steps and not is_shown:
            entry = max(self._steps, key=lambda each: each.env_steps)
            if job := self._job(entry):
                job.crash = crash
                self._render(job, "failure")
            if entry.kind == "unfinished":
                self._remove(entry)
        self._close_window()

    def show_progress(self) -> None:
        """Once the timeline's videos are rendered."""
        for name, env in self._envs.items():
            if job := env.timeline.side_by_side(name):
                self._render(job, env.rank("progress"))

    def _read(self) -> None:
        files = candidates.files_in(self._outbox)
        entries = sorted(Entry.parse(file) for file in files if file.endswith(SUFFIX))
        self._steps = {entry: self._steps.get(entry) or self._place(entry) for entry in entries}
        for entry in entries:
            if entry.kind == "first":
                self._begin_timeline(entry)
                self._remove(entry)
            elif entry.kind == "failure":
                is_new = (entry.name, entry.cause) not in self._failures
                if is_new and len(self._failures) < MAX_FAILURES and (job := self._job(entry)):
                    self._failures.add((entry.name, entry.cause))
                    self._render(job, "failure")
                self._remove(entry)
        used = {entry.setup + SETUP_SUFFIX for entry in entries}
        for file in {file for file in files if file.endswith(SETUP_SUFFIX)} - used:
            path = candidates.folder_in(self._outbox) / file
            if time.time() - path.stat().st_mtime > _SETUP_SECONDS:
                path.unlink()

    def _place(self, entry: Entry) -> tuple[int | None, int]:
        """Another process's steps are known only up to the last episode that it filed."""
        others = sum(steps for pid, steps in self._env_steps.items() if pid != entry.pid)
        self._env_steps[entry.pid] = max(entry.env_steps, self._env_steps.get(entry.pid, 0))
        env_step = others + entry.env_steps
        return process_state.of(Progress).at(entry.time, env_step), env_step

    def _begin_timeline(self, entry: Entry) -> None:
        if entry.name in self._envs:
            return
        if len(self._envs) >= MAX_ENVS:
            return settings.hint(
                f"record shows the first {MAX_ENVS} env ids of a run, so {entry.name} and any "
                "later ones get only failure videos. To see one, wrap it in RecordVideo.",
                topic="too many envs",
            )
        if job := self._job(entry):
            job.is_first = True
            env = self._envs[entry.name] = _Env(entry.name, not self._envs, entry, job)
            env.timeline.add(job)
            self._render(job, env.rank(None))

    def _close_window(self) -> None:
        self._window_began = time.monotonic()
        self._failures.clear()
        for entry in reversed(self._steps):
            if entry.kind == "unfinished":  # it counts only for an env that has had no other
                self._begin_timeline(entry)
        for name, env in self._envs.items():
            own = [entry for entry in self._steps if entry.name == name]
            # A part of an episode proves little, so it competes only if there is no whole one.
            rivals = [e for e in own if e.kind == "whole"] or [e for e in own if e.kind == "cut"]
            if rivals:
                self._show(env, candidates.winners(rivals))
        for entry in list(self._steps):
            self._remove(entry)

    def _show(self, env: _Env, winners: dict[str, Entry]) -> None:
        jobs = {
            entry: env.first_job if entry[:2] == env.first[:2] else self._job(entry)
            for entry in set(winners.values())
        }
        if list(jobs.values()) == [env.first_job]:
            return  # the only episode, and shown already
        for role, entry in winners.items():
            job = jobs[entry]
            if job and role != "latest":
                self._render(job, env.rank(role))
            elif job and job is not env.first_job:
                env.timeline.add(job)
                self._render(job, env.rank(None))

    def _job(self, entry: Entry) -> RenderJob | None:
        """None if its process has just replaced it. Its successor is in the next window."""
        cure = "Point WANDB_DIR at a folder that only you can write to."
        with (
            guarded("read an episode of", entry.name, cure),
            contextlib.suppress(FileNotFoundError),
        ):
            trace = candidates.read(self._outbox, entry.file)
            setup = candidates.read(self._outbox, entry.setup + SETUP_SUFFIX)
            return RenderJob(entry.name, trace, setup, *self._steps[entry])
        return None

    def _remove(self, entry: Entry) -> None:
        (candidates.folder_in(self._outbox) / entry.file).unlink(missing_ok=True)
        del self._steps[entry]
