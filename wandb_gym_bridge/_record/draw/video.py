"""Writes a trace as a video or as stills, or other videos side by side."""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..._core import files
from ..._media import ffmpeg
from ..._media.frames import Frame, FrameConverter
from ..._media.one_colour import OneColour
from ..._media.sizes import at_height, at_least_min_width
from ..._media.writer import SEEKABLE, VideoWriter
from ..filming.renderer import NoPicture
from ..traces.trace import Trace, Undrawable
from . import players
from .notes import caption_notes, frozen_warning, title
from .players import Play
from .request import PLAYER_SUFFIX, Look, Rendered
from .strip import Strip

MAX_FPS = 30
MIN_SECONDS = 1
MAX_SECONDS = 30
FAILURE_SECONDS = 5
PLAYER_HEIGHT = 720
MAX_WIDTH = 16_384  # H.264's


class _Pictures:
    """Draws the chosen states of a trace, and notes what is wrong with their pictures."""

    def __init__(self, trace: Trace, look: Look, path: Path, play: Play) -> None:
        self._play = play
        self.warnings: list[str] = []
        self.drawn: list[int] = []  # the states' indexes
        self._trace = trace
        self._look = look
        self._sign_of_life = path.with_name("frames")  # grows by a byte with each state
        self._checksums: set[int] = set()

    def of(self, indexes: Iterable[int]) -> Iterator[Frame]:
        """An index that is given twice gives its picture twice."""
        repeats = Counter(indexes)
        convert = FrameConverter(self._trace.name)
        colour = OneColour()
        with self._sign_of_life.open("ab", buffering=0) as sign_of_life:
            for index, draw in enumerate(self._play(self._trace, self._look, self.warnings)):
                sign_of_life.write(b".")
                if index not in repeats:
                    continue
                try:
                    image = draw()
                except NoPicture:
                    if index or not self._trace.steps:
                        raise
                    image = None
                if image is None:
                    continue  # some envs draw nothing until their first step
                frame = convert(image)
                colour.add(frame)
                self._checksums.add(zlib.crc32(frame.data))
                self.drawn.append(index)
                height = self._look.height
                frame = at_height(frame, height) if height else at_least_min_width(frame)
                yield from [frame] * repeats[index]
        if colour.frames and not colour.has_picture:
            raise _blank(self._trace, "every frame is one flat colour")

    def frozen_warning(self) -> str:
        return frozen_warning(self._trace, self.drawn) if len(self._checksums) == 1 else ""


def render_trace(trace: Trace, path: Path, look: Look, play: Play = players.play) -> Rendered:
    """Write the episode to `path`, or raise and write nothing."""
    if look.stills:
        return _render_stills(trace, path, look, play)
    rate = trace.steps_per_second * look.speed
    stride = 1 if look.every_step else math.ceil(rate / MAX_FPS)
    fps = rate / stride
    shown = _shown_states(trace, look, stride, fps)
    pictures = _Pictures(trace, look, path, play)
    strip = None
    options = SEEKABLE if look.every_step else ()
    # A pose with shadows is too slow to draw for the player alone.
    has_more = look.has_player_video and trace.capture != "poses"
    drawn = range(len(trace.states)) if has_more else shown
    player_fps = trace.steps_per_second / drawn.step
    folder = str(path.parent)
    with (
        VideoWriter(folder, trace.name, fps, look.max_height, options=options) as video,
        VideoWriter(folder, trace.name, player_fps, PLAYER_HEIGHT, options=SEEKABLE) as player,
    ):
        for frame in pictures.of(_with_pictures(trace, drawn)):
            _check_width(trace, frame)
            if look.has_player_video:
                player.add(frame)
            if has_more and pictures.drawn[-1] not in shown:
                continue
            if look.has_strip and not look.every_step:
                strip = strip or Strip(trace, title(trace), frame.shape[1])
                frame = np.vstack([frame, strip.at(pictures.drawn[-1])])
            video.add(frame)
        while video.frames < MIN_SECONDS * fps and not look.every_step:
            video.add(frame)
        if look.has_player_video:
            files.replace(player.finish(), path.with_suffix(PLAYER_SUFFIX))
        files.replace(video.finish(), path)
    first = trace.first_step + (shown[0] if shown[0] >= stride else 0)
    notes = caption_notes(trace, first, trace.first_step + shown[-1])
    if frozen := pictures.frozen_warning():
        notes.append("the picture never changes")
        pictures.warnings.append(frozen)
    warning = " ".join(pictures.warnings)
    return Rendered(
        note=", ".join(notes),
        seconds=video.frames / fps,
        height=min(len(frame), look.max_height or len(frame)),
        warning=warning,
        topic=warning,
        fps=fps,
        frames=video.frames,
        first_step=trace.first_step + pictures.drawn[0],
        player_fps=player_fps,
        player_steps=[trace.first_step + each for each in pictures.drawn if look.has_player_video],
    )


