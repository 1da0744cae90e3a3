"""The callback. RLlib makes one for the algorithm, and one for each env runner."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from .._core import settings, training_step
from .._core.clip import Clip, Origin
from .._core.guard import guarded, warn
from .._core.ranking import Extremes
from .._record.choose import render_thread
from .._record.choose.render_queue import RenderQueue, Wanted, clip_of
from .._record.job import RenderJob
from .._transport import routing, status, tune
from .._transport.status import Fact
from . import _rendering
from ._results import Results
from ._runner import Options, Report, Request, answer, note_specs, recorder_of

_ACTION = "collect RLlib's videos"
_ENV_STEPS = "env_runners", "num_env_steps_sampled_lifetime"


class VideoCallback(RLlibCallback):
    """Logs each iteration's best and worst episode, over all env runners, as videos.

    Args:
        every_n_iterations: Record in every Nth iteration only.
        env_runner_indices: The `worker_index` of each runner that records; by default all.
        env_indices: The sub-envs of a runner that record; by default all.
        max_height: Taller frames are scaled down to this; by default, to that setting.
        max_frames: A longer episode's video stops here. Its return is still the whole one.
        timeout_s: How long to wait for the runners' answers.
        replay: Render nothing in the runners. They keep traces of their episodes, and the
            driver's node renders the winners, as the `record` setting does.
        evaluation_only: Record evaluation episodes, and none from training.

    Raises:
        ValueError: For a bad option, or on RLlib's old API stack.

    Example:
        config = PPOConfig().environment("CartPole-v1")
        config.callbacks(functools.partial(VideoCallback, replay=True, every_n_iterations=10))
    """

    def __init__(
        self,
        *,
        every_n_iterations: int = 1,
        env_runner_indices: Iterable[int] | None = None,
        env_indices: Iterable[int] | None = None,
        max_height: int | None = None,
        max_frames: int = 10_000,
        timeout_s: float = 30.0,
        replay: bool = False,
        evaluation_only: bool = False,
    ) -> None:
        settings.whole_number(1).check("every_n_iterations", every_n_iterations)
        settings.whole_number(1).check("max_frames", max_frames)
        settings.AMOUNT.check("timeout_s", timeout_s)
        settings.SWITCH.check("replay", replay)
        settings.SWITCH.check("evaluation_only", evaluation_only)
        if max_height is not None:
            settings.KINDS["max_height"].check("max_height", max_height)
        self._options = Options(
            _indices("env_runner_indices", env_runner_indices),
            _indices("env_indices", env_indices),
            max_height,
            max_frames,
            replay,
        )
        self._every, self._timeout = every_n_iterations, timeout_s
        self._evaluation_only = evaluation_only
        self._origin = Origin.here()
        self._recording = self._evaluating = False
        self._last_evaluated = 0
        self._results = Results()
        with guarded(_ACTION):  # a runner makes its callbacks before its envs
            _rendering.prepare()
            if replay:
                note_specs()

    # On the env runners.

    def on_episode_start(self, *, env_runner: Any, env_index: int, **_: Any) -> None:  # type: ignore[override]
        recorder_of(env_runner, self._options).start(env_runner, env_index)

    def on_episode_step(self, *, env_runner: Any, env_index: int, **_: Any) -> None:  # type: ignore[override]
        recorder_of(env_runner, self._options).step(env_index)

    def on_episode_end(self, *, env_runner: Any, episode: Any, env_index: int, **rest: Any) -> None:  # type: ignore[override]
        chunks = [*(rest.get("prev_episode_chunks") or ()), episode]
        recorder_of(env_runner, self._options).end(env_index, chunks)

    def on_sample_end(self, *, env_runner: Any, **_: Any) -> None:  # type: ignore[override]
        recorder_of(env_runner, self._options).end_sample()

    # On the algorithm.

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        status.note(Fact.RLLIB_CALLBACK)
        if not algorithm.config.enable_env_runner_and_connector_v2:
            raise ValueError("VideoCallback needs RLlib's new API stack, which is the default.")
        with guarded(_ACTION):
            if "RAY_RAYLET_PID" in os.environ:  # in a worker, as Tune's trials are
                tune.adopt_settings()
            self._prepare_next_iteration(algorithm)

    def on_checkpoint_loaded(self, *, algorithm: Any, **_: Any) -> None:
        with guarded(_ACTION):
            self._prepare_next_iteration(algorithm)

    def on_env_runners_recreated(
        self, *, env_runner_group: Any, env_runner_indices: list[int], is_evaluation: bool, **_: Any
    ) -> None:
        if self._evaluating if is_evaluation else self._recording:
            _warn_of_missing(self._chosen(env_runner_indices))
            with guarded(_ACTION):
                self._ask(env_runner_group, on=True, only=env_runner_indices)

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **_: Any) -> None:
        status.note(Fact.RLLIB_CALLBACK)  # the algorithm may have outlived its first run
        with guarded(_ACTION):
            # If no episode ended, go on: episodes longer than an iteration must show too.
            if not (self._recording and _is_enabled()) or self._collect(algorithm, False):
                self._prepare_next_iteration(algorithm)
        result.update(self._results.take())

    def on_evaluate_start(self, *, algorithm: Any, **_: Any) -> None:
        is_later = (algorithm.iteration + 1) // self._every > self._last_evaluated // self._every
        due = (self._every == 1 or is_later) and _is_enabled()
        if due != self._evaluating and algorithm.eval_env_runner_group:
            self._evaluating = due
            with guarded(_ACTION):
                self._ask(algorithm.eval_env_runner_group, on=due)

    def on_evaluate_end(self, *, algorithm: Any, **_: Any) -> None:
        if self._evaluating and algorithm.eval_env_runner_group:
            self._last_evaluated = algorithm.iteration + 1
            with guarded(_ACTION):
                self._collect(algorithm, evaluation=True)

    def _prepare_next_iteration(self, algorithm: Any) -> None:
        due = (algorithm.iteration + 1) % self._every == 0 and _is_enabled()
        if due != self._recording and algorithm.env_runner_group and not self._evaluation_only:
            self._recording = due
            self._ask(algorithm.env_runner_group, on=due)

    def _collect(self, algorithm: Any, evaluation: bool) -> bool:
        """Rank by the scores alone, then fetch the winners. Returns whether there were any."""
        group = algorithm.eval_env_runner_group if evaluation else algorithm.env_runner_group
        contest: Extremes[tuple[int, str]] = Extremes()
        for report in self._ask(group, on=True, close_contest=True):
            for local_rank, score in report.scores.items():
                contest.add(score, (report.runner, local_rank))
        winners = contest.winners()
        if not winners:
            return False
        target = routing.target_for(self._origin)
        if not (target or algorithm._storage):  # only Tune sets that
            settings.hint(
                "RLlib's videos have no run to go to. Call wandb.init(monitor_gym=True) "
                "in the driver, or use Tune with its WandbLoggerCallback."
            )
            return True
        holders = {runner for runner, _ in winners.values()}
        reports = self._ask(group, on=True, wanted=tuple(winners.values()), only=holders)
        sent = {(r.runner, rank): clip for r in reports for rank, clip in r.clips.items()}
        status.count(target, number=len(winners) - len(sent))
        name = f"iteration-{algorithm.iteration + evaluation}.mp4"  # evaluation precedes the count
        step, jobs = training_step.progress().current(), []
        for rank, episode in ((r, sent[w]) for r, w in winners.items() if w in sent):
            if isinstance(episode, RenderJob):
                episode.episode.global_step = step
                episode.episode.is_evaluation = evaluation
                episode.episode.env_step = int(algorithm.metrics.peek(_ENV_STEPS, default=0))
                clip = clip_of(episode.episode, None)
                clip = dataclasses.replace(clip, path=name, evaluation=evaluation, rank=rank)
                jobs.append((episode, clip))
            else:
                clip = dataclasses.replace(
                    episode[0],
                    ended=None,
                    path=name,
                    evaluation=evaluation,
                    rank=rank,
                    global_step=step,
                )
                self._deliver(target, clip, episode[1])
        self._render(target, jobs)
        return True

    def _ask(self, group: Any, *, only: Iterable[int] | None = None, **asked: Any) -> list[Report]:
        remote = self._chosen(range(1, group.num_remote_env_runners() + 1))
        remote &= remote if only is None else set(only)
        call = functools.partial(answer, Request(self._options, settings.chosen(), **asked))
        reports = [call(group.local_env_runner)] if group.local_env_runner else []
        if remote:
            reports += group.foreach_env_runner(
                call,
                local_env_runner=False,
                remote_worker_ids=sorted(remote),
                timeout_seconds=self._timeout,
            )
        _warn_of_missing(remote - {report.runner for report in reports})
        for topic, problem in (pair for report in reports for pair in report.problems.items()):
            warn(problem, topic=f"rllib {topic}")
            if topic == "render":
                status.note(Fact.CANNOT_RENDER)
        return reports

    def _chosen(self, runners: Iterable[int]) -> set[int]:
        chosen = self._options.env_runner_indices
        return {index for index in runners if chosen is None or index in chosen}

    def _deliver(self, target: routing.Target | None, clip: Clip, mp4: bytes) -> None:
        if target is None:
            return self._results.add(clip, mp4)
        render_thread.publish(target, clip, mp4)

    def _render(self, target: routing.Target | None, jobs: list[tuple[RenderJob, Clip]]) -> None:
        if target:
            for job, clip in jobs:
                render_thread.of(target).add(job, clip)
        else:  # under Tune nothing can follow a result, as any may be the last
            queue = RenderQueue(tempfile.gettempdir, self._results.add, lambda _: None)
            for job, clip in jobs:
                queue.add(Wanted(job, clip))
            queue.finish()


def _is_enabled() -> bool:
    return not settings.current().disabled


def _indices(name: str, given: Iterable[int] | None) -> frozenset[int] | None:
    if given is None:
        return None
    if not isinstance(given, Iterable):
        raise ValueError(f"{name} must be a list of whole numbers, not {given!r}")
    indices = frozenset(given)
    for index in indices:
        settings.whole_number(0).check(f"each of {name}", index)
    return indices


def _warn_of_missing(runners: Iterable[int]) -> None:
    if missing := sorted(runners):
        warn(
            f"The videos of env runners {missing} are lost: they died, or did not answer in time. "
            "Look for their errors, or raise VideoCallback's timeout_s.",
            topic="rllib runners",
        )
