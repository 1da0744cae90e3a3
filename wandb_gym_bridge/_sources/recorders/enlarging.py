"""A clip of tiny frames goes up enlarged. The recorder's own file stays as it is."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core import settings
from ..._core.guard import guarded

TINY_BELOW = 16  # pixels on the longer side: less than one block of H.264


def is_tiny(frame: Any) -> bool:
    return bool(max(getattr(frame, "shape", ()), default=TINY_BELOW) < TINY_BELOW)


@contextlib.contextmanager
def enlarged(path: str, frames: Sequence[Any], fps: float) -> Iterator[str | None]:
    """A temporary file to upload in place of `path`, or None if that will do.

    It is made from the frames, as the recorder's encoding has mixed the colours of their pixels.
    """
    file = None
    with contextlib.ExitStack() as stack:
        if frames and is_tiny(frames[0]):
            with guarded("enlarge", path, "It goes up as it is."):
                from ..._media.writer import VideoWriter

                height = settings.current().max_height
                video = VideoWriter(os.path.dirname(path), path, fps, height, enlarge=True)
                stack.enter_context(video)
                for frame in frames:
                    video.add(frame)
                file = video.finish()
        yield file
