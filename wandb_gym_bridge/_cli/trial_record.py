"""The doctor's trial of `record` on one env, and its sheet of views."""

import contextlib
import math
import re
import sys
from pathlib import Path
from typing import Any

import gymnasium
import imageio_ffmpeg
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .._media.frames import FrameConverter
from .._record.draw import opengl
from .._record.draw.request import Look, RenderRequest
from .._record.filming.renderer import Renderer
from .._record.follow import patches
from .._record.follow.sinks import KeptTraces
from .._record.run_process.render_process import render_now
from .._record.storage import picture_file
from .._transport import status

_STEPS = 20
_MAX_CAMERAS = 14
_COLUMNS = 4
_WIDTH = 400
_HEIGHT = 300
_LABEL = 26  # its height
_CAPTURES = {
    "actions": "actions, which a second env replays",
    "poses": "poses, which MuJoCo alone draws",
    "frames": "frames, by its own render() during training",
}


def try_env(env_id: str, scratch: Path, with_sheet: bool) -> str:
    may_draw = with_sheet and ("mujoco" in sys.modules or not opengl.set_up())
    env = gymnasium.make(env_id, disable_env_checker=True)
    traces = KeptTraces()
    env.reset()  # some envs make their model only now
    tracker = patches.attach(env, traces)
    env.reset()
    for _ in range(_STEPS):
        *_, terminated, truncated, _info = env.step(env.action_space.sample())
        if terminated or truncated:
            break
    tracker.stop()
    if not traces:
        raise RuntimeError(status.facts().get(status.Fact.REPLAY, "no episode was kept"))
    trace = traces[0]
    episode = picture_file.packed(trace)
    if not episode.has_picture:
        raise RuntimeError(episode.no_picture)
    names = episode.cameras if with_sheet else []
    cameras = {"record's default view": None} | {f"camera {n}": n for n in names[:_MAX_CAMERAS]}
    requests = {
        label: RenderRequest(episode, trace.pieces, Look(camera, has_strip=False))
        for label, camera in cameras.items()
    }
    first, *_ = render_now(list(requests.values()), Look())
    if first.rendered and first.rendered.warning:
        raise RuntimeError(first.rendered.warning)
    result = f"renders. It is captured as {_CAPTURES[trace.capture]}"
    if not with_sheet:
        return result
    views = {
        label: _last_frame(request.video, scratch)
        for label, request in requests.items()
        if request.video
    }
    if may_draw or trace.capture != "poses":
        with contextlib.suppress(Exception):
            own = FrameConverter(env_id)(Renderer(tracker.api).picture(env.unwrapped))
            views = {"the env's own render()": Image.fromarray(own), **views}
    path = Path(re.sub(r"[^\w.-]+", "_", env_id.rpartition(":")[2]) + "_views.png").absolute()
    _sheet(views).save(path)
    return f"{result}. Its views are in {path}"


def _last_frame(video: bytes, scratch: Path) -> Any:
    path = scratch / "view.mp4"
    path.write_bytes(video)
    about, *frames = imageio_ffmpeg.read_frames(str(path))
    return Image.frombytes("RGB", about["size"], frames[-1])


def _sheet(views: dict[str, Any]) -> Any:
    rows = math.ceil(len(views) / _COLUMNS)
    sheet = Image.new("RGB", (min(len(views), _COLUMNS) * _WIDTH, rows * (_HEIGHT + _LABEL)))
    for number, (label, picture) in enumerate(views.items()):
        row, column = divmod(number, _COLUMNS)
        x = column * _WIDTH
        y = row * (_HEIGHT + _LABEL)
        ImageDraw.Draw(sheet).text((x + 4, y + 4), label, "white", ImageFont.load_default(16))
        sheet.paste(ImageOps.contain(picture, (_WIDTH - 4, _HEIGHT)), (x + 2, y + _LABEL))
    return sheet
