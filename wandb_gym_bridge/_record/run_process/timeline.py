"""Chooses the videos of one env in one phase, whose episodes share a ranking."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path

from ..._core import phrases, settings
from ..._core.clip import Clip
from ..capture.frames import NOT_FILMED
from ..draw.request import RenderRequest
from ..episodes import labels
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

    def __init__(
        self, key_part: str, first: Episode, limit: int | None, folder: Path, render: Render
    ) -> None:
        self._key_part = key_part
        self._folder = folder
        self._render = render
        self._first = RenderRequest(first, folder)
        self._shown = [self._first]  # a few, spread over the run
        render(Wanted(self._first, self._clip(first, None, limit)))

    def show(self, window: Slice, limit: int | None) -> None:
        """The window's last, best and worst episode, or else the nearest that can be drawn."""
        rivals = labels.rivals(window.episodes, limit)
        if [each.id for each in rivals] != [self._first.episode.id]:  # which is shown already
            self.show_roles(window, limit, ROLES)

    def show_roles(self, window: Slice, limit: int | None, roles: Collection[str]) -> None:
        """Of those that `show` does, and even if the first episode is the only one."""
        rivals = labels.rivals(window.episodes, limit)
        pictured = [each for each in rivals if each.has_picture]
        requests = {each: self._request_for(each) for each in pictured}
        for role, winner in labels.winners_among(rivals).items():
            if role not in roles:
                continue
            episode = _nearest(pictured, role)
            is_missed = episode is None or episode.merit != winner.merit
            if role != "last" and is_missed and winner.no_picture == NOT_FILMED:
                settings.hint(
                    f"The best or the worst episode of {winner.name} has no video. {NOT_FILMED}",
                    topic="record_budget",
                )
            if episode is None or (role == "last" and episode.id == self._first.episode.id):
                continue
            request = requests[episode]
            if role == "last":
                clip = self._clip(episode, None, limit, _summary(window.tally(limit)))
                shown = [each for each in self._shown if not each.is_lost]
                self._shown = spread([*shown, request], _PROGRESS_KEPT)
            else:
                clip = self._clip(episode, role, limit, _missed(winner, episode, role))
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

    def _clip(self, episode: Episode, role: str | None, limit: int | None, note: str = "") -> Clip:
        clip = clip_of(episode, limit)
        note = phrases.joined([clip.note, note])
        return dataclasses.replace(clip, rank=self._rank(role), note=note)

    def _rank(self, role: str | None) -> str | None:
        return "/".join(filter(None, (self._key_part, role))) or None


def _nearest(rivals: list[Episode], role: str) -> Episode | None:
    """Where they all tie, the one that stands for the best stands for the worst too."""
    winners = labels.winners_among(rivals)
    return winners.get(role, winners.get("best"))


def _missed(winner: Episode, shown: Episode, role: str) -> str:
    if winner.merit == shown.merit:
        return ""
    outcome = f" ({winner.outcome})" if winner.outcome != shown.outcome else ""
    return f"the {role} had return {phrases.number(winner.score)}{outcome} and no picture"


def _summary(tally: Tally) -> str:
    """One episode is a noisy sample of these."""
    if tally.count < 2 or tally.mean_return is None:
        return ""
    text = f"one of {tally.count} with mean return {phrases.number(tally.mean_return, 4)}"
    if tally.success_rate is not None:
        text += f" and {tally.success_rate:.0%} success"
    return text
