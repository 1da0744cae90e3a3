"""Makes sure that SB3's logger is dumped, and that its dumps reach the run."""

import numbers
import sys
import time
from typing import Any

import numpy as np
import wandb
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import (
    Figure,
    HParam,
    Image,
    KVWriter,
    TensorBoardOutputFormat,
    Video,
)
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import safe_mean
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecMonitor,
    is_vecenv_wrapped,
)
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from .._core.guard import guarded, warn
from .._delivery.session import Session
from .._media.frames import FrameConverter, as_array
from .._sources.log_video import log_video
from .._wandb import internals

_MEANWHILE = "The callback logs them in the meantime."


class Metrics(KVWriter):
    """For one `learn()`. It sits among the logger's outputs, and so sees every dump."""

    def __init__(
        self, model: BaseAlgorithm, session: Session, log_interval: int | None, max_silence: int
    ) -> None:
        self._model, self._session = model, session
        self._log_interval, self._max_silence = log_interval, max_silence
        self._off_policy = isinstance(model, OffPolicyAlgorithm)
        self._on_policy = isinstance(model, OnPolicyAlgorithm)
        self._start = self._last_dump = model.num_timesteps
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
            every, done = self._log_interval, self._model._episode_num
            sb3_is_about_to = every and (done + sum(variables["dones"])) // every > done // every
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
        if dump := getattr(model, "dump_logs", None) or getattr(model, "_dump_logs", None):
            dump(*([self._rollouts] if self._on_policy else []))
        else:
            _dump_rollouts(model)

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
        envs = self._model.n_envs
        cure = "Lower log_interval." if ended else "Shorten the episodes, as with a TimeLimit."
        return (
            f"log_interval={self._log_interval} counts episodes, and "
            f"{f'only {ended}' if ended else 'none'} ended in {self._silence:,} steps over "
            f"{envs} env{'s' * (envs != 1)}. {cure}"
        )

    @property
    def _rollout_steps(self) -> int:
        return int(getattr(self._model, "n_steps", 0)) * self._model.n_envs

    def _warn_of_rare_rollout_dumps(self) -> None:
        if not self._on_policy or self._log_interval in (None, 1):
            return
        rollouts = -(-(self._model._total_timesteps - self._start) // self._rollout_steps)
        between = self._log_interval or 0
        if between > rollouts or (between - 1) * self._rollout_steps >= self._max_silence:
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
    if episodes := model.ep_info_buffer:
        for key, field in (("rollout/ep_rew_mean", "r"), ("rollout/ep_len_mean", "l")):
            model.logger.record(key, safe_mean([episode[field] for episode in episodes]))
    seconds = max(time.time_ns() - model.start_time, 1) / 1e9
    steps = model.num_timesteps - model._num_timesteps_at_start
    model.logger.record("time/fps", int(steps / seconds))
    model.logger.dump(model.num_timesteps)


class EpisodeCounter:
    """For envs with no `Monitor`, fills the buffer from which SB3 derives `rollout/`."""

    def __init__(self) -> None:
        self.supplied = False
        self._needed = False
        self._counted_until = -1
        self._returns = self._lengths = np.zeros(0)

    def start(self, model: BaseAlgorithm) -> None:
        env = model.env
        assert env is not None
        can_ask = isinstance(env.unwrapped, DummyVecEnv | SubprocVecEnv)
        monitors = (Monitor, RecordEpisodeStatistics) if can_ask else ()
        self._needed = not is_vecenv_wrapped(env, VecMonitor) and not any(
            any(env.env_is_wrapped(monitor)) for monitor in monitors
        )
        if self._needed and can_ask:  # any other VecEnv may report episodes in its own way
            self._explain(model)
        if model.num_timesteps != self._counted_until or len(self._returns) != env.num_envs:
            # A model that goes on learning may be in mid-episode, with a sum that we missed.
            self._returns = np.full(env.num_envs, np.nan if model.num_timesteps else 0.0)
            self._lengths = np.zeros(env.num_envs)

    def on_step(self, model: BaseAlgorithm, variables: dict[str, Any]) -> None:
        if not self._needed or "dones" not in variables:
            return
        normalizer = model.get_vec_normalize_env()
        self._returns += normalizer.get_original_reward() if normalizer else variables["rewards"]
        self._lengths += 1
        self._counted_until = model.num_timesteps
        for index in np.flatnonzero(variables["dones"]):
            total, length = float(self._returns[index]), int(self._lengths[index])
            self._returns[index] = self._lengths[index] = 0
            if "episode" not in variables["infos"][index] and not np.isnan(total):
                self._explain(model)
                assert model.ep_info_buffer is not None
                model.ep_info_buffer.append({"r": round(total, 6), "l": length})

    def _explain(self, model: BaseAlgorithm) -> None:
        self.supplied = True
        warn(
            f"The VecEnv of {model.n_envs} has no Monitor, so SB3 logs no rollout/ values. "
            "Wrap it in VecMonitor, inside any VecNormalize. "
            "The callback counts episodes in the meantime."
        )


def for_row(session: Session, key: str, value: Any) -> Any:
    """As W&B's own type. None for a value that goes to the run by another way."""
    if isinstance(value, numbers.Real | str):
        return value
    if isinstance(value, Video):  # as any clip, it joins the next row, which is this one
        batches = as_array(value.frames).swapaxes(0, 1)
        return log_video((_picture(batch, "NCHW") for batch in batches), key, value.fps, None)
    if isinstance(value, HParam):
        hparams = dict(value.hparam_dict)
        return session.thread.tell(lambda: session.run.config.setdefaults(hparams))
    if isinstance(value, Image):
        if isinstance(value.image, str):
            return wandb.Image(value.image)
        import PIL.Image  # given an array, wandb would stretch its contrast

        pixels = FrameConverter(key)(_picture(as_array(value.image), value.dataformats))
        return wandb.Image(PIL.Image.fromarray(pixels))
    if isinstance(value, Figure):
        image = wandb.Image(value.figure)
        if value.close and (pyplot := sys.modules.get("matplotlib.pyplot")):
            pyplot.close(value.figure)
        return image
    if hasattr(value, "shape"):
        array = as_array(value)
        return array.item() if array.size == 1 else wandb.Histogram(array.ravel().tolist())
    return None  # as for TensorBoard, which shows no other type


def _picture(array: Any, axes: str) -> Any:
    """Height, width and channels, with a batch laid out as a grid."""
    for axis in set("NC") - set(axes.upper()):
        array, axes = array[np.newaxis], axis + axes
    return tile_images(array.transpose([axes.upper().index(axis) for axis in "NHWC"]))
