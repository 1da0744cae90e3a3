"""`utils.save_video`, hooked through the moviepy class that it names.

The function itself is no seam: scripts bind it with `from ... import`.
"""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from ... import _outlet, _patching
from ..._clip import Origin
from ..._guard import guarded
from ..._outlet import Fact
from .takes import read_clip


def hook(module: ModuleType) -> None:
    class ImageSequenceClip(module.ImageSequenceClip):  # type: ignore[misc,name-defined]
        def write_videofile(self, filename: str, *args: Any, **kwargs: Any) -> Any:
            result = super().write_videofile(filename, *args, **kwargs)
            if _patching.active:
                with guarded("deliver", filename):
                    outlet = _outlet.current()
                    outlet.note(Fact.RECORDER_MADE)
                    if clip := read_clip(os.path.abspath(filename), Origin.here(), outlet.now()):
                        outlet.deliver(clip)
            return result

    _patching.replace(module, "ImageSequenceClip", ImageSequenceClip)
