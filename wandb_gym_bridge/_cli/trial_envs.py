"""A tiny env for each library's recorder, which draws without pygame."""

import importlib
from typing import Any, ClassVar

import numpy as np

STEPS = 3


class _Plain:
    metadata: ClassVar = {  # the dotted names are those of early gym
        **dict.fromkeys(("render_modes", "render.modes"), ("rgb_array",)),
        **dict.fromkeys(("render_fps", "video.frames_per_second"), 8),
    }
    render_mode = "rgb_array"

    def render(self, *_args: Any, **_kwargs: Any) -> Any:
        return np.full((16, 16, 3), 128, np.uint8)

    def reset(self, *_args: Any, **_kwargs: Any) -> Any:
        return 0, {}

    def step(self, _action: Any) -> Any:
        return 0, 0.0, False, False, {}


def record(target: str, recorder_class: Any, folder: str) -> None:
    """Write one clip of `STEPS` steps."""
    library = target.partition(".")[0]
    action: Any = 0
    if library == "pettingzoo":
        base = "ParallelEnv" if target.endswith("Parallel") else "AECEnv"
        env = type("Env", (_Plain, getattr(importlib.import_module(library), base)), {})()
    elif library == "stable_baselines3":
        vec_env = importlib.import_module("stable_baselines3.common.vec_env")
        env, action = vec_env.DummyVecEnv([lambda: _gym_env("gymnasium")]), [0]
    elif ".vector." in target:
        vector = importlib.import_module("gymnasium.vector")
        env, action = vector.SyncVectorEnv([lambda: _gym_env(library)]), [0]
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
