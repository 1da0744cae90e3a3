"""Plays the video that a filmed episode holds."""

import contextlib
import functools
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ..._media.frames import Frame
from ..storage import picture_file
from ..traces.setups import FrameSetup
from ..traces.trace import Draw, Trace
from .notes import frozen_warning
from .request import Rendered, RenderRequest

# The file is someone else's, so ffmpeg is not left to take it for a playlist. At one frame a
# second, in and out, it neither drops nor repeats any.
_INPUT = ["-protocol_whitelist", "file", "-f", "mp4", "-r", "1"]


def play(trace: Trace) -> Iterator[Draw]:
    setup: FrameSetup = trace.setup
    with contextlib.closing(_decoded(setup.video)) as frames:
        frame = None
        for state in trace.states:
            if state and (frame is None or not setup.is_still):
                frame = next(frames, None)
                if frame is None:
                    raise ValueError("its video is cut short")
            yield functools.partial(np.asarray, frame)


def answer_for_player(request: RenderRequest) -> None:
    """With the video as it was kept, so with no render process. Raises `ValueError`."""
    trace = picture_file.unpacked(request.episode, {})
    setup: FrameSetup = trace.setup
    filmed = [index for index, state in enumerate(trace.states) if state]
    warning = frozen_warning(trace, filmed) if setup.is_still else ""
    request.video = setup.video
    request.rendered = Rendered(
        seconds=len(filmed) / setup.fps,
        warning=warning,
        topic=warning,
        fps=setup.fps,
        frames=len(filmed),
        first_step=trace.first_step,
        steps=[trace.first_step + index for index in filmed],
    )


def _decoded(video: bytes) -> Generator[Frame, None, None]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        path.write_bytes(video)
        with contextlib.closing(imageio_ffmpeg.read_frames(path, input_params=_INPUT)) as reader:
            width, height = next(reader)["size"]
            for content in reader:
                yield np.frombuffer(content, np.uint8).reshape(height, width, 3)
