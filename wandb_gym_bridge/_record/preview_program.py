"""The program that draws single frames for the viewer, each as it is asked for."""

import io
import os
import pickle
import sys
from collections.abc import Iterator

from PIL import Image

from .._media.frames import FrameConverter
from .._media.sizes import at_least_min_width
from . import render_program
from .draw import opengl, players
from .draw.request import Look, RenderRequest
from .traces.trace import Draw


class _Episode:
    """A pose can be drawn at any time. A replay goes only forward, and so may begin again."""

    def __init__(self, request: RenderRequest) -> None:
        self._look = request.look or Look()
        self._trace = render_program.trace_of(request)
        self._convert = FrameConverter(self._trace.name)
        self._draws: dict[int, Draw] = {}  # by the index of their state
        self._rest: Iterator[tuple[int, Draw]] = iter(())
        if self._trace.capture == "poses" and (problem := opengl.set_up()):
            raise OSError(problem)
        self._draw_of(
            len(self._trace.states) > 1
        )()  # by which a replay learns what its drawing sets
        self._draws.update(self._rest)  # only at its end is a replay known to be true
        if self._trace.capture != "poses":
            self._draws.clear()

    def frame(self, step: int) -> tuple[int, float, bytes]:
        """That of the nearest step, its rate of steps, and its picture."""
        index = min(max(step - self._trace.first_step, 0), len(self._trace.states) - 1)
        frame = at_least_min_width(self._convert(self._draw_of(index)()))
        image = io.BytesIO()
        Image.fromarray(frame).save(image, "jpeg", quality=92)
        return self._trace.first_step + index, self._trace.steps_per_second, image.getvalue()

    def _draw_of(self, index: int) -> Draw:
        if index < min(self._draws, default=sys.maxsize):
            self._rest = enumerate(players.play(self._trace, self._look, []))
            self._draws.clear()
        while index not in self._draws:
            if self._trace.capture != "poses":
                self._draws.clear()
            self._draws.update([next(self._rest)])
        return self._draws[index]


def main(parent: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # as simulators print
    render_program.prepare(parent)
    episode = None
    while True:
        request, step = pickle.load(sys.stdin.buffer)
        try:
            if request:
                episode = None
                episode = _Episode(request)
            answer = episode.frame(step) if episode else None
        except Exception:  # its video meets the same error, and explains it
            answer = None
        pickle.dump(answer, answers)
        answers.flush()
