"""What an env runner does. Nothing here may raise: RLlib would restart the runner."""

import contextlib
import math
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from .._core import patching, process_state, settings
from .._core.clip import Clip
from .._core.guard import is_ours
from .._core.ranking import Extremes, Merit
from .._media.writer import VideoWriter
from .._record.capture.base import NoCapture
from .._record.follow import patches
from .._record.follow.slicing import Sink
from .._record.job import RenderJob
from .._record.slice import Slice
from .._record.trace import Trace
from ._rendering import RenderBudget, Renderer

# Most episodes lose, and a short one costs less to hold than an ffmpeg process to start.
HELD_BYTES = 16_000_000
_NO_IMAGE = (
    "The env rendered no image, so RLlib's episodes have no videos. Use "
    'config.environment(..., env_config={"render_mode": "rgb_array"}), and have the env honour it.'
)
_UNSAFE = (
    "RLlib's episodes have no videos: its async sub-envs were not forked, so an error in "
    'render() would end them. Use config.env_runners(gym_env_vectorize_mode="sync").'
)
# Each simulator's own. RLlib overwrites it, if a function of the user's made the env.
_specs = process_state.part(weakref.WeakKeyDictionary[Any, Any])


@dataclass(frozen=True)
class Options:
    env_runner_indices: frozenset[int] | None
    env_indices: frozenset[int] | None
    max_height: int | None
    max_frames: int
    replay: bool


class Request(NamedTuple):
    """Each holds all that a runner must know, as it may have restarted since the last."""

    options: Options
    settings: dict[str, Any]
    on: bool
    close_contest: bool = False
    wanted: tuple[tuple[int, str], ...] = ()  # runners and ranks, of the contest last closed


class Report(NamedTuple):
    runner: int
    scores: dict[str, Merit]  # by rank
    clips: dict[str, tuple[Clip, bytes] | RenderJob]  # an mp4, or what gives one
    problems: dict[str, str]  # by topic. The driver warns, so that many runners give one warning


class _Episode(VideoWriter):
    cut_short = False


