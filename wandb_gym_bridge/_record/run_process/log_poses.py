"""`log_poses`: a rollout that the script hands over, as from MJX. Imports numpy and MuJoCo."""

import functools
import importlib
import os
from dataclasses import replace
from typing import Any, SupportsFloat

import numpy as np

from ..._core import settings
from ..._core.clip import Clip, clock
from ..._core.guard import guarded
from ..._media.frames import as_array
from ..._transport import phase, routing, status
from ..apis.generic import View
from ..capture.models import StoredModel
from ..draw.request import Look, RenderRequest
from ..storage import picture_file
from ..traces.setups import PoseState
from ..traces.trace import Trace
from . import render_thread
from .render_queue import clip_of


def log_poses(
    model: Any,
    arrays: dict[str, Any],
    key: str | None,
    fps: float,
    episode_return: SupportsFloat | None,
    camera: str | int | None,
) -> None:
    """`arrays` are named as in `MjData`, and None stands for the model's own values."""
    settings.KEY.check("key", key)
    settings.frame_rate(10_000).check("fps", np.asarray(fps).tolist())  # it may be JAX's
    score = None if episode_return is None else float(episode_return)
    model = _as_model(model)
    cameras = [model.camera(number).name for number in range(model.ncam)]
    is_number = settings.whole_number(-1).accepts(camera) and camera < model.ncam
    if not (camera is None or is_number or (camera and camera in cameras)):
        raise ValueError(f"camera must be one of the model's {cameras}, or its number: {camera!r}")
    given = {name: array for name, array in arrays.items() if name == "qpos" or array is not None}
    poses = _joined(model, given)
    name = bytes(model.names).partition(b"\0")[0].decode(errors="replace") or "poses"
    target = routing.target_for(asked=True)
    if target is None:
        return routing.explain_no_run(Clip(f"The video of {name}"), asked=True)
    with guarded("render the poses of", name) as attempt:
        trace = Trace(name, None, capture="poses", steps_per_second=float(fps), ending="whole")
        trace.states = [PoseState(pose.tobytes()) for pose in poses]
        trace.steps = len(poses)
        trace.episode_return = score
        is_sound = np.isfinite(poses).all(axis=1)
        if not is_sound.all():
            trace.note = f"NaN or infinity from step {is_sound.argmin()}"
        view = View()
        if camera is not None:
            view["camera"] = int(camera) if is_number else str(camera)
        StoredModel(model).add_to(trace, view, tuple(given))
        trace.is_evaluation = phase.is_evaluation()
        trace.clock = clock()
        trace.awaits_step = True
        trace.find_step()
        look = Look(max_height=settings.current().max_height)
        request = RenderRequest(picture_file.packed(trace), trace.pieces, look)
        render_thread.of(target).add(request, replace(clip_of(trace), key=key, is_chosen=False))
    status.count(target, number=attempt.failed)


def _as_model(model: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        path = os.path.abspath(os.path.expanduser(os.fsdecode(model)))
        return _compiled(path, os.stat(path).st_mtime_ns)
    if not isinstance(model, importlib.import_module("mujoco").MjModel):
        raise TypeError(
            f"model must be a mujoco.MjModel or the path of its XML, not {type(model).__name__}. "
            "MJX, Brax and Playground keep one as mj_model."
        )
    return model


@functools.lru_cache(maxsize=1)
def _compiled(path: str, _changed: int) -> Any:
    return importlib.import_module("mujoco").MjModel.from_xml_path(path)


def _joined(model: Any, given: dict[str, Any]) -> Any:
    """One row of numbers for each step."""
    sizes = {"qpos": (model.nq,), "mocap_pos": (model.nmocap, 3), "mocap_quat": (model.nmocap, 4)}
    parts: list[Any] = []
    for name, value in given.items():
        array = as_array(value).astype(np.float64)
        steps = len(parts[0]) if parts else "steps"
        if array.shape[1:] != sizes[name] or not len(array) or (parts and len(array) != steps):
            shape = ", ".join(map(str, (steps, *sizes[name])))
            raise ValueError(f"for this model, {name} must be ({shape}), not {array.shape}")
        parts.append(array.reshape(len(array), array[0].size))
    return np.hstack(parts)
