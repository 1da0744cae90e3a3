"""How far training has come, where that is truly known."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import patching, process_state
from .clip import clock

_ACTION = "follow the training step"


class Progress:
    def __init__(self) -> None:
        self.told: int | None = None  # by `set_step`
        self.model: Callable[[], Any] = lambda: None
        self.logged: int | None = None  # to TensorBoard, or as a row's `global_step`
        # A worker's clip is read a moment after it ended, when training has moved on.
        self._timeline: deque[tuple[int, int]] = deque(maxlen=20_000)

    def current(self) -> int | None:
        if self.told is not None:
            return self.told
        model = self.model()
        return self.logged if model is None else int(model.num_timesteps)

    def mark(self) -> None:
        if (step := self.current()) is not None:
            self._timeline.append((clock(), step))

    def at(self, time: int) -> int | None:
        return next((step for when, step in reversed(self._timeline.copy()) if when <= time), None)


def hook() -> None:
    patching.when_imported("stable_baselines3.common.base_class", _hook_sb3)
    patching.when_imported("torch.utils.tensorboard.writer", _hook_tensorboard)
    patching.when_imported("tensorboardX.writer", _hook_tensorboard)


def logged(step: Any) -> None:
    if hasattr(step, "__index__") or (isinstance(step, float) and step.is_integer()):
        progress = process_state.of(Progress)
        if progress.logged != int(step):
            progress.logged = int(step)
            progress.mark()


def _hook_sb3(module: ModuleType) -> None:
    patching.wrap(module.BaseAlgorithm, "_setup_learn", patching.after(_learning, _ACTION))


def _hook_tensorboard(module: ModuleType) -> None:
    patching.wrap(module.FileWriter, "add_event", patching.after(_event_added, _ACTION))


def _learning(model: Any, *_args: Any, **_kwargs: Any) -> None:
    process_state.of(Progress).model = weakref.ref(model)


def _event_added(_writer: Any, event: Any, step: Any = None, *_args: Any, **_kwargs: Any) -> None:
    logged(step)
