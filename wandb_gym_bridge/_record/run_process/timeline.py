"""Chooses the videos of one env in one phase, whose episodes share a ranking."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path

from ..._core import phrases, settings
from ..._core.clip import Clip
from ..capture.frames import NOT_FILMED
from ..draw.request import RenderRequest
from ..episodes.episode import Episode
from ..episodes.slice import Slice
from ..episodes.tally import Tally
from .render_queue import Wanted, clip_of, spread

ROLES = ("last", "best", "worst")
_PROGRESS_LEAST = 3
_PROGRESS_MOST = 4
_PROGRESS_KEPT = 12

Render = Callable[[Wanted], None]


class Timeline:
    """It begins with the video of `first`. `key_part` stands for the env in its keys."""

    def __init__(self, key_part: str, first: Episode, folder: Path, render: Render) -> None:
        self._key_part = key_part
        self._folder = folder
        self._render = render
        self._first = RenderRequest(first, folder)
        self._shown = [self._first]  # a few, spread over the run
        render(Wanted(self._first, self._clip(first, None)))

    def show(self, window: Slice, is_complete: bool) -> None:
        """The last, best and worst of a judged window, or else the nearest that can be drawn."""
        if window.rivals().table.id.tolist() != [self._first.episode.id]:  # which is shown already
            self.show_roles(window, is_complete, ROLES)

    def show_roles(self, window: Slice, is_complete: bool, roles: Collection[str]) -> None:
        """Of those that `show` does, and even if the first episode is the only one."""
        rivals = window.rivals()
        pictured = rivals.pictured().winners()
        whole = rivals.pictured_whole()
        if whole:
            pictured["last"] = whole.episode_at(len(whole) - 1)
        requests = {each.id: self._request_for(each) for each in pictured.values()}
        for role, winner in rivals.winners().items():
            if role not in roles:
                continue
            # Where they all tie, the one that stands for the best stands for the worst too.
            episode = pictured.get(role, pictured.get("best"))
            is_missed = episode is None or episode.merit != winner.merit
            if role != "last" and is_missed and winner.no_picture == NOT_FILMED:
                settings.hint(
                    f"The best or the worst episode of {winner.name} has no video. {NOT_FILMED}",
                    topic="record_budget",
                )
            if episode is None or (role == "last" and episode.id == self._first.episode.id):
                continue
            request = requests[episode.id]
            if role == "last":
                summary = _summary(Tally.of(window.table)) if is_complete else ""
                clip = self._clip(episode, None, summary)
                shown = [each for each in self._shown if not each.is_lost]
                self._shown = spread([*shown, request], _PROGRESS_KEPT)
            else:
                clip = self._clip(episode, role, _missed(winner, episode, role))
            self._render(Wanted(request, clip))

    def show_progress(self) -> None:
        """Once its videos are rendered, a few of them side by side."""
        requests = spread([request for request in self._shown if request.video], _PROGRESS_MOST)
        if len(requests) < _PROGRESS_LEAST:
            return
        episodes = [request.episode for request in requests]
        parts = [f"{each.step_label} (return {phrases.number(each.score)})" for each in episodes]
        clip = Clip(
            episodes[-1].name,
            prefix=episodes[-1].name.rpartition("/")[2],
            global_step=episodes[-1].global_step,
            evaluation=episodes[-1].is_evaluation,
            rank=self._rank("progress"),
            note=f"side by side: {phrases.joined(parts)}",
            source="elsewhere",
            ended=None,
        )
        self._render(Wanted(RenderRequest.side_by_side(requests), clip))

    def find_steps(self) -> None:
        for request in self._shown:
            request.episode.find_step()

    def _request_for(self, episode: Episode) -> RenderRequest:
        is_first = episode.id == self._first.episode.id
        return self._first if is_first else RenderRequest(episode, self._folder)

    def _clip(self, episode: Episode, role: str | None, note: str = "") -> Clip:
        clip = clip_of(episode)
        note = phrases.joined([clip.note, note])
        return dataclasses.replace(clip, rank=self._rank(role), note=note)

    def _rank(self, role: str | None) -> str | None:
        return "/".join(filter(None, (self._key_part, role))) or None


def _missed(winner: Episode, shown: Episode, role: str) -> str:
    if winner.merit == shown.merit:
        return ""
    outcome = f" ({winner.outcome})" if winner.outcome != shown.outcome else ""
    return f"the {role} had return {phrases.number(winner.score)}{outcome} and no picture"


def _summary(tally: Tally) -> str:
    """One episode is a noisy sample of these."""
    mean_return, success_rate = tally.mean("return"), tally.mean("success")
    if tally.count < 2 or mean_return is None:
        return ""
    text = f"one of {tally.count} with mean return {phrases.number(mean_return, 4)}"
    return text if success_rate is None else f"{text} and {success_rate:.0%} success"
