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
from typing import Any

from .._core import settings
from .._media import ffmpeg
from .._sources.recorders import table

_REINSTALL = "Reinstall it, in a version that the README lists."
_FFMPEG_CURE = (
    "Reinstall imageio-ffmpeg, or point IMAGEIO_FFMPEG_EXE at a working ffmpeg. "
    "If FFMPEG_BINARY is set, it wins over both."
)


def main(results: Path, env_ids: list[str]) -> None:
    def check(name: str, cure: str, attempt: Callable[[], str]) -> bool:
        try:
            result = {"ok": True, "detail": attempt()}
        except Exception as error:
            result = {"ok": False, "detail": f"{type(error).__name__}: {error}", "cure": cure}
        with results.open("a") as file:
            print(json.dumps({"name": name, **result}), file=file)
        return bool(result["ok"])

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

    from . import trial_envs

    folder = tempfile.mkdtemp(dir=scratch)
    with wandb.init(monitor_gym=True, dir=folder) as run:
        trial_envs.record(target.full_name, recorder_class, str(Path(folder, "videos")))
        files = Path(run.dir)
    written = list(Path(folder, "videos").glob("*.mp4"))
    arrived = list(files.rglob("*.mp4"))
    if not written or len(arrived) != len(written):
        raise RuntimeError(f"the recorder wrote {len(written)}, and {len(arrived)} reached the run")
    frames = len(list(imageio_ffmpeg.read_frames(str(arrived[0])))) - 1  # the first is metadata
    if frames != trial_envs.STEPS + 1:
        raise RuntimeError(f"it decodes to {frames} frames, not {trial_envs.STEPS + 1}")
    return f"arrived and decodes{', streamed' * settings.current().stream}"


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
