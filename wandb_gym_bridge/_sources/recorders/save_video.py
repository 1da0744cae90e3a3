"""`save_video`, hooked through the moviepy class that its module names.

Scripts bind the function itself by `from ... import`, so a patch of it would be missed.
"""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ..._core import patching
from ..._core.clip import Clip
from ..._core.guard import guarded, warn
from ..._transport import publishing, routing, status
from . import frame_checks
from .enlarging import enlarged


def hook(module: ModuleType) -> None:
    class ImageSequenceClip(module.ImageSequenceClip):  # type: ignore[misc,name-defined]
        def __init__(self, sequence: Any, *args: Any, **kwargs: Any) -> None:
            with guarded("check the frames of save_video"):
                if patching.active and isinstance(sequence, list) and sequence:
                    _explain_refusal(sequence)
            super().__init__(sequence, *args, **kwargs)

        def write_videofile(self, filename: str, *args: Any, **kwargs: Any) -> Any:
            result = super().write_videofile(filename, *args, **kwargs)
            if patching.active:
                with guarded("deliver", filename):
                    _deliver(os.path.abspath(filename), self.sequence, self.fps)
            return result

    patching.replace(module, "ImageSequenceClip", ImageSequenceClip)


def _explain_refusal(frames: Sequence[Any]) -> None:
    if frame_checks.moviepy_refuses(frames) and routing.target_for():
        frame_checks.check_for_moviepy("save_video", frames)


def _deliver(path: str, frames: Sequence[Any], fps: float) -> None:
    status.note(status.Fact.RECORDER_MADE)
    clip = Clip.named(path, began=routing.now())
    target = routing.target_for()
    if target is None:
        routing.explain_no_run(clip, asked=False)
        return
    picture = frame_checks.PictureCheck()
    for frame in frames:
        picture.add(frame)
    if picture.has_picture and frame_checks.are_one_array(frames):
        warn(
            f"{path} is not uploaded: all its frames are one array, so it shows only the last "
            "picture. Have render() return frame.copy().",
            topic="one array",
        )
        status.count(target)
        return
    with enlarged(path, frames, fps) as substitute:
        staged = publishing.stage(clip, substitute=substitute)
    if staged:
        staged.send()
    frame_checks.check_for_moviepy(path, frames)
    picture.warn_if_blank(path)
