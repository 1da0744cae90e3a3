"""Merges the slices of every process into windows, and has each window's videos made."""

import dataclasses
import time
from collections.abc import Callable

from ..._core import settings, training_step
from ..._transport.routing import Target
from ..draw.request import RenderRequest
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice
from ..follow import slicing
from ..relay import receiving
from .curves import Curves
from .env_keys import EnvKeys
from .kept import KeptEpisodes
from .render_queue import Wanted, clip_of
from .timeline import ROLES, Render, Timeline

MAX_ENVS = 4
MAX_FAILURES = 3  # in a window
TIDY_SECONDS = 5.0
FIRST_WINDOW_SECONDS = 30.0
# A default window lasts a share of the job's age, so that a week gives under 1,000 files.
_AGE_SHARE = 1 / 24  # for each timeline


def default_window(age: float, timelines: int) -> float:
    """The first ones double, so that a short job which is killed has shown something."""
    usual = max(settings.Settings().record_every, age * timelines * _AGE_SHARE)
    return min(age + FIRST_WINDOW_SECONDS, usual)


class EpisodeSelector:
    def __init__(self, target: Target, render: Render) -> None:
        self.kept = KeptEpisodes(target)
        self.curves = Curves()
        self._target = target
        self._render = render
        self._env_keys = EnvKeys(MAX_ENVS)
        self._timelines: dict[Series, Timeline] = {}
        self._begun: set[tuple[Series, bool]] = set()  # without a picture, and with one
        self._windows: dict[Series, Slice] = {}
        # Under `record_every_steps`, each open window's number, and the slices that have none yet.
        self._numbers: dict[Series, int] = {}
        self._unplaced: list[Slice] = []
        self._under_way: dict[Series, Slice] = {}
        self._env_steps: dict[str, int] = {}  # by process
        self._failures: set[tuple[str, str]] = set()  # the env and cause of each in this window
        self._began = time.monotonic()
        self._window_began = self._began
        self._tidied = self._began
        self._fetched = self._began
        # By phase, where a trainer ends the windows: whether the open one is to be shown.
        self._paced: dict[bool, bool] = {}
        self._due_for_last: set[Series] = set()

    def poll(self, pieces_in_use: Callable[[], set[str]]) -> None:
        now = time.monotonic()
        seconds = settings.chosen().get("record_every")
        if seconds is None:
            seconds = default_window(self._window_began - self._began, len(self._timelines))
        is_over = now - self._window_began >= seconds
        if is_over:
            slicing.flush(self._target)
        if is_over or now - self._fetched >= slicing.SLICE_SECONDS:
            self._fetch()
        self._read()
        if is_over:
            self._window_began = now
            self._failures.clear()
            self._close_windows(by_clock=not settings.current().record_every_steps)
        elif now - self._tidied < TIDY_SECONDS:
            return
        self._tidied = now
        self.kept.tidy(pieces_in_use().union(*(each.piece_names for each in self._held())))

    def finish(self, crash: str = "") -> None:
        """`crash` is the name of the error that the script is dying of."""
        slicing.flush(self._target)
        self._fetch()
        self._read(is_last=True)
        if crash:
            self._show_crash(crash)
        self._close_windows(by_clock=True)
        for window in list(self._windows.values()):  # those that a trainer would have ended
            show = self._paced[window.is_evaluation] and window.whole.count > 0
            self._close_paced_window(window, show)

    def end_window(self, is_evaluation: bool, *, show: bool, show_next: bool) -> bool:
        """From now on, only this call ends the windows of that phase.

        Returns whether an episode had come to its end. If none had, one to be shown stays open.
        """
        self._paced[is_evaluation] = show_next
        slicing.flush(self._target)
        self._fetch()
        self._read()
        windows = [each for each in self._windows.values() if each.is_evaluation == is_evaluation]
        has_ended = any(each.whole.count for each in windows)
        if has_ended or not show:
            for window in windows:
                self._close_paced_window(window, show)
        return has_ended

    def show_progress(self) -> None:
        for timeline in self._timelines.values():
            timeline.show_progress()

    def _held(self) -> list[Episode]:
        slices = [*self._windows.values(), *self._under_way.values(), *self._unplaced]
        return [episode for each in slices for episode in each.episodes]

    def _fetch(self) -> None:
        self._fetched = time.monotonic()
        self._env_steps.update(receiving.fetch(self._target))

    def _read(self, is_last: bool = False) -> None:
        for path, slice_ in self.kept.arrivals():
            if not slice_.is_in_curves:
                self.curves.add(slice_)
            for episode in slice_.episodes:
                self._receive(episode)
            self.kept.add(path, slice_)
            if slice_.under_way():
                _merge_into(self._under_way, slice_)
            self._unplaced.append(slice_)
        for episode in self._held():
            episode.find_step()
        for timeline in self._timelines.values():
            timeline.find_steps()
        self._place(is_last)

    def _receive(self, episode: Episode) -> None:
        episode.find_step()
        episode.env_step = self._env_step(episode)
        kind = episode.series, episode.has_picture
        episode.is_first = episode.is_first and kind not in self._begun  # each process has one
        if episode.is_first:
            self._begun.add(kind)
            self._begin_timeline(episode)
        if episode.ending == "failure":
            self._show_failure(episode)

    def _env_step(self, episode: Episode) -> int:
        if episode.process != slicing.process_id():
            counted = training_step.progress().env_steps_at(episode.clock)
            if counted is not None:  # it is a worker of a vector env that this process steps
                return counted
        # Another process's steps are known only up to the last episode that it handed over.
        known = self._env_steps.pop(episode.process, 0)
        others = sum(self._env_steps.values())
        self._env_steps[episode.process] = max(known, episode.steps_in_process)
        return others + episode.steps_in_process

    def _place(self, is_last: bool) -> None:
        """Move each new slice into its window, once that is known."""
        every = settings.current().record_every_steps
        waiting: dict[Series, Slice] = {}  # these will all have the step of the next row
        for slice_ in self._unplaced:
            is_waiting = any(e.awaits_step and e.after_step is not None for e in slice_.episodes)
            if every and is_waiting and not is_last:
                _merge_into(waiting, slice_)
                continue
            if every and slice_.episodes:
                steps = [each.step for each in slice_.episodes]
                number = (sum(steps) // len(steps) - 1) // every
                if number > self._numbers.get(slice_.series, 0):
                    self._close_window(slice_.series)
                    self._numbers[slice_.series] = number
            _merge_into(self._windows, slice_)
        self._unplaced = list(waiting.values())

    def _begin_timeline(self, episode: Episode) -> None:
        if episode.series in self._timelines or not episode.has_picture:
            return
        if not self._env_keys.admit(episode.name):
            settings.hint(
                f"record shows the first {MAX_ENVS} envs of a run, so {episode.name} and any "
                "later ones get only failure videos. `wandb-gym-bridge render --env` shows them.",
                topic="too many envs",
            )
            return
        self._timelines[episode.series] = Timeline(
            key_part=self._env_keys.part(episode.name),
            first=episode,
            limit=self.curves.limit(episode.series),
            folder=self.kept.folder,
            render=self._render,
        )

    def _show_failure(self, episode: Episode) -> None:
        failure = episode.name, episode.cause
        has_room = len(self._failures) < MAX_FAILURES
        if episode.has_picture and has_room and failure not in self._failures:
            self._failures.add(failure)
            clip = dataclasses.replace(clip_of(episode, None), evaluation=False, rank="failure")
            self._render(Wanted(RenderRequest(episode, self.kept.folder), clip))

    def _show_crash(self, crash: str) -> None:
        if any(cause in (crash, f"{crash} in step") for _, cause in self._failures):
            return
        episodes = [each for slice_ in self._under_way.values() for each in slice_.episodes]
        last = Slice("", False, 0, 0, episodes=episodes).under_way()
        if last and last.cause != "closed":
            last.ending = "failure"
            last.cause = crash
            self.kept.mark_failed(last)
            self._show_failure(last)

    def _close_windows(self, by_clock: bool) -> None:
        while self._under_way:  # such an episode counts only for an env that has had no other
            _, slice_ = self._under_way.popitem()
            episode = slice_.under_way()
            if episode:
                self._begin_timeline(episode)
        if by_clock:
            for series in dict.fromkeys([*self._windows, *self._timelines]):
                self._close_window(series)

    def _close_window(self, series: Series) -> None:
        _, is_evaluation = series
        if is_evaluation in self._paced:
            self._due_for_last.add(series)
            return
        window = self._windows.pop(series, None)
        if window and series in self._timelines:
            self._timelines[series].show(window, self.curves.limit(series))

    def _close_paced_window(self, window: Slice, show: bool) -> None:
        series = window.series
        del self._windows[series]
        if show and series in self._timelines:
            # An iteration may take a second, so the timeline itself still goes by the clock.
            roles = ROLES if series in self._due_for_last else ("best", "worst")
            self._due_for_last.discard(series)
            self._timelines[series].show_roles(window, self.curves.limit(series), roles)


def _merge_into(slices: dict[Series, Slice], slice_: Slice) -> None:
    earlier = slices.get(slice_.series)
    slices[slice_.series] = earlier.merged(slice_) if earlier else slice_
