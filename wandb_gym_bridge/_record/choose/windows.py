"""Merges the slices of every process into windows, and chooses what each window shows."""

import os
import re
import time
from collections.abc import Callable
from weakref import WeakSet

from ..._core import settings, training_step
from ..._core.clip import Clip
from ..._core.training_step import Progress
from ..._transport.routing import Target
from ..episode import Episode
from ..follow import slicing
from ..job import RenderJob
from ..slice import Series, Slice
from .kept import KeptEpisodes
from .render_queue import spread

MAX_ENVS = 4
MAX_FAILURES = 3  # in a window
TIDY_SECONDS = 5.0
# A default window lasts a share of the job's age, so that a week gives under 1,000 files.
_AGE_SHARE = 1 / 24  # for each timeline
_PROGRESS_LEAST, _PROGRESS_MOST, _PROGRESS_KEPT = 3, 4, 12


def default_window(age: float, timelines: int) -> float:
    return max(settings.Settings().record_every, age * timelines * _AGE_SHARE)


class _Timeline:
    """All the envs of one name in one phase, which share a ranking."""

    def __init__(self, label: str | None, first: RenderJob) -> None:
        self.label, self.first = label, first
        self.jobs = [first]  # a few, spread over the run
        self.window: Slice | None = None
        self.number = 0  # of the window, under `record_every_steps`

    def clip(self, role: str | None, note: str = "") -> Clip:
        episode = self.first.episode
        rank = "/".join(filter(None, (self.label, role))) or None
        return Clip(episode.name, evaluation=episode.is_evaluation, rank=rank, note=note)


