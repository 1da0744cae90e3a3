"""The doctor's trial of one recorder: a tiny env's clip must reach an offline run."""

import importlib
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .._core import settings
from .._sources.recorders import table

STEPS = 3


def try_recorder(target: table.Recorder, recorder_class: Any, scratch: Path) -> str:
    import imageio_ffmpeg
    import wandb

    folder = tempfile.mkdtemp(dir=scratch)
    with wandb.init(monitor_gym=True, dir=folder) as run:
        _write_clip(target.full_name, recorder_class, str(Path(folder, "videos")))
        files = Path(run.dir)
    written = list(Path(folder, "videos").glob("*.mp4"))
    arrived = list(files.rglob("*.mp4"))
    if not written or len(arrived) != len(written):
        raise RuntimeError(f"the recorder wrote {len(written)}, and {len(arrived)} reached the run")
    frames = len(list(imageio_ffmpeg.read_frames(str(arrived[0])))) - 1  # the first is metadata
    if frames != STEPS + 1:
        raise RuntimeError(f"it decodes to {frames} frames, not {STEPS + 1}")
    return "arrived and decodes, streamed" if settings.current().stream else "arrived and decodes"


class _Plain:
    """A tiny env for any library's recorder, which draws without pygame."""

    metadata: ClassVar = {
        "render_modes": ("rgb_array",),
        "render_fps": 8,
        # Early gym's names for those.
        "render.modes": ("rgb_array",),
        "video.frames_per_second": 8,
    }
    render_mode = "rgb_array"

    def render(self, *_args: Any, **_kwargs: Any) -> Any:
        return np.full((16, 16, 3), 128, np.uint8)

    def reset(self, *_args: Any, **_kwargs: Any) -> Any:
        return 0, {}

    def step(self, _action: Any) -> Any:
        return 0, 0.0, False, False, {}


def _write_clip(target: str, recorder_class: Any, folder: str) -> None:
    """Of `STEPS` steps."""
    library = target.partition(".")[0]
    action: Any = 0
    if library == "pettingzoo":
        base = "ParallelEnv" if target.endswith("Parallel") else "AECEnv"
        env = type("Env", (_Plain, getattr(importlib.import_module(library), base)), {})()
    elif library == "stable_baselines3":
        vec_env = importlib.import_module("stable_baselines3.common.vec_env")
        env = vec_env.DummyVecEnv([lambda: _gym_env("gymnasium")])
        action = [0]
    elif ".vector." in target:
        vector = importlib.import_module("gymnasium.vector")
        env = vector.SyncVectorEnv([lambda: _gym_env(library)])
        action = [0]
    else:
        env = _gym_env(library)
    trigger = "record_video_trigger" if library == "stable_baselines3" else "episode_trigger"
    recorder = recorder_class(env, folder, **{trigger: lambda number: number == 0})
    recorder.reset()
    for _ in range(STEPS):
        recorder.step(action)
    recorder.close()


def _gym_env(library: str) -> Any:
    gym = importlib.import_module(library)
    members = dict.fromkeys(("action_space", "observation_space"), gym.spaces.Discrete(2))
    if library == "gym" and gym.__version__ < "0.26":
        members["step"] = lambda _self, _action: (0, 0.0, False, {})
    return type("Env", (_Plain, gym.Env), members)()
