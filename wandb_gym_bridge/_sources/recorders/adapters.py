"""What each kind of recorder calls its methods and attributes.

The *wrapper* is what the script steps. The *writer* holds the frames and writes the file.
They are one object, except where the writer is a `VideoRecorder`.
"""

import inspect
import math
import os
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ..._core.ranking import OUTCOMES, success_of


@dataclass
class ClipEpisode:
    """The first episode of a clip."""

    seen_from_reset: bool = False
    steps: int = 0
    reward: float | None = 0.0
    ended: bool = False
    success: bool | None = None  # by its last step
    shows_more: bool = False  # the clip goes on into another episode

    def add_step(self, reward: Any, done: Any, info: Any) -> None:
        if self.ended:
            return
        self.steps += 1
        self.ended = bool(done)
        self.success = success_of(info) if self.ended else None
        try:
            self.reward = None if self.reward is None else self.reward + float(reward)
        except (TypeError, ValueError, RuntimeError):  # a vector of rewards has no one return
            self.reward = None

    def confirm(self, monitored: Mapping[str, Any] | None) -> None:
        """Go by the record of SB3's `Monitor` alone, if it is of the steps seen here."""
        self.seen_from_reset = monitored is not None and monitored["l"] == self.steps
        self.reward = float(monitored["r"]) if monitored else None

    def results(self) -> dict[str, Any]:
        """For its `Clip`. It goes by steps, as a recorder may capture more frames or fewer."""
        is_whole = self.seen_from_reset and self.ended and not self.shows_more
        return {"episode_return": self.reward, "note": OUTCOMES[self.success]} if is_whole else {}


class Adapter:
    """gymnasium 1.x's `RecordVideo`."""

    capture = "_capture_frame"
    stop = "stop_recording"
    step = "step"
    destination, suffix = "_video_name", ""  # the attribute that says where the stop writes
    attributes: ClassVar[set[str]] = {"recording", "recorded_frames", "video_folder", "_video_name"}

    def writer(self, wrapper: Any) -> Any:
        return wrapper

    def is_recording(self, writer: Any) -> bool:
        return bool(writer.recording)

    def has_frames(self, writer: Any) -> bool:
        return len(writer.recorded_frames) > 0

    def path(self, writer: Any) -> str:
        return os.path.join(writer.video_folder, f"{writer._video_name}.mp4")

    def finish(self, writer: Any, wrapper: Any) -> None:
        """End the clip now, in the recorder's own way, leaving the env open."""
        getattr(writer, self.stop)()

    def mark_stopped(self, writer: Any) -> None:
        """Leave the recorder as its own stop would, when the file was streamed."""
        writer.recorded_frames = []
        writer.recording = False
        writer._video_name = None

    def starts_at_reset(self, wrapper: Any) -> bool:
        """Whether a clip that just began did so at a reset which `reset` did not make."""
        return False

    def score(self, episode: ClipEpisode, result: Any) -> None:
        _, reward, terminated, truncated, info = result
        if any(math.prod(getattr(value, "shape", ())) != 1 for value in (terminated, truncated)):
            episode.reward = None  # many envs in one, as a GPU simulator has them
        else:
            episode.add_step(reward, terminated or truncated, info)

    def is_reset(self, *_args: Any, **_kwargs: Any) -> bool:
        """Whether a call of `reset` begins an episode of the env that the clip follows."""
        return True


class VectorAdapter(Adapter):
    """gymnasium's vector `RecordVideo`, whose episodes are those of env 0."""

    def starts_at_reset(self, wrapper: Any) -> bool:
        return bool(wrapper._video_name == f"{wrapper.name_prefix}-episode-{wrapper.episode_id}")

    def score(self, episode: ClipEpisode, result: Any) -> None:
        _, rewards, terminated, truncated, infos = result
        episode.add_step(rewards[0], terminated[0] or truncated[0], _first_info(infos))

    def is_reset(self, *_args: Any, options: Any = None, **_kwargs: Any) -> bool:
        return bool((options or {}).get("reset_mask", [True])[0])


