"""Makes sure that SB3's logger is dumped, and that its dumps reach the run."""

import time
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import (
    KVWriter,
    TensorBoardOutputFormat,
)
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import safe_mean

from .._core import phrases
from .._core.guard import guarded, warn
from .._delivery.session import Session
from .._wandb import internals
from ._values import for_row

_MEANWHILE = "The callback logs them in the meantime."


class Metrics(KVWriter):
    """For one `learn()`. It sits among the logger's outputs, and so sees every dump."""

    def __init__(
        self, model: BaseAlgorithm, session: Session, log_interval: int | None, max_silence: int
    ) -> None:
        self._model = model
        self._session = session
        self._log_interval = log_interval
        self._max_silence = max_silence
        self._off_policy = isinstance(model, OffPolicyAlgorithm)
        self._on_policy = isinstance(model, OnPolicyAlgorithm)
        self._start = model.num_timesteps
        self._last_dump = model.num_timesteps
        self._episodes_at_dump = model._episode_num
        self._keys_at_dump: set[str] = set()
        self._rollouts = -1
        self._intervened = False
        self._direct = not self._is_synced()
        self._leave_logger()  # an earlier `learn()` may have ended in an error
        model.logger.output_formats.append(self)
        self._warn_of_rare_rollout_dumps()

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0
    ) -> None:
        with guarded("log SB3's metrics"):
            if "time/fps" in key_values:  # else it is another callback's dump
                self._last_dump = self._model.num_timesteps
                self._episodes_at_dump = self._model._episode_num
                self._keys_at_dump = set(key_values)
            if self._direct and not self._session.closed:
                self._log(key_values, key_excluded, step)

    def _log(self, values: dict[str, Any], excluded: dict[str, Any], step: int) -> None:
        row = {}
        for key, value in values.items():
            if key.startswith("time/") or "tensorboard" not in (excluded[key] or ()):
                with guarded("log SB3's value", key, "Check its type and its shape."):
                    row[key] = for_row(self._session, key, value)
        if row:  # even if it has only a video, which joins it on the way
            plain = {key: value for key, value in row.items() if value is not None}
            self._session.add_metrics({**plain, "global_step": step})

    def close(self) -> None:
        pass

    def on_rollout_start(self) -> None:
        # On-policy, a healthy run has just dumped, however long its rollouts are.
        self._rollouts += 1
        if self._on_policy and self._silence >= self._max_silence:
            self._dump()

    def on_step(self, variables: dict[str, Any]) -> None:
        if self._off_policy and self._silence >= self._max_silence:
            every = self._log_interval
            before = self._model._episode_num
            after = before + sum(variables["dones"])
            sb3_is_about_to = every and after // every > before // every
            if not sb3_is_about_to:
                self._dump()

    def on_end(self, *, incomplete: bool) -> None:
        """A healthy run gets no last dump, so that its rows are those of wandb's callback."""
        self._rollouts += 1
        pending = self._model.logger.name_to_value  # from the training after the last dump
        never_dumped = self._last_dump == self._start
        if never_dumped or self._intervened or self._direct or incomplete:
            if self._silence and (self._on_policy or self._off_policy):
                self._dump(explain=never_dumped)
            elif pending and self._keys_at_dump.isdisjoint(pending):
                self._model.logger.dump(self._model.num_timesteps)
        self._leave_logger()

    @property
    def _silence(self) -> int:
        return self._model.num_timesteps - self._last_dump

    def _dump(self, *, explain: bool = True) -> None:
        model: Any = self._model
        if explain:
            warn(f"SB3 logged no metrics: {self._cause()} {_MEANWHILE}", topic="log_interval")
        self._intervened = True
        self._last_dump = model.num_timesteps  # even if the logger is disabled
        # It was private before SB3 2.6, and on-policy a part of `learn` before 2.3.
        dump = getattr(model, "dump_logs", None) or getattr(model, "_dump_logs", None)
        if dump is None:
            _dump_rollouts(model)
        elif self._on_policy:
            dump(self._rollouts)
        else:
            dump()

    def _cause(self) -> str:
        if self._log_interval is None:
            return "log_interval=None turns them off. Pass a number to learn()."
        if self._on_policy:
            return (
                f"log_interval={self._log_interval} counts rollouts, so it dumps every "
                f"{self._log_interval * self._rollout_steps:,} steps. "
                "Pass log_interval=1 to learn()."
            )
        ended = self._model._episode_num - self._episodes_at_dump
        how_many = f"only {ended}" if ended else "none"
        envs = phrases.count(self._model.n_envs, "env")
        cure = "Lower log_interval." if ended else "Shorten the episodes, as with a TimeLimit."
        return (
            f"log_interval={self._log_interval} counts episodes, and "
            f"{how_many} ended in {self._silence:,} steps over {envs}. {cure}"
        )

    @property
    def _rollout_steps(self) -> int:
        return int(getattr(self._model, "n_steps", 0)) * self._model.n_envs

    def _warn_of_rare_rollout_dumps(self) -> None:
        if not self._on_policy or self._log_interval in (None, 1):
            return
        steps = self._model._total_timesteps - self._start
        between = self._log_interval or 0
        silence = (between - 1) * self._rollout_steps  # before the rollout that ends in a dump
        if silence >= min(steps, self._max_silence):
            warn(f"SB3 will be silent for long: {self._cause()} {_MEANWHILE}", topic="log_interval")

    def _is_synced(self) -> bool:
        outputs = self._model.logger.output_formats
        writers = [out.writer for out in outputs if isinstance(out, TensorBoardOutputFormat)]
        session = self._session
        # A writer is synced only by the run that was live when it was made.
        if any(
            internals.is_patched(writer)
            and (writer.log_dir in session.tensorboard or session.target.predates_import)
            for writer in writers
        ):
            return True
        if session.run.settings.sync_tensorboard:
            cause = (
                "SB3's logger was made before wandb.init, so its writer is not synced. "
                "Call wandb.init first."
                if writers
                else "sync_tensorboard=True has no writer to sync. "
                'Pass tensorboard_log="runs" to the model.'
            )
            warn(f"{cause} The callback logs SB3's metrics directly in the meantime.")
        return False

    def _leave_logger(self) -> None:
        outputs = self._model.logger.output_formats
        outputs[:] = [output for output in outputs if not isinstance(output, Metrics)]


def _dump_rollouts(model: Any) -> None:
    episodes = model.ep_info_buffer
    if episodes:
        for key, field in (("rollout/ep_rew_mean", "r"), ("rollout/ep_len_mean", "l")):
            model.logger.record(key, safe_mean([episode[field] for episode in episodes]))
    seconds = max(time.time_ns() - model.start_time, 1) / 1e9
    steps = model.num_timesteps - model._num_timesteps_at_start
    model.logger.record("time/fps", int(steps / seconds))
    model.logger.dump(model.num_timesteps)
