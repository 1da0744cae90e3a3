"""Reads an env's `info` for its numbers, its success and the reasons for its ends."""

from typing import Any

from ..apis.generic import Api, Step
from .endings import End, FollowedTrace
from .infos import InfoReader
from .reasons import Reasons
from .state import UnderWay


class Outcomes:
    """For one env."""

    def __init__(self, api: Api, infos: InfoReader) -> None:
        self._api = api
        self._infos = infos
        self._wrapper_infos = InfoReader()  # whose numbers are not the env's
        self._reasons = Reasons()
        self._tells_success = False
        self._has_long_episodes = False  # of over one step

    def read(self, episode: UnderWay, trace: FollowedTrace, info: Any) -> None:
        before = episode.reading
        if before and before.marks and episode.is_ordinary:  # that step was not the last
            self._reasons.note_ordinary(before)
        episode.reading = self._infos.read(info)
        episode.is_ordinary = not self._api.has_ended_agent
        if trace.success_step is None and self.success_in(info):
            trace.success_step = trace.steps

    def note_wrappers_first(self, info: Any) -> None:
        """What a wrapper says at an episode's first step, it may say at any."""
        self._reasons.note_ordinary(self._wrapper_infos.read(info))

    def success_in(self, info: Any) -> bool | None:
        """Some envs mention success only when it is true."""
        success = self._api.success_in(info)
        if success is not None:
            self._tells_success = True
        return bool(success) if self._tells_success else None

    def note_end(self, episode: UnderWay, trace: FollowedTrace, step: Step, by_env: bool) -> None:
        """The env, or a wrapper of it, says that the episode is over."""
        _, _, terminated, truncated, info = step
        reason = episode.end.reason if episode.end else ""
        self._has_long_episodes = self._has_long_episodes or trace.steps > 1
        # A time limit may fall on any step, and where each step is the last, all of it is new.
        if terminated and info and self._has_long_episodes and not reason:
            reading = episode.reading if by_env else self._wrapper_infos.read(info)
            reason = self._reasons.reason_in(reading)
        episode.end = End(bool(terminated), bool(truncated), info, reason)
