"""The doctor's checks. Run as a program, it appends a line of JSON for each to a file."""

import functools
import importlib
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .._core import settings
from .._media import ffmpeg
from .._sources.recorders import table
from .doctor import result

_REINSTALL = "Reinstall it, in a version that the README lists."
_FFMPEG_CURE = (
    "Reinstall imageio-ffmpeg, or point IMAGEIO_FFMPEG_EXE at a working ffmpeg. "
    "If FFMPEG_BINARY is set, it wins over both."
)
STEPS = 3


def main(results: Path, env_ids: list[str]) -> None:
    def check(name: str, cure: str, attempt: Callable[[], str]) -> bool:
        try:
            found = result(name, attempt())
        except Exception as error:
            found = result(name, f"{type(error).__name__}: {error}", cure)
        with results.open("a") as file:
            print(json.dumps(found), file=file)
        return bool(found["ok"])

    check("ffmpeg", _FFMPEG_CURE, _describe_ffmpeg)
    for env_id in env_ids:
        trial = functools.partial(_try_env, env_id, results.parent, with_sheet=True)
        check(f"record with {env_id}", "Do as it says, or give the env a recorder.", trial)
    if env_ids:
        return
    for library in table.LIBRARIES:
        if importlib.util.find_spec(library) is None and library != "gymnasium":
            check(library, "", lambda: "not installed, so nothing to hook")
        elif check(library, _REINSTALL, functools.partial(_describe_targets, library)):
            for target, cls in table.survey(sys.modules[library]):
                if target.role.wraps:
                    cure = "Mend any failure above. Else reinstall wandb and moviepy, or report it."
                    trial = functools.partial(_record, target, cls, results.parent)
                    check(f"a clip from {target.full_name}", cure, trial)
    for library, env_id in (("pygame", "CartPole"), ("mujoco", "InvertedPendulum")):
        trial = functools.partial(_replay, library, env_id, results.parent)
        check(f"replay with {library}", "Do as it says, or switch record off.", trial)


def _describe_ffmpeg() -> str:
    command = [ffmpeg.path(), "-encoders"]
    done = subprocess.run(command, capture_output=True, check=True, text=True, errors="replace")
    if "libx264" not in done.stdout:
        raise RuntimeError(f"{command[0]} cannot encode H.264, as it lacks libx264")
    return f"{done.stderr.split()[2]} at {shutil.which(command[0])}"


def _describe_targets(name: str) -> str:
    library = importlib.import_module(name)
    found = list(table.survey(library))
    if misfits := table.misfits(library, found):
        raise RuntimeError(f"version {library.__version__} is unsupported ({'; '.join(misfits)})")
    return "hooks " + (", ".join(target.name for target, _ in found) or "nothing: no recorder yet")


def _record(target: table.Recorder, recorder_class: Any, scratch: Path) -> str:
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
    return f"arrived and decodes{', streamed' * settings.current().stream}"


class _Plain:
    """A tiny env for any library's recorder, which draws without pygame."""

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


def _write_clip(target: str, recorder_class: Any, folder: str) -> None:
    """Of `STEPS` steps."""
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


def _replay(library: str, env_id: str, scratch: Path) -> str:
    if importlib.util.find_spec(library) is None:
        return "not installed, so record cannot render the envs that draw with it"
    try:
        _try_env(env_id, scratch, with_sheet=False)
    except Exception as error:
        if settings.current().record:
            raise
        return f"cannot render, which only record needs: {error}"
    return "renders"


def _try_env(env_id: str, scratch: Path, with_sheet: bool) -> str:
    from .trial_record import try_env

    return try_env(env_id, scratch, with_sheet)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
