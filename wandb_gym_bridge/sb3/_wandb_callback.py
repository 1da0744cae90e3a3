"""wandb's SB3 callback, with metrics that always arrive, statistics and evaluation videos."""

import logging
import os
import shutil
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import wandb
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from wandb.integration.sb3 import WandbCallback as _StockCallback

from .._core import files, patching, process_state, settings
from .._core.guard import guarded
from .._transport import routing, status
from .._wiring import lifecycle
from . import _normalization
from ._episodes import EpisodeCounter
from ._evaluation import Evaluation
from ._metrics import Metrics

_stock_logger = logging.getLogger(_StockCallback.__module__)
_METRICS = "keep SB3's metrics coming"
_BEST_MODEL = "best_model.zip"  # as `EvalCallback` names it


class WandbCallback(_StockCallback):
    """A drop-in for `wandb.integration.sb3.WandbCallback`, whose arguments come first.

    Args:
        verbose: 2 to log each save of the model.
        model_save_path: The folder in which to save the model, which is also uploaded. So is
            the best model of an `EvalCallback` beside this one.
        model_save_freq: Calls of the callback between two saves. With 0, only at the end.
        gradient_save_freq: Batches between two logs of the gradients. With 0, never.
        log: What `gradient_save_freq` logs: "gradients", "parameters", "all" or None.
        max_silent_steps: Timesteps without metrics after which the callback logs them itself.
        eval_env: An env with `render_mode="rgb_array"`, in which to record the episode that
            `evaluate_policy` would play.
        eval_every: Timesteps between two such episodes.
        eval_max_steps: The most steps in one of them. By default it is whole, but ends after
            1,000 steps if the env has no `TimeLimit` and is no Atari game.

    Raises:
        ValueError: For a bad count, or an `eval_env` that cannot render or holds several envs.

    Example:
        eval_env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
        model.learn(100_000, WandbCallback(model_save_path="model", eval_env=eval_env))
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
        eval_max_steps: int | None = None,
    ) -> None:
        count = settings.whole_number(1)
        count.check("max_silent_steps", max_silent_steps)
        count.check("eval_every", eval_every)
        if eval_max_steps is not None:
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
            self._evaluation.start(self.model, masked=bool(self.locals.get("use_masking")))
        _follow_saves(self.model, self._on_save)
        self._metrics = None
        session = lifecycle.session_of(wandb.run)
        if session and session.target in routing.live_targets():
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
        _listeners().pop(self.model, None)
        super()._on_training_end()

    def save_model(self) -> None:
        """Save and upload the model, with its statistics if it has a `VecNormalize`."""
        self.model.save(self.path)
        self._upload([Path(self.path), *self._save_statistics(Path(self.path))])
        if self.verbose > 1:
            _stock_logger.info("Saving model checkpoint to %s", self.path)

    def _on_save(self, model: Path) -> None:
        if self.model_save_path is None or model != Path(self.path):
            statistics = self._save_statistics(model)
            if self.model_save_path is not None and model.name == _BEST_MODEL:
                self._upload([model, *statistics])

    def _save_statistics(self, model: Path) -> list[Path]:
        normalizer = self.model.get_vec_normalize_env()
        if normalizer:
            path = _normalization.beside(model)
            with guarded("save", str(path), "The model will not work without these statistics."):
                _normalization.save(normalizer, path)
                return [path]
        return []

    def _upload(self, paths: list[Path]) -> None:
        """As copies, since `wandb.save` takes a path for a pattern, and so misses `runs/[a]`."""
        for path in paths:
            with guarded("upload", str(path), "The file is left where it is."):
                assert wandb.run, "the run has been finished"
                copy = Path(wandb.run.dir, path.name)
                files.replace(shutil.copyfile(path, files.draft_in(copy.parent)), copy)
                wandb.save(copy, base_path=copy.parent)

    def _deliver_evaluation(self, evaluation: Evaluation) -> None:
        target = routing.target_for(asked=True)
        if target:
            cure = "Check that eval_env has the training env's spaces and wrappers."
            with guarded("record an evaluation episode", cure=cure) as attempt:
                evaluation.record(self.model, target)
            if attempt.failed:
                status.count(target)


# By model. Nothing is put on the model, as SB3 would save that too.
_listeners = process_state.part(weakref.WeakKeyDictionary[Any, weakref.WeakMethod[Any]])


def _follow_saves(model: BaseAlgorithm, listener: Callable[[Path], None]) -> None:
    """Tell `listener` whenever the model is saved, by whichever callback."""
    _listeners()[model] = weakref.WeakMethod(listener)
    if patching.active:
        patching.wrap(BaseAlgorithm, "save", patching.after(_saved, "follow a saved model"))


def _saved(model: BaseAlgorithm, path: Any, *_args: Any, **_kwargs: Any) -> None:
    reference = _listeners().get(model)
    listener = reference() if reference else None
    if listener and isinstance(path, str | os.PathLike):  # else it is an open file
        listener(Path(path if Path(path).suffix else f"{path}.zip"))  # as SB3 names it
