"""What an env runner does. Nothing here may raise: RLlib would restart the runner."""

import contextlib
import math
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .._core import settings
from .._core.clip import Clip
from .._core.guard import is_ours
from .._core.ranking import Extremes, Merit
from .._media.frames import FrameConverter
from .._media.writer import VideoWriter
from .._record.filming import frame_store
from .._record.filming.frame_store import StoredFrame
from .._record.filming.renderer import NoPicture
from ._rendering import RenderBudget, SubEnvs

CANNOT_RENDER = "rllib render"  # a problem's topic
_UNSAFE = (
    "RLlib's episodes have no videos: its async sub-envs were not forked, so an error in "
    'render() would end them. Use config.env_runners(gym_env_vectorize_mode="sync").'
)


@dataclass(frozen=True)
class Options:
    env_runner_indices: frozenset[int] | None
    env_indices: frozenset[int] | None
    evaluation_only: bool
    max_height: int | None
    max_frames: int

    def has_runner(self, index: int) -> bool:
        return self.env_runner_indices is None or index in self.env_runner_indices

    def sub_envs(self, runner: Any) -> set[int]:
        """The indices of those that record."""
        is_in_phase = runner.config.in_evaluation or not self.evaluation_only
        if not (is_in_phase and self.has_runner(runner.worker_index or 0)):
            return set()
        every = set(range(runner.env.unwrapped.num_envs))
        return every if self.env_indices is None else every & self.env_indices


class Winner(NamedTuple):
    runner: int
    rank: str  # among that runner's episodes


class Request(NamedTuple):
    """Each holds all that a runner must know, as it may have restarted since the last."""

    options: Options
    settings: dict[str, Any]
    on: bool
    close_contest: bool = False
    wanted: tuple[Winner, ...] = ()  # of the contest last closed


class Video(NamedTuple):
    clip: Clip
    mp4: bytes


class Report(NamedTuple):
    runner: int
    scores: dict[str, Merit]  # by rank
    videos: dict[str, Video]
    problems: dict[str, str]  # by topic. The driver warns, so that many runners give one warning


