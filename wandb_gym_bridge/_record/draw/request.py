"""What a render process is asked for, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..episodes.episode import Episode
from ..traces.trace import Piece


class Look(NamedTuple):
    """How to draw a trace."""

    cameras: str | None = None  # with commas between them
    max_height: int | None = None  # of the video
    height: int | None = None  # of the picture
    speed: float = 1.0
    has_strip: bool = True
    is_unhurried: bool = False  # no training waits: the whole episode, and with shadows
    every_step: bool = False  # one frame for each state and no strip, for the viewer's player
    has_player_video: bool = False  # beside it, from the same pictures
    stills: int = 0  # in place of a video, a PNG of this many frames side by side


PLAYER_SUFFIX = ".player.mp4"  # of the file that `has_player_video` asks for


class Rendered(NamedTuple):
    """What came of a request: a video, a warning, or both."""

    note: str = ""  # for the caption
    seconds: float = 0.0
    height: int = 0
    warning: str = ""
    topic: str = ""  # of the warning
    fps: float = 0.0
    frames: int = 0  # 0 if there is no video
    first_step: int = 0  # that the first frame shows
    steps: Sequence[int] = ()  # that each frame shows, where a player's video has only some
    # Under `has_player_video`.
    player_fps: float = 0.0
    player_steps: Sequence[int] = ()


@dataclass(eq=False)
class RenderRequest:
    episode: Episode
    pieces: Path | Mapping[str, bytes | Piece] = field(repr=False)  # or the folder that has them
    look: Look | None = None  # None: by the settings
    parts: Sequence[tuple[bytes, Rendered]] = field(default=(), repr=False)  # to put side by side
    is_trusted: bool = False  # code that was kept with it may run
    # Once it is rendered, so that an episode which wins again is not rendered again.
    rendered: Rendered | None = None
    video: bytes = field(default=b"", repr=False)
    player_video: bytes = field(default=b"", repr=False)

    @classmethod
    def side_by_side(cls, requests: Sequence[RenderRequest]) -> RenderRequest:
        last = requests[-1].episode
        episode = Episode(last.name, episode_return=None, ending="whole")
        episode.global_step = last.global_step
        return cls(
            episode,
            {},
            parts=[(request.video, request.rendered or Rendered()) for request in requests],
        )

    @property
    def env(self) -> tuple[str, str]:
        """A process sets up OpenGL once. One that runs kept code runs only that project's."""
        return self.episode.name, repr(self.episode.kept_code)

    @property
    def is_lost(self) -> bool:
        return self.rendered is not None and not self.video
