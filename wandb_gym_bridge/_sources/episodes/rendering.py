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
from ..._media.writer import Film
from .capture.actions import FAMILIES
from .strip import Strip, enlarged
from .trace import Tape, digest

MAX_FPS = 30
MAX_SECONDS = 30
FAILURE_SECONDS = 5


class Parted(Exception):
    """The replay did something that the taped episode did not."""


def film(tape: Tape, path: Path, max_height: int | None = None) -> str:
    """Write the episode's end to `path`, and return what a caption should say of it.

    Raises `Parted`, and then writes nothing. MuJoCo needs `opengl.find`'s variables.
    """
    family = FAMILIES[tape.recipe.family]
    with contextlib.closing(family.make(pickle.loads(tape.recipe.maker))) as env:
        rate = family.steps_per_second(env)
        stride = math.ceil(rate / MAX_FPS)
        fps = rate / stride
        seconds = FAILURE_SECONDS if tape.failure else MAX_SECONDS
        # Counted back from the last step, which is the one that must be seen.
        shown = range(len(tape.digests), -1, -stride)[: max(1, int(seconds * fps))][::-1]
        with Film(str(path.parent), tape.recipe.env_id, fps, max_height) as video:
            strip = None
            for step in filter(shown.__contains__, replay(tape, env)):
                picture = enlarged(env.render())
                strip = strip or Strip(tape.rewards, picture.shape[1])
                video.add(np.vstack([picture, strip.at(step)]))
            files.replace(video.finish(), path)
    return _describe(tape, shown[0] if shown[0] >= stride else 0, shown[-1])


def replay(tape: Tape, env: Any) -> Iterator[int]:
    """Yields the number of steps taken, whenever `env` is as the taped one was then."""
    # A restored emulator has the right state, but draws it only at its next step.
    if digest(FAMILIES[tape.recipe.family].restart(env, tape.start)) == tape.first_digest:
        yield 0
    elif not tape.digests:
        raise Parted("at its reset")
    for step, taped in enumerate(zip(tape.actions, tape.rewards, tape.digests, strict=False), 1):
        observation, reward, *_ = env.step(taped[0])
        if (float(reward), digest(observation)) != taped[1:]:
            raise Parted(f"at step {step}")
        yield step


def _describe(tape: Tape, first: int, last: int) -> str:
    parts = [f"{tape.steps} step{'s' * (tape.steps != 1)}"]
    if tape.failure:
        parts.append(f"then {tape.failure}")
    if (first, last) != (0, tape.steps):
        parts.append(f"showing steps {first}-{last}")
    return ", ".join(parts)