class _Episode:
    """Most lose, so its frames are encoded only if the driver asks for it."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.convert = FrameConverter("an RLlib episode")
        self.frames: list[StoredFrame] = []
        self.steps = -1  # that were rendered
        self.cut_short = False
        self.merit = Merit(False, False, 0.0)


class RunnerRecorder:
    """Without `record`, films a runner's episodes and keeps the best and the worst."""

    def __init__(self, runner: Any, options: Options) -> None:
        self._index = int(runner.worker_index or 0)
        self._options = options
        self._on = False
        self._sub_envs: SubEnvs | None = None
        self._budget: RenderBudget | None = None
        self._rendered: set[int] = set()  # sub-envs
        self._videos: dict[int, _Episode] = {}
        self._extremes: Extremes[_Episode] = Extremes()
        self._closed: dict[str, _Episode] = {}
        self._problems: dict[str, str] = {}
        self._is_under_record = False  # when the env was set up

    def start(self, runner: Any, index: int) -> None:
        self._drop(index)  # a forced reset cut it off
        with self._noting_errors():
            if self._on or settings.is_on("record"):
                sub_envs = self._set_up(runner)
                if self._on and index in self._rendered:
                    self._videos[index] = _Episode(sub_envs.fps(index))
        self.step(index)

    def step(self, index: int) -> None:
        if not (self._rendered and self._sub_envs and self._budget):
            return
        self._budget.count_step()
        if index == 0:
            self._sub_envs.next_step()
        video = self._videos.get(index)
        if video is None or video.cut_short:
            return
        if len(video.frames) >= self._options.max_frames or self._is_out_of_time(self._budget):
            video.cut_short = True
            return
        with self._noting_errors(), self._budget.spending():
            video.steps += 1
            try:
                image = self._sub_envs.picture(index)
                video.frames.append(frame_store.store(video.convert(image)))
            except NoPicture as failure:
                if video.steps or failure.is_final:  # some envs draw nothing before a step
                    self._give_up(CANNOT_RENDER, failure.explained("RLlib's env"))

    def end(self, index: int, chunks: list[Any]) -> None:
        video = self._videos.get(index)
        with self._noting_errors():
            if video and video.frames:
                total = float(sum(chunk.get_return() for chunk in chunks))
                video.merit = Merit(False, False, total)
                if not math.isnan(total):
                    self._extremes.add(video.merit, video)
        self._drop(index)

    def end_sample(self) -> None:
        if self._budget:
            self._budget.renew()

    def answer(self, runner: Any, request: Request) -> Report:
        if self._index:
            settings.adopt(request.settings)
        self._on = request.on and self._options.has_runner(self._index)
        if not self._on:
            self._extremes = Extremes()
            self._closed = {}
            self._drop(*self._videos)
        if runner.env is not None:
            with self._noting_errors():
                self._prepare_answer(runner, request)
        scores = {}
        if request.close_contest:  # its two episodes wait, in case the driver wants them
            self._closed = self._extremes.winners()
            self._extremes = Extremes()
            scores = {rank: episode.merit for rank, episode in self._closed.items()}
        videos = {}
        for winner in request.wanted:
            if winner.runner == self._index and winner.rank in self._closed:
                with self._noting_errors():
                    videos[winner.rank] = self._encoded(self._closed.pop(winner.rank))
        problems = self._problems
        self._problems = {}
        return Report(self._index, scores, videos, problems)

    def _prepare_answer(self, runner: Any, request: Request) -> None:
        if self._on:
            self._set_up(runner)  # now, so that the driver hears of any problem first
        if settings.is_on("record") and not request.wanted:
            from . import _following

            _following.send_episodes(runner.env.unwrapped)

    def _set_up(self, runner: Any) -> SubEnvs:
        """Once for each env that the runner makes, and again if `record` comes on or goes off."""
        env = runner.env.unwrapped
        is_under_record = settings.is_on("record")
        is_same = self._sub_envs and self._sub_envs.env is env
        if self._sub_envs and is_same and is_under_record == self._is_under_record:
            return self._sub_envs
        self._is_under_record = is_under_record
        self._sub_envs = SubEnvs(env)
        self._budget = RenderBudget(runner)
        self._drop(*self._videos)
        self._rendered = self._options.sub_envs(runner)
        if is_under_record:
            from . import _following

            _following.follow_only(env, self._rendered)
            self._rendered = set()
        if self._rendered and not self._sub_envs.are_safe():
            self._give_up("rllib unsafe", _UNSAFE)
        return self._sub_envs

    def _encoded(self, episode: _Episode) -> Video:
        clip = Clip(
            "",
            len(episode.frames),
            episode_return=episode.merit.episode_return,
            cut_short=episode.cut_short,
            worker=self._index,
            source="elsewhere",
        )
        height = self._options.max_height or settings.current().max_height
        with VideoWriter(tempfile.gettempdir(), "an episode", episode.fps, height) as video:
            for frame in episode.frames:
                video.add(frame.read())
            return Video(clip, Path(video.finish()).read_bytes())

    def _is_out_of_time(self, budget: RenderBudget) -> bool:
        is_used_up = budget.is_used_up()
        if is_used_up:
            self._problems["rllib slow"] = (
                "Some of RLlib's episodes are cut short or left out: more rendering could pass "
                f"{budget.setting}={budget.timeout:g}, and cost the samples. Raise it, "
                "or give VideoCallback replay=True or fewer env_indices."
            )
        return is_used_up

    def _give_up(self, topic: str, problem: str) -> None:
        self._rendered = set()
        self._problems[topic] = problem
        self._drop(*self._videos)

    def _drop(self, *indices: int) -> None:
        for index in indices:
            self._videos.pop(index, None)

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (self._index or is_ours(error)):  # the local runner is in the script's process
                raise
            self._problems["rllib error"] = (
                f"Could not render an RLlib episode ({type(error).__name__}: {error}). "
                'Check that env.render() returns an image, as with render_mode="rgb_array".'
            )
            self._drop(*self._videos)


_recorders: weakref.WeakKeyDictionary[Any, RunnerRecorder] = weakref.WeakKeyDictionary()


def recorder_of(runner: Any, options: Options) -> RunnerRecorder:
    if runner not in _recorders:
        _recorders[runner] = RunnerRecorder(runner, options)
    return _recorders[runner]


def answer(request: Request, runner: Any) -> Report:
    return recorder_of(runner, request.options).answer(runner, request)
