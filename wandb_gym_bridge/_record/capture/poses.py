"""Keeps an episode's whole MuJoCo model, and its pose at each step. No env code runs again."""

import weakref
from typing import Any

from ..._core import process_state, settings
from .. import apis
from ..apis.generic import DRAWN_FLAGS, Api, View
from ..traces.setups import POSE, PoseState
from ..traces.trace import Trace
from .base import Capture, Planned, explain
from .models import StoredModel
from .simulation import Path, Simulation, follow
from .simulation import find as find

MAX_LOOKS_BYTES = 4_000_000
_MARKS_BYTES = 2000

# By env name, the assets to keep at each step.
_changing = process_state.part(dict[str, tuple[str, ...]])


class Poses(Capture):
    name = "poses"

    def __init__(self, api: Api, paths: list[Path]) -> None:
        super().__init__(api)
        self._paths = paths  # only one, once a step has shown which data it moves
        self._rivals: list[Simulation] = []  # one for each path
        self._has_marks = type(api).marks is not Api.marks
        self._env: weakref.ref[Any] | None = None
        self._viewers: list[tuple[Path, Api]] = []
        self._view = View()
        self._stored: StoredModel | None = None  # held for the next episode
        self._trace: Trace | None = None  # until its first step is over
        self._was_replaced = False  # the model or the data, in this episode
        self._last_pose = b""

    def begin(self, env: Any, trace: Trace) -> bool:
        changing = _changing().get(trace.name, ())
        are_known = [each.is_that_of(env) and each.changing == changing for each in self._rivals]
        if not (are_known and all(are_known)):
            self._rivals = [Simulation(env, path, changing) for path in self._paths]
            self._env = weakref.ref(env)
            self._viewers = _viewers_in(env, self._paths[0])
            self._view = self._view_of(env)
            _hint_at_what_is_missing(type(env), self._view)
        for each in self._rivals:
            each.begin()
        self._trace = trace
        self._was_replaced = False
        trace.steps_per_second = self.api.steps_per_second(env)
        return True

    def before_step(self, env: Any, trace: Trace) -> None:
        qpos = self._rivals[0].qpos.tobytes()
        is_moved = not trace.states[-1].pose.startswith(qpos)
        if is_moved and any(state.pose.startswith(qpos) for state in trace.states):
            raise Planned(trace.name, "poses")

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        if self._trace and self._trace.states:
            self._after_first_step(self._trace)
        simulation = self._rivals[0]
        state, size = simulation.state()
        if state.pose == self._last_pose and not simulation.has_data_of(env):
            self._was_replaced = True  # so the data that we read stands still
        self._last_pose = state.pose
        if self._has_marks:
            marks = self.api.marks(env, observation)
            return PoseState(state.pose, state.looks, marks), size + _MARKS_BYTES
        return state, size

    def seal(self, trace: Trace) -> bool:
        simulation = self._rivals[0]
        env = self._env() if self._env else None
        if simulation.has_data_of(env) and not simulation.has_model_of(env):
            self._was_replaced = True
        if self._was_replaced:
            trace.no_picture = (
                f"{trace.name} was given another MuJoCo model or data in mid-episode, so that "
                "episode has no video. Plan on a copy.deepcopy of it, or replace them at a reset."
            )
            settings.hint(trace.no_picture)
        elif changed := simulation.changed_assets():
            trace.no_picture = _follow_from_now_on(trace.name, simulation, changed)
        else:
            view = self._view if env is None else self._view_of(env)
            self._stored = simulation.stored_model()
            self._stored.add_to(trace, view, POSE, simulation.looks)
            return True
        explain(trace.no_picture)
        return False

    def release(self, trace: Trace) -> None:
        if self._rivals[0].model.nbuffer > MAX_LOOKS_BYTES:  # the env may be about to replace it
            self._rivals = []

    def _after_first_step(self, trace: Trace) -> None:
        if len(self._rivals) > 1:  # the others are for inverse kinematics, or the like
            moved = max(self._rivals, key=_signs_of_a_step)
            self._rivals = [moved]
            self._paths = [moved.path]
            trace.states[0] = moved.first_state._replace(marks=trace.states[0].marks)
        seconds = self._rivals[0].data.time - self._rivals[0].began
        if seconds > 0:
            trace.steps_per_second = round(1 / seconds, 6)
        self._trace = None

    def _view_of(self, env: Any) -> View:
        view = View()
        for path, api in self._viewers:
            if (owner := follow(env, path)) is not None:
                view.update(api.view(owner))
        return view


def _signs_of_a_step(simulation: Simulation) -> tuple[bool, bool, bool]:
    is_later = simulation.data.time > simulation.began
    is_elsewhere = not simulation.first_state.pose.startswith(simulation.qpos.tobytes())
    has_usual_name = simulation.path[-1].strip("_") in ("data", "mj_data")
    return is_later, is_elsewhere, has_usual_name


def _viewers_in(env: Any, data_path: Path) -> list[tuple[Path, Api]]:
    """An env that holds another, as a maze holds its ant, has the last word."""
    paths: list[Path] = [(name,) for name in vars(env)]
    paths += [data_path[:length] for length in range(len(data_path), 0, -1)]
    of_envs = [path for path in paths if apis.file_for(type(follow(env, path))) != "generic"]
    return [(path, apis.api_for(type(follow(env, path)))) for path in [*of_envs, ()]]


def _follow_from_now_on(name: str, simulation: Simulation, assets: list[str]) -> str:
    """Returns why this episode has no video."""
    why = (
        f"{name} changed its model's {assets[0]} after an episode's first step, so that episode "
        "has no video."
    )
    if sum(getattr(simulation.model, each).nbytes for each in assets) <= MAX_LOOKS_BYTES:
        _changing()[name] = (*simulation.changing, *assets)
        return f"{why} Later ones keep it at each step."
    why += " That array is too large to keep at each step. Change it after the env's own reset."
    settings.hint(why)
    return why


def _hint_at_what_is_missing(cls: type, view: View) -> None:
    library = getattr(getattr(cls, "render", None), "__module__", "shimmy").partition(".")[0]
    if not any(path.startswith(f"{library}.") for path in apis.BASES):
        settings.hint(
            f"The videos of {cls.__name__} show its MuJoCo model, without anything that its own "
            "render() adds or moves. `wandb-gym-bridge doctor --env ID` shows both pictures."
        )
    flags = view.get("flags", {})
    if left_out := [name for name, is_on in flags.items() if is_on and name not in DRAWN_FLAGS]:
        settings.hint(
            f"The videos of {cls.__name__} are drawn without {', '.join(left_out)}, as that takes "
            "more than each step's pose. To see it, wrap the env in a recorder such as RecordVideo."
        )
