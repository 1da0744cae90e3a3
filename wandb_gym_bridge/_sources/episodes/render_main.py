"""The helper's program: film one tape, and write what came of it as JSON."""

from __future__ import annotations

import json
import os
import pickle
import sys
import threading
import time
from pathlib import Path
from typing import Any

from . import opengl
from .rendering import Differed, render_trace
from .trace import Trace

_USE_A_RECORDER = "To film this env, use a recorder such as RecordVideo."


def main(parent: str, folder: str, max_height: str) -> None:
    if sys.platform != "win32":  # where a parent's id stays after its death
        threading.Thread(target=_leave_with, args=(int(parent),), daemon=True).start()
    trace = pickle.loads(Path(folder, "tape").read_bytes())
    result = _attempt(trace, Path(folder, "video.mp4"), int(max_height) or None)
    Path(folder, "result.json").write_text(json.dumps(result))


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _attempt(trace: Trace, video: Path, max_height: int | None) -> dict[str, Any]:
    name = trace.recipe.env_id

    def problem(topic: str, message: str) -> dict[str, str]:
        return {"problem": message, "topic": f"replay {name} {topic}"}

    if trace.failure and trace.steps > len(trace.digests):
        return problem(
            "full",
            f"{name} met {trace.failure} after {trace.steps} steps, but a tape has only its first "
            f"{len(trace.digests)}, so there is no video of that. Give the env a time limit.",
        )
    if trace.recipe.needs_opengl:
        if (variables := opengl.find()) is None:
            return problem("OpenGL", f"No OpenGL library here can render {name}. {opengl.CURE}")
        os.environ.update(variables)
    try:
        note = render_trace(trace, video, max_height)
    except Differed as where:
        return problem(
            "parted",
            f"A replay of {name} parted from the real episode {where}, so it gives no video. "
            "The script or a wrapper changes the env's state, physics or generator, or the env "
            f"draws on more than its np_random. {_USE_A_RECORDER}",
        )
    except Exception as error:
        kind = type(error).__name__
        cause = f"Could not replay {name} ({kind}: {str(error)[:300]})."
        return problem(kind, f"{cause} Check `wandb-gym-bridge doctor`. {_USE_A_RECORDER}")
    return {
        "path": name,
        "prefix": name.rpartition("/")[2],
        "worker": trace.worker,
        "process_rank": trace.process_rank,
        "episode": trace.episode,
        "episode_return": trace.episode_return,
        "cut_short": trace.ending in ("cut", "unfinished"),
        "note": note,
    }
