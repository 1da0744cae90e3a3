"""How far training has come, where that is truly known."""

import bisect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from . import patching, process_state
from .clip import clock
from .guard import guarded

_ACTION = "follow the training step"
_SB3_CALLBACKS = "stable_baselines3.common.callbacks"
_MOST_ENV_STEPS = 10  # to one training step, which leaves room for frame skips and evaluation
_MARKS = 20_000  # the least that are remembered


def _no_model() -> None:
    return None


class _Mark(NamedTuple):
    time: int
    env_steps: int
    step: int


class Progress:
    def __init__(self) -> None:
        self.told: int | None = None  # by `set_step`
        self.model: Callable[[], Any] = _no_model
        self.logged: int | None = None  # to TensorBoard, or as a row's `global_step`
        self.leading_tag = ""  # the TensorBoard tag that has had the highest step
        self.env_steps = 0  # of training, in this process's envs and vector envs
        # A worker's clip is read a moment after it ended, when training has moved on.
        self.marks: list[_Mark] = []
        self._vector_steps: list[_Mark] = []

    @property
    def is_exact(self) -> bool:
        """Else the step is known only at the moments when it is logged."""
        return self.told is not None or self.model is not _no_model

    @property
    def uncounted(self) -> int:
        """While its envs step. SB3 counts a step only once they all have."""
        return int(getattr(self.model(), "n_envs", 0)) if self.told is None else 0

    def current(self) -> int | None:
        if self.told is not None:
            return self.told
        model = self.model()
        return self.logged if model is None else int(model.num_timesteps)

    def mark(self) -> None:
        step = self.current()
        if step is not None and not (self.marks and self.marks[-1].step == step):
            self.marks = _extended(self.marks, _Mark(clock(), self.env_steps, step))

    def count_vector_step(self, envs: int) -> None:
        """Of envs in other processes."""
        self.env_steps += envs
        self._vector_steps = _extended(self._vector_steps, _Mark(clock(), self.env_steps, 0))
        self.mark()

    def env_steps_at(self, time: int) -> int | None:
        """None if no vector env had stepped its workers by then."""
        mark = _latest(self._vector_steps, time)
        return mark.env_steps if mark else None

    def at(self, time: int, env_steps: int = 0) -> int | None:
        """The step at `time`, by when the envs are known to have taken `env_steps`."""
        mark = _latest(self.marks, time)
        return self._believed(mark.step, env_steps) if mark else None

    def on_curve(self, env_steps: int, envs: int = 1) -> int | None:
        """Where that many env steps lie among the logged ones, if `envs` envs step together."""
        marks = self.marks
        later = bisect.bisect_left(marks, env_steps, key=lambda mark: mark.env_steps)
        if later < len(marks) and marks[later].env_steps - env_steps < envs:
            return self._believed(marks[later].step, env_steps)  # the episode's own row
        first = max(0, min(later - 1, len(marks) - 2))
        pair = marks[first : first + 2]
        # One logged step gives no rate, unless it shows that the count began with this job.
        if len(pair) == 1 and pair[0].step <= pair[0].env_steps:
            pair.insert(0, _Mark(0, 0, 0))
        if len(pair) < 2 or pair[0].env_steps == pair[1].env_steps or pair[0].step > pair[1].step:
            return self._believed(marks[later - 1].step, env_steps) if later else None
        rate = (pair[1].step - pair[0].step) / (pair[1].env_steps - pair[0].env_steps)
        step = pair[0].step + rate * (env_steps - pair[0].env_steps)
        return self._believed(round(step), env_steps)

    def _believed(self, step: int, env_steps: int) -> int | None:
        counts_epochs = not self.is_exact and step * _MOST_ENV_STEPS < env_steps
        return None if counts_epochs else step


progress = process_state.part(Progress, per_run=True)


def _extended(marks: list[_Mark], mark: _Mark) -> list[_Mark]:
    """Older ones are dropped from a copy, as other threads search the list unlocked."""
    marks.append(mark)
    return marks if len(marks) < 2 * _MARKS else marks[_MARKS:]


def _latest(marks: list[_Mark], time: int) -> _Mark | None:
    later = bisect.bisect_right(marks, time, key=lambda mark: mark.time)
    return marks[later - 1] if later else None


def hook() -> None:
    learning, adding = patching.after(_learning, _ACTION), patching.after(_event_added, _ACTION)
    # Every `learn` calls this, even with no callback. Some have a `_setup_learn` of their own.
    patching.wrap_when_imported(_SB3_CALLBACKS, "BaseCallback.init_callback", learning)
    for module in ("torch.utils.tensorboard.writer", "tensorboardX.writer"):
        patching.wrap_when_imported(module, "FileWriter.add_event", adding)


def logged(step: Any) -> None:
    known = progress()
    if (whole := _whole_number(step)) is not None and whole != known.logged:
        known.logged = whole
        known.mark()


def _whole_number(value: Any) -> int | None:
    if hasattr(value, "item") and all(size == 1 for size in getattr(value, "shape", [0])):
        with guarded(_ACTION):
            value = value.item()
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else None


def _learning(_callback: Any, model: Any) -> None:
    if hasattr(model, "num_timesteps"):
        progress().model = weakref.ref(model)


def _event_added(_writer: Any, event: Any, step: Any = None, *_args: Any, **_kwargs: Any) -> None:
    """A trainer may log some tags by env step, and others by epoch or by gradient step."""
    step = _whole_number(step)
    tag = event.summary.value[0].tag if event.summary.value else ""
    if step is not None and (tag == progress().leading_tag or step >= (progress().logged or 0)):
        progress().leading_tag = tag
        logged(step)
