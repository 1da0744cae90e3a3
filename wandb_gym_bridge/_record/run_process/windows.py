"""Joins the slices of every process into windows, and has each window's videos made."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np

from ..._core import phrases, settings
from ..._transport.routing import Target
from ..draw.request import RenderRequest
from ..episodes import counting
from ..episodes.contenders import Contenders, Firsts
from ..episodes.episode import Episode, Series
from ..episodes.slice import Slice, extended
from ..follow import slicing
from ..relay import receiving
from .curves import Curves
from .env_keys import EnvKeys
from .env_steps import EnvSteps
from .feed import Feed
from .kept import KeptEpisodes
from .render_queue import Wanted, clip_of
from .timeline import ROLES, Render, Timeline

MAX_ENVS = 4
MAX_FAILURES = 3  # in a window
MAX_ROWS = 2000  # of a window, past which they are merged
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
        self.feed = Feed(target, self.curves)
        self._target = target
        self._render = render
        self._env_keys = EnvKeys(MAX_ENVS)
        self._timelines: dict[Series, Timeline] = {}
        self._firsts = Firsts()
        self._windows: dict[Series, Slice] = {}
        # Under `record_every_steps`, each open window's number, and the slices that have none yet.
        self._numbers: dict[Series, int] = {}
        self._unplaced: dict[Series, Slice] = {}
        self._under_way: dict[Series, Episode] = {}
        self._env_steps = EnvSteps()
        self._is_complete = True  # else this process has episodes that it could not write
        self._failures: set[tuple[str, str]] = set()  # the env and cause of each in this window
        self._began = time.monotonic()
        self._window_began = self._began
        self._tidied = self._began
        self._fetched = self._began
        # By phase, where a trainer ends the windows: whether the open one is to be shown.
        self._paced: dict[bool, bool] = {}
        self._due_for_last: set[Series] = set()

    def poll(self, pieces_in_use: Callable[[], set[str]]) -> bool:
        """Returns whether it has tidied the kept episodes."""
        now = time.monotonic()
        seconds = settings.chosen().get("record_every")
        if seconds is None:
            seconds = default_window(self._window_began - self._began, len(self._timelines))
        is_over = now - self._window_began >= seconds
        if is_over:
            self._is_complete = slicing.flush(self._target)
        if is_over or now - self._fetched >= slicing.SLICE_SECONDS:
            self._fetch()
        self._read()
        if is_over:
            self._window_began = now
            self._failures.clear()
            self._close_windows(by_clock=not settings.current().record_every_steps)
        elif now - self._tidied < TIDY_SECONDS:
            return False
        self._tidied = now
        held: list[Slice | Episode] = [
            *self._windows.values(),
            *self._unplaced.values(),
            *self._under_way.values(),
        ]
        self.kept.tidy(pieces_in_use().union(*(each.piece_names for each in held)))
        return True

    def finish(self, crash: BaseException | None = None) -> None:
        """`crash` is the error that the script is dying of."""
        self._is_complete = slicing.flush(self._target)
        self._fetch()
        self.curves.waits_for_events = False
        self._read(is_last=True)
        if crash:
            self._show_crash(crash)
        self._close_windows(by_clock=True)
        for window in list(self._windows.values()):  # those that a trainer would have ended
            show = self._paced[window.is_evaluation] and _has_ended_episode(window)
            self._close_paced_window(window, show)

    def end_window(self, is_evaluation: bool, *, show: bool, show_next: bool) -> bool:
        """From now on, only this call ends the windows of that phase.

        Returns whether an episode had come to its end. If none had, one to be shown stays open.
        """
        self._paced[is_evaluation] = show_next
        self._is_complete = slicing.flush(self._target)
        self._fetch()
        self._read()
        windows = [each for each in self._windows.values() if each.is_evaluation == is_evaluation]
        has_ended = any(map(_has_ended_episode, windows))
        if has_ended or not show:
            for window in windows:
                self._close_paced_window(window, show)
        return has_ended

    def show_progress(self) -> None:
        for timeline in self._timelines.values():
            timeline.show_progress()

    def _fetch(self) -> None:
        self._fetched = time.monotonic()
        self.feed.take_evaluations()
        self._env_steps.by_process.update(receiving.fetch(self._target))

    def _read(self, is_last: bool = False) -> None:
        arrived = {series: [slice_] for series, slice_ in self._unplaced.items()}
        for path, slice_ in self.kept.arrivals():
            slice_.table = self._env_steps.added_to(slice_.table.with_steps())
            if not slice_.is_in_curves:
                self.curves.add(slice_)
            self._receive(slice_)
            self.kept.add(path, slice_)
            arrived.setdefault(slice_.series, []).append(slice_)
        self.curves.catch_up()
        self._windows = {series: each.with_steps() for series, each in self._windows.items()}
        for timeline in self._timelines.values():
            timeline.find_steps()
        self._unplaced = {}
        for slices in arrived.values():
            self._place(Slice.joined(slices).with_steps(), is_last)

    def _receive(self, slice_: Slice) -> None:
        """Begins a timeline, and shows a failure, with no wait for the window's end."""
        firsts = slice_.table.has_id_in(
            key for key, each in slice_.details.items() if each.is_first
        )
        if firsts.any():
            for episode in self.curves.judged(slice_).at(firsts).episodes():
                # Each process has its own.
                slice_.details[episode.id].is_first = self._firsts.admit(episode)
                self._begin_timeline(episode)
        is_odd = (slice_.table.ending == "failure") | (slice_.table.ending == "unfinished")
        for episode in slice_.at(is_odd).detailed().episodes() if is_odd.any() else ():
            if episode.ending == "failure":
                self._show_failure(episode)
            else:
                rivals = [self._under_way.get(slice_.series, episode), episode]
                self._under_way[slice_.series] = Contenders(rivals).under_way or episode

    def _place(self, slice_: Slice, is_last: bool) -> None:
        """Move each row into its window, once that is known."""
        every = settings.current().record_every_steps
        if not every:
            self._extend_window(slice_)
            return
        table = slice_.table
        # These will all have the step of the next row.
        waits = (table.awaits_step == 1) & ~np.isnan(table.after_step) & (not is_last)
        if waits.any():
            self._unplaced[slice_.series] = extended(None, slice_.at(waits), MAX_ROWS)
        numbers = (table.step - 1) // every
        for number in sorted(set(numbers[~waits].tolist())):
            if number > self._numbers.get(slice_.series, 0):
                self._close_window(slice_.series)
                self._numbers[slice_.series] = number
            self._extend_window(slice_.at((numbers == number) & ~waits))

    def _extend_window(self, slice_: Slice) -> None:
        self._windows[slice_.series] = extended(self._windows.get(slice_.series), slice_, MAX_ROWS)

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
            folder=self.kept.folder,
            render=self._render,
        )

    def _show_failure(self, episode: Episode) -> None:
        failure = episode.name, episode.cause
        has_room = len(self._failures) < MAX_FAILURES
        if episode.has_picture and has_room and failure not in self._failures:
            self._failures.add(failure)
            clip = dataclasses.replace(clip_of(episode), evaluation=False, rank="failure")
            self._render(Wanted(RenderRequest(episode, self.kept.folder), clip))

    def _show_crash(self, crash: BaseException) -> None:
        name = type(crash).__name__
        if any(cause in (name, f"{name} in step") for _, cause in self._failures):
            return
        last = Contenders(self._under_way.values()).under_way
        if last and last.cause != "closed":
            last.ending = "failure"
            last.cause = name
            last.error = phrases.message_of(crash)
            last.find_step()
            self.kept.mark_failed(last)
            self._show_failure(last)

    def _close_windows(self, by_clock: bool) -> None:
        while self._under_way:  # such an episode counts only for an env that has had no other
            _, episode = self._under_way.popitem()
            if episode.ending == "unfinished":
                episode.find_step()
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
            self._timelines[series].show(self.curves.judged(window), self._is_complete)

    def _close_paced_window(self, window: Slice, show: bool) -> None:
        series = window.series
        del self._windows[series]
        if show and series in self._timelines:
            # An iteration may take a second, so the timeline itself still goes by the clock.
            roles = ROLES if series in self._due_for_last else ("best", "worst")
            self._due_for_last.discard(series)
            self._timelines[series].show_roles(self.curves.judged(window), self._is_complete, roles)


def _has_ended_episode(window: Slice) -> bool:
    return bool(counting.is_ended(window.table).any())
