"""The training step: where a moment lies on the script's own curve.

The script's thread notes each count and each logged row, with its time. `Progress.step_at` is
the one rule that turns the time at which an episode ended into its step.
"""

import bisect
import dataclasses
import sys
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import patching, process_state
from .clip import Clip, clock
from .guard import guarded
from .patching import Function

_ACTION = "follow the training step"
_SB3 = "stable_baselines3.common"
MARKS = 50_000  # the least that are remembered. A worker's episodes come a few seconds late


class Step(NamedTuple):
    number: int | None = None
    after: int | None = None  # with no number: the last step that was logged before
    is_final: bool = True  # else a row that is yet to be logged will give the number


class _Mark(NamedTuple):
    time: int
    step: int | None


class _Marks:
    """Oldest first. Other threads search them unlocked, so old ones are dropped from a copy."""

    def __init__(self) -> None:
        # Not pairs: one for each step would have the script's garbage collector run far more.
        self._columns: tuple[list[int], list[int | None]] = [], []
        self.last_step: int | None = None
        self.forgotten_until = -1

    @property
    def last(self) -> _Mark | None:
        times, steps = self._columns
        index = len(times) - 1
        return _Mark(times[index], steps[index]) if times else None

    def add(self, step: int | None, time: int) -> None:
        times, steps = self._columns
        steps[len(times) :] = [step]  # first, and in place of one that Ctrl-C left with no time
        times.append(time)
        self.last_step = step
        if len(times) >= 2 * MARKS:
            self.forgotten_until = times[MARKS]
            self._columns = times[MARKS:], steps[MARKS:]

    def until(self, time: int) -> _Mark | None:
        """The last at or before that time."""
        times, steps = self._columns
        later = bisect.bisect_right(times, time)
        return _Mark(times[later - 1], steps[later - 1]) if later else None

    def since(self, time: int) -> _Mark | None:
        """The first at or after that time."""
        times, steps = self._columns
        later = bisect.bisect_left(times, time)
        return _Mark(times[later], steps[later]) if later < len(times) else None


class Progress:
    def __init__(self) -> None:
        self.env_steps = 0  # of training, in this process's envs and vector envs
        self._counts = _Marks()  # by `set_step` or SB3. Each holds until the next
        self._rows = _Marks()  # each holds for what came before it
        self._vector_steps = _Marks()  # `env_steps`, for episodes that end in workers
        self.has_iterations = False  # RLlib's, whose results count in place of the script's rows
        self.on_event: Callable[[], None] = lambda: None  # after one of TensorBoard's gave a step
        self._is_told = False
        self._model: Callable[[], Any] = lambda: None
        self._has_global_step = False
        self.is_from_tensorboard = False
        self._leading_tag: str | None = None  # of TensorBoard's, that which had the highest step

    def step_at(self, time: int) -> Step:
        """The count at that time, or else the step of the first row logged at or after it."""
        if time < max(self._counts.forgotten_until, self._rows.forgotten_until):
            return Step()
        count = self._counts.until(time)
        if count and count.step is not None:
            return Step(count.step)
        row = self._rows.since(time)
        if row:
            return Step(row.step)
        return Step(after=self._last_logged(), is_final=False)

    def current(self) -> int | None:
        """The latest step that is known."""
        step = self.step_at(clock())
        return step.after if step.number is None else step.number

    @property
    def is_given_to_log(self) -> bool:
        """Whether the steps are those of the script's `log` calls, and so need no key of ours."""
        has_rows = self._last_logged() is not None
        return has_rows and not self.is_from_tensorboard and self._counts.last is None

    def env_steps_at(self, time: int) -> int | None:
        """None if no vector env had stepped its workers by then."""
        mark = self._vector_steps.until(time)
        return mark.step if mark else None

    def tell(self, step: int) -> None:
        self._is_told = True
        self._count(step)

    def count_vector_step(self, envs: int) -> None:
        """Of envs in other processes. Those of an evaluation count as none."""
        self.env_steps += envs
        self._vector_steps.add(self.env_steps, clock())

    def leading_axis(self, axes: Mapping[str, Any], is_late: bool) -> str | None:
        """The key of a row's highest count. None if that goes back, as a count of epochs does."""
        leader = None
        highest = 0 if is_late or self.has_iterations else self._last_logged() or 0
        for key, value in axes.items():
            number = _whole_number(value)
            if number is not None and number >= highest:
                leader, highest = key, number
        return leader

    def row_logged(self, global_step: Any, step: int | None = None, commit: bool = True) -> None:
        """One of the script's own. `step` is its `step=`, which counts if it has no other."""
        if self.has_iterations:
            return
        number = _whole_number(global_step)
        last = self._last_logged()
        if number is not None:
            self._has_global_step = True
            self._log(number)
        elif step is not None and not self._has_global_step and step >= (last or 0):
            self._log(step)
        elif last is None and commit:  # so far, the script has no steps of its own
            self._log(None)

    def tensorboard_event(self, tag: str, step: Any) -> None:
        """A trainer may log some tags by env step, and others by epoch or by gradient step."""
        number = _whole_number(step)
        if number is None:
            return
        if tag == self._leading_tag or number >= (self._last_logged() or 0):
            self._leading_tag = tag
            self.is_from_tensorboard = True
            self.row_logged(number)
            self.on_event()

    def tensorboard_row(self, global_step: Any, timestamp: float) -> None:
        """wandb makes it seconds after its event, which counts if we did not see that."""
        number = _whole_number(global_step)
        if self._leading_tag is None and number is not None and not self.has_iterations:
            then = clock() - int(max(0, time.time() - timestamp) * 1e9)
            last = self._rows.last
            self._has_global_step = self.is_from_tensorboard = True
            self._rows.add(number, max(then, last.time if last else 0))

    def iteration_begins(self) -> None:
        """RLlib's. Its episodes wait for the step of its result."""
        self.has_iterations = True
        if not self._is_told:
            self._count(None)

    def iteration_ends(self, step: int) -> None:
        """That step also holds until the next begins, as for an evaluation between the two."""
        self.has_iterations = True
        self._log(step)
        if not self._is_told:
            self._count(step)

    def sb3_begins(self, model: Any) -> None:
        if self._counts.last is None:
            self._log(model.num_timesteps)  # for an evaluation before any training
        self._model = weakref.ref(model, self._sb3_is_gone)
        self.sb3_steps(0)

    def sb3_steps(self, envs: int) -> None:
        """Before its envs step. SB3 itself counts a step only once they all have."""
        model = self._model()
        if model is not None and not self._is_told:
            self._count(int(model.num_timesteps) + envs)

    def _sb3_is_gone(self, _reference: object) -> None:
        if not self._is_told:
            self._count(None)

    def _count(self, step: int | None) -> None:
        if step != self._counts.last_step or self._counts.last is None:
            self._counts.add(step, clock())

    def _log(self, step: int | None) -> None:
        self._rows.add(step, clock())

    def _last_logged(self) -> int | None:
        return self._rows.last_step


