"""The callback. RLlib makes one for the algorithm, and one for each env runner."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from .. import _files, _publish, _settings
from .._clip import Clip, Origin
from .._delivery import labels
from .._guard import guarded, warn
from .._publish import Fact
from .._ranking import Extremes
from ._runner import Options, Report, call_camera, camera_of

_ACTION = "collect RLlib's videos"


class VideoCallback(RLlibCallback):
    """Logs each iteration's best and worst episode, over all env runners, as videos.

    For options, pass `functools.partial(VideoCallback, ...)` to `config.callbacks`.

    Args:
        every_n_iterations: Record in every Nth iteration only.
        env_runner_indices: The `worker_index` of each runner that records; by default all.
        env_indices: The sub-envs of a runner that record; by default all.
        max_height: Taller frames are scaled down to this.
        max_frames: A longer episode's video stops here. Its return is still the whole one.
        timeout_s: How long to wait for the runners' answers.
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
    ) -> None:
        _settings.whole_number(1).check("every_n_iterations", every_n_iterations)
        _settings.whole_number(1).check("max_frames", max_frames)
        _settings.AMOUNT.check("timeout_s", timeout_s)
        if max_height is not None:
            _settings.KINDS["max_height"].check("max_height", max_height)
        self._options = Options(
            every_n_iterations,
            _indices("env_runner_indices", env_runner_indices),
            _indices("env_indices", env_indices),
            max_height,
            max_frames,
        )
        self._timeout = timeout_s
        self._origin = Origin.here()
        self._recording = self._evaluating = every_n_iterations == 1
        self._last_evaluated = 0
        self._for_result: dict[str, Any] = {}

    # On the env runners.

    def on_episode_start(self, *, env_runner: Any, env: Any, env_index: int, **_: Any) -> None:  # type: ignore[override]
        camera_of(env_runner, self._options).start(env, env_index)

    def on_episode_step(self, *, env_runner: Any, env: Any, env_index: int, **_: Any) -> None:  # type: ignore[override]
        camera_of(env_runner, self._options).step(env, env_index)

    def on_episode_end(self, *, env_runner: Any, episode: Any, env_index: int, **rest: Any) -> None:  # type: ignore[override]
        chunks = [*(rest.get("prev_episode_chunks") or ()), episode]
        camera_of(env_runner, self._options).end(env_index, chunks)

    # On the algorithm.

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        _publish.note(Fact.RLLIB_CALLBACK)
        if not algorithm.config.enable_env_runner_and_connector_v2:
            raise ValueError("VideoCallback needs RLlib's new API stack, which is the default.")

    def on_checkpoint_loaded(self, *, algorithm: Any, **_: Any) -> None:
        with guarded(_ACTION):
            self._prepare_next_iteration(algorithm)

    def on_env_runners_recreated(self, *, env_runner_indices: list[int], **_: Any) -> None:
        _warn_of_missing(env_runner_indices)

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **_: Any) -> None:
        with guarded(_ACTION):
            # If no episode ended, go on: episodes longer than an iteration must show too.
            if not self._recording or self._collect(algorithm, evaluation=False):
                self._prepare_next_iteration(algorithm)
        result.update(self._for_result)
        self._for_result = {}

    def on_evaluate_start(self, *, algorithm: Any, **_: Any) -> None:
        every = self._options.every_n_iterations
        due = every == 1 or (algorithm.iteration + 1) // every > self._last_evaluated // every
        if due != self._evaluating and algorithm.eval_env_runner_group:
            self._evaluating = due
            with guarded(_ACTION):
                self._ask(algorithm.eval_env_runner_group, "switch", due)

    def on_evaluate_end(self, *, algorithm: Any, **_: Any) -> None:
        if self._evaluating and algorithm.eval_env_runner_group:
            self._last_evaluated = algorithm.iteration + 1
            with guarded(_ACTION):
                self._collect(algorithm, evaluation=True)

    def _prepare_next_iteration(self, algorithm: Any) -> None:
        due = (algorithm.iteration + 1) % self._options.every_n_iterations == 0
        if due != self._recording:
            self._recording = due
            self._ask(algorithm.env_runner_group, "switch", due)

    def _collect(self, algorithm: Any, *, evaluation: bool) -> bool:
        """Rank by the returns alone, then fetch the winners. Returns whether there were any."""
        group = algorithm.eval_env_runner_group if evaluation else algorithm.env_runner_group
        contest: Extremes[tuple[int, str]] = Extremes()
        for report in self._ask(group, "report_returns"):
            for local_rank, score in report.returns.items():
                contest.add(score, (report.runner, local_rank))
        winners = contest.winners()
        if not winners:
            return False
        name = f"iteration-{algorithm.iteration + evaluation}"  # evaluation precedes the count
        holders = {runner for runner, _ in winners.values()}
        reports = self._ask(group, "report_clips", list(winners.values()), name, only=holders)
        clips = {(r.runner, rank): clip for r in reports for rank, clip in r.clips.items()}
        for rank, winner in winners.items():
            if winner in clips:
                clip, mp4 = clips[winner]
                clip = dataclasses.replace(clip, evaluation=evaluation, rank=rank)
                self._deliver(algorithm, clip, mp4)
            else:
                _publish.count(_publish.target_for(self._origin))
        return True

    def _ask(
        self, group: Any, method: str, *arguments: Any, only: Iterable[int] | None = None
    ) -> list[Report]:
        remote = set(range(1, group.num_remote_env_runners() + 1))
        for chosen in (self._options.env_runner_indices, only):
            remote &= remote if chosen is None else set(chosen)
        call = functools.partial(
            call_camera, options=self._options, method=method, arguments=arguments
        )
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
            if report.problem:
                warn(report.problem, topic="rllib filming")
                _publish.note(Fact.CANNOT_RENDER)
        return reports

    def _deliver(self, algorithm: Any, clip: Clip, mp4: bytes) -> None:
        if target := _publish.target_for(self._origin):
            file = _files.draft_in(target.outbox.scratch())
            try:
                file.write_bytes(mp4)
                _publish.publish(clip, self._origin, file=str(file))
            finally:
                file.unlink(missing_ok=True)
        elif algorithm._storage:  # only Tune sets it, and there a logging actor owns the run
            from ._portable import PortableVideo

            key = labels.key_for(clip, _settings.current().key)
            self._for_result[key] = PortableVideo(mp4, labels.caption_for(clip))
        else:
            _settings.hint(
                "RLlib's videos have no run to go to. Call wandb.init(monitor_gym=True) "
                "in the driver, or use Tune with its WandbLoggerCallback."
            )


def _indices(name: str, given: Iterable[int] | None) -> frozenset[int] | None:
    if given is None:
        return None
    if not isinstance(given, Iterable):
        raise ValueError(f"{name} must be a list of whole numbers, not {given!r}")
    indices = frozenset(given)
    for index in indices:
        _settings.whole_number(0).check(f"each of {name}", index)
    return indices


def _warn_of_missing(runners: Iterable[int]) -> None:
    if missing := sorted(runners):
        warn(
            f"The videos of env runners {missing} are lost: they died, or did not answer in time. "
            "Look for their errors, or raise VideoCallback's timeout_s.",
            topic="rllib runners",
        )
