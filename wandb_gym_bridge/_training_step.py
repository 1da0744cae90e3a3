"""How far training has come, where that is truly known."""

from __future__ import annotations

import weakref
from types import ModuleType
from typing import Any

from . import _patching

_ACTION = "follow the training step"
_model: weakref.ref[Any] | None = None
_tensorboard_step: int | None = None


def hook() -> None:
    _patching.when_imported("stable_baselines3.common.base_class", _hook_sb3)
    _patching.when_imported("torch.utils.tensorboard.writer", _hook_tensorboard)
    _patching.when_imported("tensorboardX.writer", _hook_tensorboard)


def current() -> int | None:
    model = _model() if _model else None
    return _tensorboard_step if model is None else int(model.num_timesteps)


def forget() -> None:
    global _model, _tensorboard_step
    _model = _tensorboard_step = None


def _hook_sb3(module: ModuleType) -> None:
    _patching.wrap(module.BaseAlgorithm, "_setup_learn", _patching.after(_learning, _ACTION))


def _hook_tensorboard(module: ModuleType) -> None:
    _patching.wrap(module.FileWriter, "add_event", _patching.after(_event_added, _ACTION))


def _learning(model: Any, *_args: Any, **_kwargs: Any) -> None:
    global _model
    _model = weakref.ref(model)


def _event_added(_writer: Any, event: Any, step: Any = None, *_args: Any, **_kwargs: Any) -> None:
    global _tensorboard_step
    if step is not None:
        _tensorboard_step = int(step)