class EpisodeSelector:
    def __init__(self, target: Target, render: Callable[[RenderJob, Clip], None]) -> None:
        self.kept = KeptEpisodes(target)
        self._target, self._render = target, render
        self._timelines: dict[Series, _Timeline] = {}
        self._under_way: dict[Series, Slice] = {}
        self._env_steps: dict[int, int] = {}  # by process
        self._estimated: WeakSet[Episode] = WeakSet()  # they await a later logged step
        self._last_mark: object = None
        self._failures: set[tuple[str, str]] = set()  # of this window
        self._began = self._window_began = self._tidied = time.monotonic()

    def poll(self, pieces_in_use: Callable[[], set[str]]) -> None:
        now, seconds = time.monotonic(), settings.chosen().get("record_every")
        if seconds is None:
            seconds = default_window(self._window_began - self._began, len(self._timelines))
        is_over = now - self._window_began >= seconds
        if is_over:
            slicing.flush(self._target)
        self._read()
        if is_over:
            self._window_began = now
            self._failures.clear()
            self._close_windows(by_clock=not settings.current().record_every_steps)
        elif now - self._tidied < TIDY_SECONDS:
            return
        self._tidied = now
        windows = [each.window for each in self._timelines.values() if each.window]
        waiting = [e for each in (*windows, *self._under_way.values()) for e in each.episodes]
        self.kept.tidy(pieces_in_use().union(*(each.piece_names for each in waiting)))

    def finish(self, crash: str = "") -> None:
        """`crash` is the name of the error that the script is dying of."""
        slicing.flush(self._target)
        self._read()
        self.correct_steps()
        found = filter(None, (each.under_way() for each in self._under_way.values()))
        last = max(found, key=lambda e: (e.cause != "closed", e.env_step or 0), default=None)
        is_shown = any(cause in (crash, f"{crash} in step") for _, cause in self._failures)
        if crash and last and last.cause != "closed" and not is_shown:
            last.ending, last.cause = "failure", crash
            self.kept.update([last])
            self._show_failure(last)
        self._close_windows(by_clock=True)

    def show_progress(self) -> None:
        """Once the timelines' videos are rendered, a few of each side by side."""
        for timeline in self._timelines.values():
            shown = spread([job for job in timeline.jobs if job.video], _PROGRESS_MOST)
            if len(shown) >= _PROGRESS_LEAST:
                parts = [f"{j.episode.step_label} (return {j.episode.score:.6g})" for j in shown]
                clip = timeline.clip("progress", "side by side: " + ", ".join(parts))
                self._render(RenderJob.side_by_side(shown), clip)

    def correct_steps(self) -> None:
        """Once a later step is logged, an episode's own is no longer an estimate."""
        progress = training_step.progress()
        if not progress.marks or progress.marks[-1] is self._last_mark:
            return
        self._last_mark, changed = progress.marks[-1], []
        estimated, self._estimated = self._estimated, WeakSet()
        for episode in estimated:
            before = episode.global_step
            self._estimate(episode, progress)
            if episode.global_step != before:
                changed.append(episode)
        self.kept.update(changed)

    def _read(self) -> None:
        for path, slice_ in self.kept.arrivals():
            for episode in list(slice_.episodes):
                self._place(episode)
                episode.is_first = episode.is_first and self._begin_timeline(episode)
                if episode.ending == "failure" and not self._show_failure(episode):
                    slice_.episodes.remove(episode)
            for episode, copy in zip(slice_.episodes, self.kept.add(path, slice_), strict=True):
                if episode in self._estimated:
                    self._estimated.add(copy)
            self._add_to_window(slice_)

    def _place(self, episode: Episode) -> None:
        progress, is_local = training_step.progress(), episode.pid == os.getpid()
        counted = episode.env_steps if is_local else progress.env_steps_at(episode.clock)
        if not is_local:
            slicing.trained().add(episode.name)
        if not is_local and counted is not None:
            episode.env_steps, episode.envs = counted, 1
        if counted is None or is_local:
            # Another process's steps are known only up to the last episode that it handed over.
            others = sum(steps for pid, steps in self._env_steps.items() if pid != episode.pid)
            known = self._env_steps.get(episode.pid, 0)
            self._env_steps[episode.pid] = max(episode.env_steps, known)
            episode.env_step = others + episode.env_steps
        else:
            episode.env_step = counted
        if counted is not None and not progress.is_exact:
            self._estimate(episode, progress)
        elif not is_local:
            episode.global_step = progress.at(episode.clock, episode.env_step)
            slicing.count_last_step(episode, progress)

    def _estimate(self, episode: Episode, progress: Progress) -> None:
        episode.global_step = progress.on_curve(episode.env_steps, episode.envs)
        if len(progress.marks) < 2 or progress.marks[-1].env_steps < episode.env_steps:
            self._estimated.add(episode)

    def _begin_timeline(self, episode: Episode) -> bool:
        series = episode.name, episode.is_evaluation
        if series in self._timelines:
            return False
        names = list(dict.fromkeys(name for name, _ in [*self._timelines, series]))
        if len(names) > MAX_ENVS:
            settings.hint(
                f"record shows the first {MAX_ENVS} envs of a run, so {episode.name} and any "
                "later ones get only failure videos. `wandb-gym-bridge render --env` shows them.",
                topic="too many envs",
            )
            return True
        label = None if episode.name == names[0] else re.sub(r"\W+", "_", episode.name)
        timeline = self._timelines[series] = _Timeline(label, self._job(episode))
        self._render(timeline.first, timeline.clip(None))
        return True

    def _show_failure(self, episode: Episode) -> bool:
        is_new = (episode.name, episode.cause) not in self._failures
        if is_shown := is_new and len(self._failures) < MAX_FAILURES:
            self._failures.add((episode.name, episode.cause))
            self._render(self._job(episode), Clip(episode.name, evaluation=False, rank="failure"))
        return is_shown

    def _add_to_window(self, slice_: Slice) -> None:
        if slice_.under_way():
            earlier = self._under_way.get(slice_.series)
            self._under_way[slice_.series] = earlier.merged(slice_) if earlier else slice_
        if (timeline := self._timelines.get(slice_.series)) is None:
            return
        if (every := settings.current().record_every_steps) and slice_.episodes:
            steps = [each.step for each in slice_.episodes]
            if (number := (sum(steps) // len(steps) - 1) // every) > timeline.number:
                self._close_window(timeline)
                timeline.number = number
        timeline.window = timeline.window.merged(slice_) if timeline.window else slice_

    def _close_windows(self, by_clock: bool) -> None:
        while self._under_way:  # such an episode counts only for an env that has had no other
            if episode := self._under_way.popitem()[1].under_way():
                self._begin_timeline(episode)
        if by_clock:
            for timeline in self._timelines.values():
                self._close_window(timeline)

    def _close_window(self, timeline: _Timeline) -> None:
        window, timeline.window = timeline.window, None
        winners = window.winners() if window else {}
        first = timeline.first
        jobs = {e: first if e.id == first.episode.id else self._job(e) for e in winners.values()}
        if window is None or list(jobs.values()) == [first]:
            return  # the only episode, and shown already
        for role, episode in winners.items():
            if role != "last":
                self._render(jobs[episode], timeline.clip(role))
            elif jobs[episode] is not first:
                kept = [job for job in timeline.jobs if not job.is_lost]
                timeline.jobs = spread([*kept, jobs[episode]], _PROGRESS_KEPT)
                self._render(jobs[episode], timeline.clip(None, _describe(window)))

    def _job(self, episode: Episode) -> RenderJob:
        return RenderJob(episode, self.kept.folder)


def _describe(window: Slice) -> str:
    """One episode is a noisy sample of these."""
    if window.count < 2:
        return ""
    text = f"one of {window.count} with mean return {window.total_return / window.count:.4g}"
    if window.successes is not None:
        text += f" and {window.successes / window.count:.0%} success"
    return text
