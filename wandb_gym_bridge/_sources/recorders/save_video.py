"""`utils.save_video`, hooked through the moviepy class that it names.

The function itself is no seam: scripts bind it with `from ... import`.
"""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from ... import _patching, _publish
from ..._clip import Clip
from ..._guard import guarded


def hook(module: ModuleType) -> None:
    class ImageSequenceClip(module.ImageSequenceClip):  # type: ignore[misc,name-defined]
        def write_videofile(self, filename: str, *args: Any, **kwargs: Any) -> Any:
            result = super().write_videofile(filename, *args, **kwargs)
            if _patching.active:
                with guarded("deliver", filename):
                    _publish.note(_publish.Fact.RECORDER_MADE)
                    _publish.publish(Clip.named(os.path.abspath(filename), began=_publish.now()))
            return result

    _patching.replace(module, "ImageSequenceClip", ImageSequenceClip)