class RunnerRecorder:
    """Renders an env runner's episodes or keeps their traces, and keeps the best and the worst."""

    def __init__(self, runner: Any, options: Options) -> None:
        self._index = int(runner.worker_index or 0)
        self._options = options
        self._on = False
        self._renderer: Renderer | None = None
        self._budget: RenderBudget | None = None
        self._rendered: set[int] = set()  # sub-envs
        self._videos: dict[int, _Episode] = {}
        self._extremes: Extremes[tuple[Merit, _Episode | Trace]] = Extremes()
        self._closed: dict[str, tuple[Merit, _Episode | Trace]] = {}
        self._problems: dict[str, str] = {}

    def start(self, runner: Any, index: int) -> None:
        self._drop(index)  # a forced reset cut it off
        if self._on:
            with self._noting_errors():
                renderer = self._set_up(runner)
                if index in self._rendered and not renderer.is_hopeless:
                    height = self._options.max_height or settings.current().max_height
                    folder, fps = tempfile.gettempdir(), renderer.fps(index)
                    self._videos[index] = _Episode(folder, "an episode", fps, height, HELD_BYTES)
        self.step(index)

    def step(self, index: int) -> None:
        if not (self._rendered and self._renderer and self._budget):
            return
        self._budget.count_step()
        if index == 0:
            self._renderer.next_step()
        video = self._videos.get(index)
        if video is None or video.cut_short:
            return
        if video.frames >= self._options.max_frames or self._is_out_of_time(self._budget):
            video.cut_short = True
            return
        with self._noting_errors(), self._budget.spending():
            if (image := self._renderer.picture(index)) is None:
                self._give_up("render", _NO_IMAGE)
            else:
                video.add(image)

    def end(self, index: int, chunks: list[Any]) -> None:
        video = self._videos.get(index)
        with self._noting_errors():
            if video and video.frames and self._budget:
                score = Merit(False, False, float(sum(chunk.get_return() for chunk in chunks)))
                if not math.isnan(score.episode_return) and self._extremes.would_keep(score):
                    if video.is_encoding:
                        with self._budget.spending():
                            video.finish()  # which lets its ffmpeg process go
                    self._extremes.add(score, (score, self._videos.pop(index)))
        self._drop(index)

    def end_sample(self) -> None:
        if self._budget:
            self._budget.renew()

    def answer(self, runner: Any, request: Request) -> Report:
        if self._index:
            settings.adopt(request.settings)
        chosen = self._options.env_runner_indices
        self._on = request.on and (chosen is None or self._index in chosen)
        if not self._on:
            self._extremes, self._closed = Extremes(), {}
            self._drop(*self._videos)
        elif runner.env is not None:
            with self._noting_errors():
                self._set_up(runner)  # now, as a trace begins with a reset
        scores, clips = {}, {}
        if request.close_contest:  # its two episodes wait, in case the driver wants them
            self._closed, self._extremes = self._extremes.winners(), Extremes()
            scores = {rank: score for rank, (score, _) in self._closed.items()}
        for index, rank in request.wanted:
            if index == self._index and rank in self._closed:
                with self._noting_errors():
                    clips[rank] = self._pack(*self._closed.pop(rank))
        problems, self._problems = self._problems, {}
        return Report(self._index, scores, clips, problems)

    def _set_up(self, runner: Any) -> Renderer:
        """Once for each env that the runner makes."""
        env = runner.env.unwrapped
        if self._renderer and self._renderer.env is env:
            return self._renderer
        self._renderer, self._budget = Renderer(env), RenderBudget(runner)
        chosen = {*range(env.num_envs)}
        chosen &= chosen if self._options.env_indices is None else self._options.env_indices
        self._rendered = set(chosen)
        for index in chosen if self._options.replay else ():
            if why_not := _follow(env, index, self):
                self._problems["replay"] = (
                    f"VideoCallback renders in the runners instead. {why_not}"
                )
            else:
                self._rendered.remove(index)
        if self._rendered and not self._renderer.is_safe():
            self._give_up("unsafe", _UNSAFE)
        return self._renderer

    def offer(self, slice_: Slice) -> None:
        (trace,) = slice_.episodes
        assert isinstance(trace, Trace)
        is_rival = self._on and trace.ending == "whole" and trace.states
        if is_rival and self._extremes.would_keep(trace.merit):
            trace.worker = self._index
            self._extremes.add(trace.merit, (trace.merit, trace))

    def _pack(self, score: Merit, episode: _Episode | Trace) -> tuple[Clip, bytes] | RenderJob:
        if isinstance(episode, Trace):
            return RenderJob(episode.packed(), episode.pieces, is_trusted=True)
        clip = Clip(
            "",
            episode.frames,
            episode_return=score.episode_return,
            cut_short=episode.cut_short,
            worker=self._index,
            source="elsewhere",
        )
        with episode:
            return clip, Path(episode.finish()).read_bytes()

    def _is_out_of_time(self, budget: RenderBudget) -> bool:
        if is_used_up := budget.is_used_up():
            self._problems["slow"] = (
                "Some of RLlib's episodes are cut short or left out: more rendering could pass "
                f"{budget.setting}={budget.timeout:g}, and cost the samples. Raise it, "
                "or give VideoCallback replay=True or fewer env_indices."
            )
        return is_used_up

    def _give_up(self, topic: str, problem: str) -> None:
        self._rendered, self._problems[topic] = set(), problem
        self._drop(*self._videos)

    def _drop(self, *indices: int) -> None:
        for index in indices:
            if video := self._videos.pop(index, None):
                with contextlib.suppress(OSError):
                    video.discard()

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (self._index or is_ours(error)):  # the local runner is in the script's process
                raise
            self._problems["error"] = (
                f"Could not render an RLlib episode ({type(error).__name__}: {error}). "
                'Check that env.render() returns an image, as with render_mode="rgb_array".'
            )
            self._drop(*self._videos)


def note_specs() -> None:
    """Before a runner makes its envs."""
    if patching.active:
        noting = patching.after(_note_spec, "note an env's id")
        patching.wrap(gym.wrappers.OrderEnforcing, "__init__", noting)


def _follow(env: Any, index: int, sink: Sink) -> str:
    """From the sub-env's next reset. Returns why not, if it cannot be done."""
    if not hasattr(env, "envs") or isinstance(env.envs[index].unwrapped, MultiAgentEnv):
        return "replay=True needs sync sub-envs with one agent each."
    spec = _specs().get(env.envs[index].unwrapped)
    try:
        patches.attach(env.envs[index], sink, spec)
    except NoCapture as why:
        return str(why)
    return ""


def _note_spec(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    if spec := wrapper.unwrapped.spec:
        _specs().setdefault(wrapper.unwrapped, spec)


_recorders: weakref.WeakKeyDictionary[Any, RunnerRecorder] = weakref.WeakKeyDictionary()


def recorder_of(runner: Any, options: Options) -> RunnerRecorder:
    if runner not in _recorders:
        _recorders[runner] = RunnerRecorder(runner, options)
    return _recorders[runner]


def answer(request: Request, runner: Any) -> Report:
    return recorder_of(runner, request.options).answer(runner, request)
