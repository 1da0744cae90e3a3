"""The doctor's checks. Run as a program, it appends a line of JSON for each to a file."""

import functools
import importlib
import importlib.util
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .._core import settings
from .._media import ffmpeg
from .._sources.recorders import table
from .doctor import result
from .trial_recorder import try_recorder

_REINSTALL = "Reinstall it, in a version that the README lists."
_FFMPEG_CURE = (
    "Reinstall imageio-ffmpeg, or point IMAGEIO_FFMPEG_EXE at a working ffmpeg. "
    "If FFMPEG_BINARY is set, it wins over both."
)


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
                    trial = functools.partial(try_recorder, target, cls, results.parent)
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
    misfits = table.misfits(library, found)
    if misfits:
        raise RuntimeError(f"version {library.__version__} is unsupported ({'; '.join(misfits)})")
    return "hooks " + (", ".join(target.name for target, _ in found) or "nothing: no recorder yet")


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
