"""What an env runner does. Nothing here may raise: RLlib would restart the runner."""

from __future__ import annotations

import contextlib
import math
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .. import _settings
from .._clip import Clip
from .._media.film import Film
from .._media.probe import probe
from .._ranking import Extremes

# Most episodes lose, and a short one costs less to hold than an ffmpeg process to start.
HELD_BYTES = 16_000_000
_CANNOT_RENDER = (
    "The env rendered no image, so RLlib's episodes have no videos. Use "
    'config.environment(..., env_config={"render_mode": "rgb_array"}), and have the env honour it.'
)


@dataclass(frozen=True)
class Options:
    every_n_iterations: int
    env_runner_indices: frozenset[int] | None
    env_indices: frozenset[int] | None
    max_height: int | None
    max_frames: int


class Report(NamedTuple):
    runner: int
    returns: dict[str, float]  # by rank
    clips: dict[str, tuple[Clip, bytes]]
    problem: str | None


class _Episode(Film):
    cut_short = False


class Camera:
    """Films an env runner's episodes, and keeps the best and the worst."""

    def __init__(self, runner: Any, options: Options) -> None:
        self._index = int(runner.worker_index)
        self._options = options
        chosen = options.env_runner_indices
        self._able = (chosen is None or self._index in chosen) and not _settings.current().disabled
        self._on = options.every_n_iterations == 1
        self._films: dict[int, _Episode] = {}  # by sub-env
        self._extremes: Extremes[tuple[float, _Episode]] = Extremes()
        self._reported: dict[str, tuple[float, _Episode]] = {}
        self._problem: str | None = None

    def start(self, env: Any, index: int) -> None:
        chosen = self._options.env_indices
        if not (self._on and self._able and (chosen is None or index in chosen)):
            return
        self._drop(index)  # a forced reset cut it off
        with self._noting_errors(index):
            sub_env = env.envs[index] if hasattr(env, "envs") else env
            fps = (sub_env.metadata or {}).get("render_fps") or 30
            self._films[index] = _Episode(
                tempfile.gettempdir(), "an RLlib episode", fps, self._options.max_height, HELD_BYTES
            )
        self.step(env, index)

    def step(self, env: Any, index: int) -> None:
        film = self._films.get(index)
        if film is None:
            return
        if film.frames >= self._options.max_frames:
            film.cut_short = True
            return
        with self._noting_errors(index):
            image = _render(env, index)
            if image is None or isinstance(image, str):
                self._able, self._problem = False, _CANNOT_RENDER
                self._drop(index)
            else:
                film.add(image)

    def end(self, index: int, chunks: list[Any]) -> None:
        if film := self._films.get(index):
            with self._noting_errors(index):
                score = float(sum(chunk.get_return() for chunk in chunks))
                if not math.isnan(score) and self._extremes.would_keep(score):
                    if film.is_encoding:
                        film.finish()  # which lets its ffmpeg process go
                    self._extremes.add(score, (score, self._films.pop(index)))
            self._drop(index)

    def switch(self, on: bool) -> Report:
        self._on = on
        if not on:
            self._extremes, self._reported = Extremes(), {}
            for index in list(self._films):
                self._drop(index)
        return self._report({}, {})

    def report_returns(self) -> Report:
        """Close the contest. Its two episodes wait, in case the driver asks for them."""
        self._reported, self._extremes = self._extremes.winners(), Extremes()
        return self._report({rank: score for rank, (score, _) in self._reported.items()}, {})

    def report_clips(self, wanted: list[tuple[int, str]], name: str) -> Report:
        clips = {}
        for rank in (rank for runner, rank in wanted if runner == self._index):
            with self._noting_errors(None):
                score, film = self._reported.pop(rank)
                clip = Clip(
                    f"{name}.mp4",
                    probe(film.finish()).frames,
                    episode_return=score,
                    cut_short=film.cut_short,
                    worker=self._index,
                    source="elsewhere",
                )
                with film:
                    clips[rank] = clip, Path(film.finish()).read_bytes()
        return self._report({}, clips)

    def _report(self, returns: dict[str, float], clips: dict[str, tuple[Clip, bytes]]) -> Report:
        problem, self._problem = self._problem, None
        return Report(self._index, returns, clips, problem)

    def _drop(self, index: int | None) -> None:
        if index is not None and (film := self._films.pop(index, None)):
            with contextlib.suppress(OSError):
                film.discard()

    @contextlib.contextmanager
    def _noting_errors(self, index: int | None) -> Iterator[None]:
        """The driver gives the warning, so that many runners give one."""
        try:
            yield
        except Exception as error:
            self._problem = (
                f"Could not film an RLlib episode ({type(error).__name__}: {error}). "
                'Check that env.render() returns an image, as with render_mode="rgb_array".'
            )
            self._drop(index)


def _render(env: Any, index: int) -> Any:
    if hasattr(env, "envs"):
        image = env.envs[index].render()
    else:  # in other processes, or vectorized natively: it can only render them all
        images = env.render()
        image = None if images is None else images[index]
    return image[-1] if isinstance(image, list) and image else image  # rgb_array_list


_cameras: weakref.WeakKeyDictionary[Any, Camera] = weakref.WeakKeyDictionary()


def camera_of(runner: Any, options: Options) -> Camera:
    if runner not in _cameras:
        _cameras[runner] = Camera(runner, options)
    return _cameras[runner]


def call_camera(runner: Any, *, options: Options, method: str, arguments: Any) -> Report:
    report: Report = getattr(camera_of(runner, options), method)(*arguments)
    return report