class PettingZooAdapter(Adapter):
    def score(self, episode: ClipEpisode, result: Any) -> None:
        """Several agents have no one return."""


class Sb3Adapter(Adapter):
    """`VecVideoRecorder` from SB3 2.4."""

    stop = "_stop_recording"
    step = "step_wait"
    destination, suffix = "video_path", ".mp4"
    attributes: ClassVar[set[str]] = {"recording", "recorded_frames", "video_path"}

    def path(self, writer: Any) -> str:
        return str(writer.video_path)

    def mark_stopped(self, writer: Any) -> None:
        writer.recorded_frames = []
        writer.recording = False

    def score(self, episode: ClipEpisode, result: Any) -> None:
        # The rewards may be normalized here, so only Monitor's figure will do.
        _, _, dones, infos = result
        episode.add_step(0, dones[0], infos[0])
        monitored = infos[0].get("episode") if len(infos) == 1 and dones[0] else None
        episode.confirm(monitored)


class LegacyAdapter(Adapter):
    """A `VideoRecorder`, alone or made by the `RecordVideo` of gym or gymnasium 0.x."""

    capture = "capture_frame"
    stop = "close"
    destination, suffix = "path", ".mp4"
    attributes: ClassVar[set[str]] = {"enabled", "path", "_closed"}

    def writer(self, wrapper: Any) -> Any:
        return wrapper.video_recorder

    def is_recording(self, writer: Any) -> bool:
        # A constructor that raised leaves no path; a text-only env writes JSON.
        path = str(vars(writer).get("path", ""))
        return path.endswith(".mp4") and writer.enabled and not writer._closed

    def has_frames(self, writer: Any) -> bool:
        if hasattr(writer, "recorded_frames"):
            return super().has_frames(writer)
        return not (writer.empty or writer.broken)  # before gym 0.26 frames go straight to ffmpeg

    def path(self, writer: Any) -> str:
        return os.path.abspath(str(writer.path))

    def finish(self, writer: Any, wrapper: Any) -> None:
        env, writer.env = writer.env, types.SimpleNamespace(close=lambda: None)
        try:  # some versions close the env along with the file
            if wrapper is not None and wrapper.video_recorder is writer:
                wrapper.close_video_recorder()
            writer.close()
        finally:
            writer.env = env

    def mark_stopped(self, writer: Any) -> None:
        writer.write_metadata()
        writer._closed = True

    def score(self, episode: ClipEpisode, result: Any) -> None:
        _, reward, *ends, info = result  # one flag in gym's old API, two in the new
        if getattr(ends[0], "ndim", 0):  # a vector env
            reward, ends, info = reward[0], [end[0] for end in ends], _first_info(info)
        episode.add_step(reward, any(ends), info)


class LegacySb3Adapter(LegacyAdapter):
    """`VecVideoRecorder` before SB3 2.4, which makes gymnasium's `VideoRecorder`."""

    step = "step_wait"

    def score(self, episode: ClipEpisode, result: Any) -> None:
        Sb3Adapter().score(episode, result)


def _first_info(infos: Any) -> Any:
    """Env 0's success, from a vector env's info. `_key` says which envs gave `key`."""
    if not isinstance(infos, Mapping):
        return infos[0]
    final = infos.get("final_info") if infos.get("_final_info", [False])[0] else infos
    if not isinstance(final, Mapping):
        return _first_info(final)
    return {key: final[key][0] for key in ("is_success", "success") if final.get(f"_{key}", [0])[0]}


def names_used(classes: Iterable[type]) -> set[str]:
    """Instance attributes do not exist yet, but the methods that set or read them name them."""
    members = [getattr(member, "fget", member) for cls in classes for member in vars(cls).values()]
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    codes = [function.__code__ for function in functions if inspect.isfunction(function)]
    for code in codes:  # and what is nested in them
        codes += filter(inspect.iscode, code.co_consts)
    return {name for code in codes for name in code.co_names}
