"""Writes a video: of a trace, in the simulator's own time, or of other videos side by side."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._core import files
from ..._media import ffmpeg
from ..._media.frames import FrameConverter
from ..._media.one_colour import OneColour
from ..._media.writer import VideoWriter
from ..job import Look, Rendered
from ..trace import USE_A_RECORDER, Trace, Undrawable
from .players import play
from .strip import Strip, resized

MAX_FPS = 30
MIN_SECONDS, MAX_SECONDS, FAILURE_SECONDS = 1, 30, 5
_FROZEN_FRAMES = 5  # fewer alike prove nothing
_HUGE_REWARD = 1e6


def render_trace(trace: Trace, path: Path, look: Look) -> Rendered:
    """Write the episode's end to `path`, or raise and write nothing."""
    rate = trace.steps_per_second * look.speed
    stride = math.ceil(rate / MAX_FPS)
    fps = rate / stride
    seconds = FAILURE_SECONDS if trace.ending == "failure" else MAX_SECONDS
    is_whole = look.is_unhurried or trace.episode is None  # as are poses that were handed over
    # Counted back from the last step, which is the one that must be seen.
    shown = range(len(trace.states) - 1, -1, -stride)
    shown = shown[: None if is_whole else max(1, int(seconds * fps))][::-1]
    convert, strip, looks, colour = FrameConverter(trace.name), None, set(), OneColour()
    warnings: list[str] = []
    with (
        VideoWriter(str(path.parent), trace.name, fps, look.max_height) as video,
        path.with_name("frames").open("ab", buffering=0) as sign_of_life,
    ):
        for index, draw in enumerate(play(trace, look, warnings)):
            sign_of_life.write(b".")
            if index not in shown or ((image := draw()) is None and index == 0 < trace.steps):
                continue
            if image is None:
                raise _blank(trace, "its render() gave no image, window, figure or text")
            frame = convert(image)
            looks.add(zlib.crc32(frame.data))
            colour.add(frame)
            frame = resized(frame, look.height)
            if look.has_strip:
                strip = strip or Strip(trace, _title(trace), frame.shape[1])
                frame = np.vstack([frame, strip.at(index)])
            video.add(frame)
        if colour.frames and not colour.has_picture:
            raise _blank(trace, "every frame is one flat colour")
        is_frozen = trace.moved and len(looks) == 1 and video.frames >= _FROZEN_FRAMES
        while video.frames < MIN_SECONDS * fps:
            video.add(frame)
        files.replace(video.finish(), path)
    first = trace.first_step + (shown[0] if shown[0] >= stride else 0)
    notes = _notes(trace, first, trace.first_step + shown[-1])
    if is_frozen:
        notes.append("the picture never changes")
        warnings.append(
            f"A video of {trace.name} never moves, though its observations do, and its caption "
            f"says so. Its render() may show what another process draws. {USE_A_RECORDER}"
        )
    height, warning = min(len(frame), look.max_height or len(frame)), " ".join(warnings)
    return Rendered(", ".join(notes), video.frames / fps, height, warning, topic=warning)


def render_side_by_side(parts: Sequence[tuple[bytes, Rendered]], path: Path) -> Rendered:
    """Each video's strip labels it, and a shorter one holds its end."""
    seconds, height = max(each.seconds for _, each in parts), parts[0][1].height // 2 * 2
    inputs, filters, names = [], "", ""
    for number, (video, _) in enumerate(parts):
        (part := path.with_name(f"part-{number}.mp4")).write_bytes(video)
        inputs += ["-i", f"file:{part}"]
        filters += f"[{number}]fps=30,scale=-2:{height},setsar=1,pad=iw+4:ih,"
        filters += f"tpad=stop=-1:stop_mode=clone[v{number}];"
        names += f"[v{number}]"
    filters += f"{names}hstack=inputs={len(parts)}"
    arguments = [*inputs, "-filter_complex", filters, "-t", f"{seconds:.3f}", *ffmpeg.h264()]
    sign_of_life = ["-progress", f"file:{path.with_name('frames')}"]
    encoder = ffmpeg.Ffmpeg([*sign_of_life, *arguments], path)
    if encoder.process.wait():
        raise encoder.failure()
    return Rendered(seconds=seconds, height=height)


def _blank(trace: Trace, why: str) -> Undrawable:
    is_poses = trace.capture == "poses"
    cure = (
        "Try another record_camera." if is_poses else "Have render() draw an image and return it."
    )
    return Undrawable(f"A video of {trace.name} is not sent, as {why}. {cure}")


def _title(trace: Trace) -> list[str]:
    """The strip's lines, as a file that is pasted into a chat has no caption."""
    outcome = trace.outcome or (trace.cause if trace.ending == "whole" else "cut short")
    if trace.ending == "failure":
        outcome = trace.cause
    score = "" if trace.episode_return is None else f"return {trace.episode_return:.6g}"
    lines = [(trace.name,), (trace.step_label,), (score, outcome), (trace.note,)]
    return [text for line in lines if (text := ", ".join(filter(None, line)))]


def _notes(trace: Trace, first: int, last: int) -> list[str]:
    notes = [trace.step_label] if trace.global_step is None else []  # else the caption has it
    notes.append(f"{trace.steps} step{'s' * (trace.steps != 1)}")
    notes += [f"then {trace.cause}" if trace.ending == "failure" else trace.outcome, trace.note]
    if (first, last) != (0, trace.steps) and trace.episode is not None:
        notes.append(f"showing steps {first}-{last}")
    if max(map(abs, trace.rewards), default=0) >= _HUGE_REWARD:  # as when a simulator diverges
        notes.append(f"rewards from {min(trace.rewards):.3g} to {max(trace.rewards):.3g}")
    if trace.share < 1:
        notes.append(f"{max(1, int(100 * trace.share))}% of episodes recorded")
    return list(filter(None, notes))
