"""The episode that a recorder's clip shows, counted from the steps that pass the recorder."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

from ..._core.ranking import success_of


@dataclass
class ClipEpisode:
    """The first episode of a clip."""

    seen_from_reset: bool = False
    steps: int = 0
    reward: float | None = 0.0
    ended: bool = False
    success: bool | None = None  # by its last step
    shows_more: bool = False  # the clip goes on into another episode
    monitors_rewards: Sized = ()  # the list that SB3's `Monitor` fills, if the clip saw it begin

    def add_step(self, reward: Any, done: Any, info: Any) -> None:
        if self.ended:
            return
        self.steps += 1
        self.ended = bool(done)
        self.success = success_of(info) if self.ended else None
        if self.reward is None:
            return
        try:
            self.reward += float(reward)
        except (TypeError, ValueError, RuntimeError):  # a vector of rewards has no one return
            self.reward = None

    def confirm(self, monitored: Mapping[str, Any] | None) -> None:
        """Go by the record of SB3's `Monitor` alone, if it is of the steps seen here."""
        lengths = (self.steps, len(self.monitors_rewards))  # it also counts frames that are skipped
        self.seen_from_reset = monitored is not None and monitored["l"] in lengths
        self.reward = float(monitored["r"]) if monitored else None

    def results(self) -> dict[str, Any]:
        """For its `Clip`. It goes by steps, as a recorder may capture more frames or fewer."""
        is_whole = self.seen_from_reset and self.ended and not self.shows_more
        if not is_whole:
            return {}
        return {"episode_return": self.reward, "success": self.success}
