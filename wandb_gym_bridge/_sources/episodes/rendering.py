"""Replays a tape in a second simulator, checks every step against it, and films it."""

from __future__ import annotations

import contextlib
import math
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._core import files
from ..._media.writer import VideoWriter
from .capture.actions import FAMILIES
from .strip import Strip, enlarged
from .trace import Trace, digest

MAX_FPS = 30
MAX_SECONDS = 30
FAILURE_SECONDS = 5


class Differed(Exception):
    """The replay did something that the taped episode did not."""


def render_trace(trace: Trace, path: Path, max_height: int | None = None) -> str:
    """Write the episode's end to `path`, and return what a caption should say of it.

    Raises `Parted`, and then writes nothing. MuJoCo needs `opengl.find`'s variables.
    """
    family = FAMILIES[trace.recipe.family]
    with contextlib.closing(family.make(pickle.loads(trace.recipe.maker))) as env:
        rate = family.steps_per_second(env)
        stride = math.ceil(rate / MAX_FPS)
        fps = rate / stride
        seconds = FAILURE_SECONDS if trace.failure else MAX_SECONDS
        # Counted back from the last step, which is the one that must be seen.
        shown = range(len(trace.digests), -1, -stride)[: max(1, int(seconds * fps))][::-1]
        with VideoWriter(str(path.parent), trace.recipe.env_id, fps, max_height) as video:
            strip = None
            for step in filter(shown.__contains__, replay(trace, env)):
                picture = enlarged(env.render())
                strip = strip or Strip(trace.rewards, picture.shape[1])
                video.add(np.vstack([picture, strip.at(step)]))
            files.replace(video.finish(), path)
    return _describe(trace, shown[0] if shown[0] >= stride else 0, shown[-1])


def replay(trace: Trace, env: Any) -> Iterator[int]:
    """Yields the number of steps taken, whenever `env` is as the taped one was then."""
    # A restored emulator has the right state, but draws it only at its next step.
    if digest(FAMILIES[trace.recipe.family].restart(env, trace.start)) == trace.first_digest:
        yield 0
    elif not trace.digests:
        raise Differed("at its reset")
    for step, traced in enumerate(
        zip(trace.actions, trace.rewards, trace.digests, strict=False), 1
    ):
        observation, reward, *_ = env.step(traced[0])
        if (float(reward), digest(observation)) != traced[1:]:
            raise Differed(f"at step {step}")
        yield step


def _describe(trace: Trace, first: int, last: int) -> str:
    parts = [f"{trace.steps} step{'s' * (trace.steps != 1)}"]
    if trace.failure:
        parts.append(f"then {trace.failure}")
    if (first, last) != (0, trace.steps):
        parts.append(f"showing steps {first}-{last}")
    return ", ".join(parts)