def _shown_states(trace: Trace, look: Look, stride: int, fps: float) -> range:
    """Counted back from the last step, which is the one that must be seen."""
    backwards = range(len(trace.states) - 1, -1, -stride)
    is_handed_over = trace.episode is None
    if look.is_unhurried or look.every_step or is_handed_over:
        return backwards[::-1]
    seconds = FAILURE_SECONDS if trace.ending == "failure" else MAX_SECONDS
    return backwards[: max(1, int(seconds * fps))][::-1]


def _with_pictures(trace: Trace, indexes: Iterable[int]) -> list[int]:
    """A step that was not filmed shows the latest that was, and its strip is that one's."""
    own = (index if state else 0 for index, state in enumerate(trace.states))
    latest = list(itertools.accumulate(own, max))
    return [latest[index] for index in indexes]


def _check_width(trace: Trace, frame: Frame) -> None:
    width = frame.shape[1]
    if width > MAX_WIDTH:
        raise Undrawable(
            f"A video of {trace.name} would be {width} pixels wide, and the most is {MAX_WIDTH}. "
            "Choose fewer cameras, or a lower height."
        )


def _render_stills(trace: Trace, path: Path, look: Look, play: Play) -> Rendered:
    """Spread evenly, from the last state back to the first."""
    indexes = np.linspace(len(trace.states) - 1, 0, look.stills).round().astype(int)
    pictures = _Pictures(trace, look, path, play)
    row = np.hstack(list(pictures.of(set(_with_pictures(trace, indexes)))))
    Image.fromarray(row).save(path, "png")
    steps = [trace.first_step + index for index in pictures.drawn]
    warning = " ".join(pictures.warnings)
    return Rendered(
        note=f"steps {', '.join(map(str, steps))}",
        height=len(row),
        warning=warning,
        topic=warning,
        frames=len(steps),
        first_step=steps[0],
    )


def render_side_by_side(parts: Sequence[tuple[bytes, Rendered]], path: Path) -> Rendered:
    """Each video's strip labels it, and a shorter one holds its end."""
    renders = [rendered for _, rendered in parts]
    seconds = max(each.seconds for each in renders)
    height = renders[0].height // 2 * 2
    inputs = []
    filters = ""
    names = ""
    for number, (video, _) in enumerate(parts):
        part = path.with_name(f"part-{number}.mp4")
        part.write_bytes(video)
        inputs += ["-i", f"file:{part}"]
        filters += f"[{number}]fps={MAX_FPS},scale=-2:{height},setsar=1,pad=iw+4:ih,"
        filters += f"tpad=stop=-1:stop_mode=clone[v{number}];"
        names += f"[v{number}]"
    filters += f"{names}hstack=inputs={len(parts)}"
    arguments = [*inputs, "-filter_complex", filters, "-t", f"{seconds:.3f}", *ffmpeg.h264()]
    sign_of_life = ["-progress", f"file:{path.with_name('frames')}"]
    encoder = ffmpeg.Ffmpeg([*sign_of_life, *arguments], path)
    if encoder.process.wait():
        raise encoder.failure()
    frames = math.ceil(seconds * MAX_FPS)
    return Rendered(seconds=seconds, height=height, fps=MAX_FPS, frames=frames)


def _blank(trace: Trace, why: str) -> Undrawable:
    cure = "Have render() draw an image and return it."
    if trace.capture == "poses":
        cure = "Try another record_camera."
    return Undrawable(f"A video of {trace.name} is not sent, as {why}. {cure}")
