"""What each kind of recorder calls its methods and attributes.

The *wrapper* is what the script steps. The *writer* holds the frames and writes the file.
They are one object, except where the writer is a `VideoRecorder`.
"""

import math
import os
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .clip_episode import ClipEpisode


class Adapter:
    """gymnasium 1.x's `RecordVideo`."""

    capture = "_capture_frame"
    stop = "stop_recording"
    step = "step"
    destination = "_video_name"  # the attribute that says where the stop writes
    suffix = ""  # with which its value ends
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

    def episode_at_reset(self, wrapper: Any) -> ClipEpisode:
        """For a clip that begins with the reset that has just returned."""
        return ClipEpisode(seen_from_reset=True)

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
        _score_first_env(episode, rewards, [terminated, truncated], infos)

    def is_reset(self, *_args: Any, options: Any = None, **_kwargs: Any) -> bool:
        return bool((options or {}).get("reset_mask", [True])[0])


class PettingZooAdapter(Adapter):
    def score(self, episode: ClipEpisode, result: Any) -> None:
        """Several agents have no one return."""


class Sb3Adapter(Adapter):
    """`VecVideoRecorder` from SB3 2.4."""

    stop = "_stop_recording"
    step = "step_wait"
    destination = "video_path"
    suffix = ".mp4"
    attributes: ClassVar[set[str]] = {"recording", "recorded_frames", "video_path"}

    def path(self, writer: Any) -> str:
        return str(writer.video_path)

    def mark_stopped(self, writer: Any) -> None:
        writer.recorded_frames = []
        writer.recording = False

    def episode_at_reset(self, wrapper: Any) -> ClipEpisode:
        # Under EpisodicLifeEnv a reset may go on with a game, whose score the clip would not show.
        rewards = _monitors_rewards(wrapper)
        return ClipEpisode(monitors_rewards=() if any(rewards) else rewards)

    def score(self, episode: ClipEpisode, result: Any) -> None:
        # Rewards may be normalized here, and `done` may end only a life. So we go by Monitor.
        _, _, dones, infos = result
        monitored = infos[0].get("episode") if len(infos) == 1 and dones[0] else None
        episode.add_step(0, monitored is not None, infos[0])
        episode.confirm(monitored)


class LegacyAdapter(Adapter):
    """A `VideoRecorder`, alone or made by the `RecordVideo` of gym or gymnasium 0.x."""

    capture = "capture_frame"
    stop = "close"
    destination = "path"
    suffix = ".mp4"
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
        env = writer.env
        # Some versions close the env along with the file.
        writer.env = types.SimpleNamespace(close=lambda: None)
        try:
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
            _score_first_env(episode, reward, ends, info)
        else:
            episode.add_step(reward, any(ends), info)


class LegacySb3Adapter(LegacyAdapter):
    """`VecVideoRecorder` before SB3 2.4, which makes gymnasium's `VideoRecorder`."""

    step = "step_wait"

    def episode_at_reset(self, wrapper: Any) -> ClipEpisode:
        return Sb3Adapter().episode_at_reset(wrapper)

    def score(self, episode: ClipEpisode, result: Any) -> None:
        Sb3Adapter().score(episode, result)


def _monitors_rewards(env: Any) -> Sequence[float]:
    """Of the episode under way, if the first env has SB3's `Monitor` in this process."""
    monitor = sys.modules.get("stable_baselines3.common.monitor")
    while monitor and env is not None:
        held = getattr(env, "__dict__", {})
        if isinstance(env, monitor.Monitor):
            rewards: list[float] = held["rewards"]
            return rewards
        env = held["envs"][0] if "envs" in held else held.get("venv", held.get("env"))
    return ()


def _score_first_env(episode: ClipEpisode, rewards: Any, ends: list[Any], infos: Any) -> None:
    is_done = any(flags[0] for flags in ends)
    episode.add_step(rewards[0], is_done, _first_info(infos) if is_done else None)


def _first_info(infos: Any) -> Any:
    """Env 0's info, from a vector env's. `_key` says which envs gave `key`."""
    if not isinstance(infos, Mapping):
        return infos[0]
    if _first_gave(infos, "final_info"):  # env 0 has been reset, and this is of its last step
        return _first_info(infos["final_info"])
    return {
        key: values[0]
        for key, values in infos.items()
        if _first_gave(infos, key) and not isinstance(values, Mapping)
    }


def _first_gave(infos: Mapping[str, Any], key: str) -> bool:
    mask = infos.get(f"_{key}", [False])
    return bool(mask[0])
