"""wandb's SB3 callback, with metrics that always arrive, statistics and evaluation videos."""

from __future__ import annotations

import os
from typing import Any, Literal

import gymnasium as gym
import wandb
from stable_baselines3.common.vec_env import VecEnv
from wandb.integration.sb3 import WandbCallback as _StockCallback

from .. import _publish, _runtime, _settings
from .._guard import guarded
from . import _normalization
from ._episodes import EpisodeCounter
from ._evaluation import Evaluation
from ._metrics import Metrics

_METRICS = "keep SB3's metrics coming"


class WandbCallback(_StockCallback):
    """A drop-in for `wandb.integration.sb3.WandbCallback`, whose arguments come first.

    Args:
        max_silent_steps: Timesteps without metrics after which the callback logs them itself.
        eval_env: An env with `render_mode="rgb_array"`, in which to film one episode.
        eval_every: Timesteps between two such episodes.
        eval_max_steps: The most steps in one of them.
    """

    def __init__(
        self,
        verbose: int = 0,
        model_save_path: str | None = None,
        model_save_freq: int = 0,
        gradient_save_freq: int = 0,
        log: Literal["gradients", "parameters", "all"] | None = "all",
        *,
        max_silent_steps: int = 10_000,
        eval_env: gym.Env[Any, Any] | VecEnv | None = None,
        eval_every: int = 10_000,
        eval_max_steps: int = 1_000,
    ) -> None:
        count = _settings.whole_number(1)
        count.check("max_silent_steps", max_silent_steps)
        count.check("eval_every", eval_every)
        count.check("eval_max_steps", eval_max_steps)
        self._evaluation = None
        if eval_env is not None:
            self._evaluation = Evaluation(eval_env, eval_every, eval_max_steps)
        super().__init__(verbose, model_save_path, model_save_freq, gradient_save_freq, log)
        self._max_silent_steps = max_silent_steps
        self._episodes = EpisodeCounter()
        self._metrics: Metrics | None = None

    def _on_training_start(self) -> None:
        super()._on_training_start()
        if self._evaluation:
            self._evaluation.start(self.model)
        self._metrics = None
        session = _runtime.session_of(wandb.run)
        if session and session.target in _publish.live_targets():
            with guarded(_METRICS):
                self._episodes.start(self.model)
                log_interval = self.locals.get("log_interval")
                self._metrics = Metrics(self.model, session, log_interval, self._max_silent_steps)

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        if self._metrics:
            with guarded(_METRICS):
                self._metrics.on_rollout_start()

    def _on_step(self) -> bool:
        if self._metrics:
            with guarded(_METRICS):
                self._episodes.on_step(self.model, self.locals)
                self._metrics.on_step(self.locals)
        if self._evaluation and self._evaluation.is_due(self.num_timesteps):
            self._deliver_evaluation(self._evaluation)
        return super()._on_step()

    def _on_training_end(self) -> None:
        if self._metrics:
            with guarded(_METRICS):
                self._metrics.on_end(incomplete=self._episodes.supplied)
        super()._on_training_end()

    def save_model(self) -> None:
        super().save_model()
        normalizer = self.model.get_vec_normalize_env()
        if normalizer is None:
            return
        path = os.path.join(os.path.dirname(self.path), _normalization.FILE_NAME)
        with guarded("save", path, "The model will not work without these statistics."):
            _normalization.save(normalizer, path)
            wandb.save(path, base_path=self.model_save_path)

    def _deliver_evaluation(self, evaluation: Evaluation) -> None:
        if target := _publish.target_for(asked=True):
            cure = "Check that eval_env has the training env's spaces and wrappers."
            with guarded("film an evaluation episode", cure=cure) as attempt:
                evaluation.film(self.model, target)
            _publish.count(target, number=attempt.failed)
