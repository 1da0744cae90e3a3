"""`utils.save_video`, hooked through the moviepy class that it names.

A patch on the function itself would miss the scripts that bind it with `from ... import`.
"""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from ..._core import patching
from ..._core.clip import Clip
from ..._core.guard import guarded
from ..._transport import publishing, routing, status
from .advice import OneColour


def hook(module: ModuleType) -> None:
    class ImageSequenceClip(module.ImageSequenceClip):  # type: ignore[misc,name-defined]
        def write_videofile(self, filename: str, *args: Any, **kwargs: Any) -> Any:
            result = super().write_videofile(filename, *args, **kwargs)
            if patching.active:
                with guarded("deliver", filename):
                    status.note(status.Fact.RECORDER_MADE)
                    publishing.publish(Clip.named(os.path.abspath(filename), began=routing.now()))
                    colour = OneColour()
                    for frame in self.sequence if routing.target_for() else ():
                        colour.add(frame)
                    colour.warn(filename)
            return result

    patching.replace(module, "ImageSequenceClip", ImageSequenceClip)
