"""The callback. RLlib makes one for the algorithm, and one for each env runner."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from .._core import settings, training_step
from .._core.clip import Clip, Origin
from .._core.guard import guarded, warn
from .._core.ranking import Extremes
from .._transport import publishing, routing, status
from .._transport.status import Fact
from .._wiring.ray import algorithms, cluster, tune
from .._wiring.ray.results import Results
from . import _rendering
from ._runner import CANNOT_RENDER, Options, Report, Request, Winner, answer, recorder_of

_ACTION = "collect RLlib's videos"
_NO_RUN = (
    "RLlib's videos have no run to go to. Call wandb.init(monitor_gym=True) "
    "in the driver, or use Tune with its WandbLoggerCallback."
)
_RUN_IS_ELSEWHERE = (
    "VideoCallback(replay=True) gives no videos here, as the run is in another process. "
    "Call configure(record=True) in that one, before it starts this one."
)


class VideoCallback(RLlibCallback):
    """Logs each iteration's best and worst episode, over all env runners, as videos.

    Args:
        every_n_iterations: Record in every Nth iteration only.
        env_runner_indices: The `worker_index` of each runner that records; by default all.
        env_indices: The sub-envs of a runner that record; by default all.
        max_height: Taller frames are scaled down to this; by default, to that setting.
        max_frames: A longer episode's video stops here. Its return is still the whole one.
        timeout_s: How long to wait for the runners' answers.
        replay: Switch the `record` setting on. Under that, the runners film only envs that it
            cannot replay, within `record_budget`, and the driver's node renders the winners.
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
            env_runner_indices=_indices("env_runner_indices", env_runner_indices),
            env_indices=_indices("env_indices", env_indices),
            evaluation_only=evaluation_only,
            max_height=max_height,
            max_frames=max_frames,
        )
        self._every = every_n_iterations
        self._timeout = timeout_s
        self._origin = Origin.here()
        self._recording: bool | None = None  # None until the runners have been told
        self._evaluating: bool | None = None
        self._last_evaluated = 0
        self._results = Results()
        self._switched_record_on = replay and not settings.is_on("record")
        with guarded(_ACTION):  # a runner makes its callbacks before its envs
            _rendering.prepare()
            if replay:
                cluster.switch_record_on_for_rllib()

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
            if cluster.is_worker():  # as Tune's trials are
                tune.adopt_settings()
            self._prepare_next_iteration(algorithm)

    def on_checkpoint_loaded(self, *, algorithm: Any, **_: Any) -> None:
        with guarded(_ACTION):
            self._prepare_next_iteration(algorithm)

    def on_env_runners_recreated(
        self, *, env_runner_group: Any, env_runner_indices: list[int], is_evaluation: bool, **_: Any
    ) -> None:
        if self._evaluating if is_evaluation else self._recording:
            _warn_of_missing(filter(self._options.has_runner, env_runner_indices))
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
                self._switch(algorithm, evaluation=True, on=due)

    def on_evaluate_end(self, *, algorithm: Any, **_: Any) -> None:
        if self._evaluating and algorithm.eval_env_runner_group:
            self._last_evaluated = algorithm.iteration + 1
            with guarded(_ACTION):
                self._collect(algorithm, evaluation=True)

    def _prepare_next_iteration(self, algorithm: Any) -> None:
        due = (algorithm.iteration + 1) % self._every == 0 and _is_enabled()
        has_runners = algorithm.env_runner_group and not self._options.evaluation_only
        if due != self._recording and has_runners:
            self._recording = due
            self._switch(algorithm, evaluation=False, on=due)

    def _switch(self, algorithm: Any, evaluation: bool, on: bool) -> None:
        self._ask(_group_of(algorithm, evaluation), on=on)
        self._end_window(algorithm, evaluation, show=False, show_next=on)

    def _collect(self, algorithm: Any, evaluation: bool) -> bool:
        """Returns whether any episode had ended."""
        contest: Extremes[Winner] = Extremes()
        for report in self._ask(_group_of(algorithm, evaluation), on=True, close_contest=True):
            for rank, score in report.scores.items():
                contest.add(score, Winner(report.runner, rank))
        has_ended = self._end_window(algorithm, evaluation, show=True, show_next=True)
        winners = contest.winners()
        if not (routing.target_for(self._origin) or algorithm._storage):  # only Tune sets that
            if winners or settings.is_on("record"):
                settings.hint(_NO_RUN)
        elif winners:
            self._fetch(algorithm, evaluation, winners)
        elif routing.parent() and self._switched_record_on:
            warn(_RUN_IS_ELSEWHERE)
        return has_ended or bool(winners)

    def _end_window(self, algorithm: Any, evaluation: bool, show: bool, show_next: bool) -> bool:
        """Under `record`, whose windows are then the iterations. Returns as `_collect` does."""
        if not settings.is_on("record"):
            return False
        from .._record.run_process import render_thread

        trial = algorithms.trial_of(algorithm)
        if trial:
            return trial.end_window(evaluation, show=show, show_next=show_next)
        target = None if routing.parent() else routing.target_for(self._origin)
        if target:
            return render_thread.of(target).end_window(evaluation, show=show, show_next=show_next)
        return False

    def _fetch(self, algorithm: Any, evaluation: bool, winners: dict[str, Winner]) -> None:
        """The videos that the runners have rendered. They were ranked by their scores alone."""
        reports = self._ask(
            _group_of(algorithm, evaluation),
            on=True,
            wanted=tuple(winners.values()),
            only={winner.runner for winner in winners.values()},
        )
        sent = {Winner(r.runner, rank): video for r in reports for rank, video in r.videos.items()}
        status.count(routing.target_for(self._origin), number=len(winners) - len(sent))
        # An evaluation comes before its iteration is counted.
        iteration = algorithm.iteration + 1 if evaluation else algorithm.iteration
        for rank, winner in winners.items():
            if winner in sent:
                clip = dataclasses.replace(
                    sent[winner].clip,
                    path=f"iteration-{iteration}.mp4",
                    evaluation=evaluation,
                    rank=rank,
                    global_step=training_step.progress().current(),
                    ended=None,
                )
                self._deliver(algorithm, clip, sent[winner].mp4)

    def _ask(self, group: Any, *, only: Iterable[int] | None = None, **asked: Any) -> list[Report]:
        remote = set(filter(self._options.has_runner, range(1, group.num_remote_env_runners() + 1)))
        if only is not None:
            remote &= set(only)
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
        for report in reports:
            for topic, problem in report.problems.items():
                warn(problem, topic=topic)
            if CANNOT_RENDER in report.problems:
                status.note(Fact.CANNOT_RENDER)
        return reports

    def _deliver(self, algorithm: Any, clip: Clip, mp4: bytes) -> None:
        trial = algorithms.trial_of(algorithm)
        target = routing.target_for(self._origin)
        if trial:
            trial.results.add(clip, mp4)
        elif target:
            publishing.publish_bytes(target, clip, mp4)
        else:
            self._results.add(clip, mp4)


def _group_of(algorithm: Any, evaluation: bool) -> Any:
    return algorithm.eval_env_runner_group if evaluation else algorithm.env_runner_group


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
    missing = sorted(runners)
    if missing:
        warn(
            f"The videos of env runners {missing} are lost: they died, or did not answer in time. "
            "Look for their errors, or raise VideoCallback's timeout_s.",
            topic="rllib runners",
        )