progress = process_state.part(Progress, per_run=True)


def with_step(clip: Clip) -> Clip:
    """As far as this process knows it by now."""
    if clip.ended is None or clip.global_step is not None:
        return clip
    step = progress().step_at(clip.ended)
    ended = None if step.is_final else clip.ended
    return dataclasses.replace(clip, global_step=step.number, after_step=step.after, ended=ended)


def hook() -> None:
    wrap = patching.wrap_when_imported
    # Every `learn` calls this, even with no callback. Some have a `_setup_learn` of their own.
    wrap(f"{_SB3}.callbacks", "BaseCallback.init_callback", patching.after(_learning, _ACTION))
    wrap(f"{_SB3}.vec_env.base_vec_env", "VecEnv.step", _wrap_sb3_step)
    for module in ("torch.utils.tensorboard.writer", "tensorboardX.writer"):
        wrap(module, "FileWriter.add_event", patching.after(_event_added, _ACTION))
    # Some trainers, such as skrl, make their own events.
    writing = patching.after(_event_written, _ACTION)
    wrap("tensorboard.summary.writer.event_file_writer", "EventFileWriter.add_event", writing)


def _whole_number(value: Any) -> int | None:
    if hasattr(value, "item") and all(size == 1 for size in getattr(value, "shape", [0])):
        with guarded(_ACTION):
            value = value.item()
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else None


def _learning(_callback: Any, model: Any) -> None:
    if _whole_number(getattr(model, "num_timesteps", None)) is not None:
        progress().sb3_begins(model)


def _wrap_sb3_step(original: Function) -> Function:
    guard = guarded(_ACTION)

    def step(env: Any, *args: Any, **kwargs: Any) -> Any:  # too hot for `patching.before`
        if sys._getframe(1).f_code.co_name == "collect_rollouts":
            with guard:
                progress().sb3_steps(env.num_envs)
        return original(env, *args, **kwargs)

    return step


def _event_added(_writer: Any, event: Any, step: Any = None, *_args: Any, **_kwargs: Any) -> None:
    tag = event.summary.value[0].tag if event.summary.value else ""
    progress().tensorboard_event(tag, step)


def _event_written(writer: Any, event: Any) -> None:
    """Here an event with no step looks like one at step 0. Only `FileWriter` can tell."""
    _event_added(writer, event, event.step or None)
