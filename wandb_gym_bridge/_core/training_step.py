"""How far training has come, where that is truly known."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import patching, process_state
from .clip import clock
from .guard import guarded

_ACTION = "follow the training step"
_MOST_ENV_STEPS = 10  # to one training step, which leaves room for frame skips and evaluation


def _no_model() -> None:
    return None


class Progress(process_state.PerRun):
    def __init__(self) -> None:
        self.told: int | None = None  # by `set_step`
        self.model: Callable[[], Any] = _no_model
        self.logged: int | None = None  # to TensorBoard, or as a row's `global_step`
        self.leading_tag = ""  # the TensorBoard tag that has had the highest step
        self.env_steps = 0  # of the envs that `record` follows in this process
        # A worker's clip is read a moment after it ended, when training has moved on.
        self._timeline: deque[tuple[int, int]] = deque(maxlen=20_000)

    def current(self) -> int | None:
        if self.told is not None:
            return self.told
        model = self.model()
        return self.logged if model is None else int(model.num_timesteps)

    def mark(self) -> None:
        step = self.current()
        if step is not None and not (self._timeline and self._timeline[-1][1] == step):
            self._timeline.append((clock(), step))

    def at(self, time: int, env_steps: int = 0) -> int | None:
        """The step at `time`, by when the envs are known to have taken `env_steps`."""
        step = next((step for when, step in reversed(self._timeline.copy()) if when <= time), None)
        is_guess = self.told is None and self.model is _no_model
        if step is not None and is_guess and step * _MOST_ENV_STEPS < env_steps:
            return None  # it counts epochs or iterations
        return step


def hook() -> None:
    patching.when_imported("stable_baselines3.common.callbacks", _hook_sb3)
    patching.when_imported("torch.utils.tensorboard.writer", _hook_tensorboard)
    patching.when_imported("tensorboardX.writer", _hook_tensorboard)


def logged(step: Any) -> None:
    progress = process_state.of(Progress)
    if (whole := _whole_number(step)) is not None and whole != progress.logged:
        progress.logged = whole
        progress.mark()


def _whole_number(value: Any) -> int | None:
    if hasattr(value, "item") and all(size == 1 for size in getattr(value, "shape", [0])):
        with guarded(_ACTION):
            value = value.item()
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else None


def _hook_sb3(module: ModuleType) -> None:
    # Every `learn` calls this, even with no callback. Some have a `_setup_learn` of their own.
    patching.wrap(module.BaseCallback, "init_callback", patching.after(_learning, _ACTION))


def _hook_tensorboard(module: ModuleType) -> None:
    patching.wrap(module.FileWriter, "add_event", patching.after(_event_added, _ACTION))


def _learning(_callback: Any, model: Any) -> None:
    if hasattr(model, "num_timesteps"):
        process_state.of(Progress).model = weakref.ref(model)


def _event_added(_writer: Any, event: Any, step: Any = None, *_args: Any, **_kwargs: Any) -> None:
    """A trainer may log some tags by env step, and others by epoch or by gradient step."""
    progress, step = process_state.of(Progress), _whole_number(step)
    tag = event.summary.value[0].tag if event.summary.value else ""
    if step is not None and (tag == progress.leading_tag or step >= (progress.logged or 0)):
        progress.leading_tag = tag
        logged(step)
