"""Writes a video: of a trace, in the simulator's own time, or of other videos side by side."""

from __future__ import annotations

import math
import pickle
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._core import files
from ..._core.success import OUTCOMES
from ..._media import ffmpeg
from ..._media.frames import FrameConverter
from ..._media.writer import VideoWriter
from ..choose.render_process import RenderJob
from ..trace import Player, Trace
from .strip import Strip, enlarged

MAX_FPS = 30
MIN_SECONDS, MAX_SECONDS, FAILURE_SECONDS = 1, 30, 5
_FROZEN_FRAMES = 5  # fewer alike prove nothing
_HUGE_REWARD = 1e6


class Blank(Exception):
    """The env drew nothing. Its text says how."""


class Rendered(NamedTuple):
    note: str  # for the caption
    seconds: float
    height: int
    is_frozen: bool


def render_trace(job: RenderJob, trace: Trace, path: Path, max_height: int | None) -> Rendered:
    """Write the episode's end to `path`, or raise and write nothing."""
    player: Player = pickle.loads(job.setup)
    # Poses that were handed over are shown whole, at the rate that was asked for.
    is_given = trace.episode is None
    stride = math.ceil(trace.steps_per_second / MAX_FPS)
    fps = trace.steps_per_second / stride
    seconds = FAILURE_SECONDS if trace.ending == "failure" else MAX_SECONDS
    # Counted back from the last step, which is the one that must be seen.
    shown = range(len(trace.states) - 1, -1, -stride)
    shown = shown[: None if is_given else max(1, int(seconds * fps))][::-1]
    convert, strip, looks, is_flat = FrameConverter(trace.name), None, set(), True
    with (
        VideoWriter(str(path.parent), trace.name, fps, max_height) as video,
        path.with_name("frames").open("ab", buffering=0) as sign_of_life,
    ):
        for index, draw in enumerate(player.play(trace)):
            sign_of_life.write(b".")
            if index not in shown or ((image := draw()) is None and index == 0 < trace.steps):
                continue
            if image is None or isinstance(image, str):
                raise Blank("its render() returned no image")
            picture = convert(image)
            looks.add(zlib.crc32(picture.data))
            is_flat = is_flat and bool((picture == picture[0, 0]).all())
            picture = enlarged(picture)
            strip = strip or Strip(trace, _title(job, trace), picture.shape[1])
            frame = np.vstack([picture, strip.at(index)])
            video.add(frame)
        if is_flat and len(looks) == 1:
            raise Blank("every frame is one flat colour")
        is_frozen = trace.moved and len(looks) == 1 and video.frames >= _FROZEN_FRAMES
        while video.frames < MIN_SECONDS * fps:
            video.add(frame)
        files.replace(video.finish(), path)
    first = trace.first_step + (shown[0] if shown[0] >= stride else 0)
    notes = _notes(job, trace, first, trace.first_step + shown[-1])
    note = ", ".join(notes + ["the picture never changes"] * is_frozen)
    return Rendered(note, video.frames / fps, min(len(frame), max_height or len(frame)), is_frozen)


def render_side_by_side(videos: list[tuple[bytes, float, int]], path: Path) -> None:
    """Each video's strip labels it, and a shorter one holds its end."""
    seconds, height = max(each[1] for each in videos), videos[0][2] // 2 * 2
    inputs, filters, names = [], "", ""
    for number, (video, *_) in enumerate(videos):
        (part := path.with_name(f"{number}.mp4")).write_bytes(video)
        inputs += ["-i", f"file:{part}"]
        filters += f"[{number}]fps=30,scale=-2:{height},setsar=1,pad=iw+4:ih,"
        filters += f"tpad=stop=-1:stop_mode=clone[v{number}];"
        names += f"[v{number}]"
    filters += f"{names}hstack=inputs={len(videos)}"
    arguments = [*inputs, "-filter_complex", filters, "-t", f"{seconds:.3f}", *ffmpeg.h264()]
    encoder = ffmpeg.Ffmpeg(arguments, path)
    if encoder.process.wait():
        raise encoder.failure()


def _title(job: RenderJob, trace: Trace) -> list[str]:
    """The strip's lines, as a file that is pasted into a chat has no caption."""
    outcome = OUTCOMES[trace.success] or trace.cause or "cut short" * (trace.ending != "whole")
    if trace.ending == "failure":
        outcome = trace.cause
    score = "" if trace.episode_return is None else f"return {trace.episode_return:.6g}"
    lines = [(trace.name,), (job.step_label,), (score, outcome)]
    return [text for line in lines if (text := ", ".join(filter(None, line)))]


def _notes(job: RenderJob, trace: Trace, first: int, last: int) -> list[str]:
    notes = [job.step_label] if job.global_step is None else []  # else the caption has it already
    notes.append(f"{trace.steps} step{'s' * (trace.steps != 1)}")
    notes.append(f"then {trace.cause}" if trace.ending == "failure" else OUTCOMES[trace.success])
    if (first, last) != (0, trace.steps) and trace.episode is not None:
        notes.append(f"showing steps {first}-{last}")
    if max(map(abs, trace.rewards), default=0) >= _HUGE_REWARD:  # as when a simulator diverges
        notes.append(f"rewards from {min(trace.rewards):.3g} to {max(trace.rewards):.3g}")
    if trace.share < 1:
        notes.append(f"{max(1, int(100 * trace.share))}% of episodes recorded")
    return list(filter(None, notes))
