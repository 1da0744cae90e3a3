"""Keeps an episode's whole MuJoCo model, and its pose at each step. No env code runs again."""

import functools
import re
import sys
import types
import weakref
from collections import deque
from typing import Any

import numpy as np
import xxhash

from ..._core import process_state, settings
from .. import apis
from ..apis.generic import Api, View
from ..trace import Trace
from .base import Capture, NoCapture, explain
from .modules import versions

# Of the data, at each step. Meta-World shows a goal by writing over a site's computed position.
POSE = ("qpos", "mocap_pos", "mocap_quat", "site_xpos")
# The model's arrays are kept at each step too. Its assets are large, so they are only compared as
# an episode begins and ends, until an episode is seen to change them.
_ASSETS = ("flex", "hfield", "mesh", "skin", "tex")
# No picture of a given pose depends on these, so a step may change them.
_UNSEEN = re.compile(
    r"(_|[A-Z]_|map|name|actuator|dof|eq|key|numeric|pair|sensor|tree|bvh|oct)|"
    r".*(friction|sol|mass|inertia|invweight|stiffness|damping|contype|conaffinity|range|margin)"
)
MAX_LOOKS_BYTES = 4_000_000
_SPARE_BYTES = 1 << 16
_MAX_DEPTH, _MAX_OBJECTS = 5, 2000
_NOT_SEARCHED = (type, types.ModuleType, types.FunctionType)

Path = tuple[str, ...]  # attributes, from an env
# By env name, the assets to keep at each step.
_changing = process_state.part(dict[str, tuple[str, ...]])


def find(env: Any, class_name: str = "MjData") -> list[Path]:
    """The ways from `env` to each object of that class of MuJoCo's, nearest first."""
    kind, found = getattr(sys.modules.get("mujoco"), class_name, None), []
    pending: deque[tuple[Any, Path]] = deque([(env, ())])
    seen = {id(env)}
    while kind and pending and len(seen) < _MAX_OBJECTS:
        owner, path = pending.popleft()
        for name, value in list(vars(owner).items()):
            if id(value) in seen:
                continue
            if issubclass(type(value), kind):
                seen.add(id(value))
                found.append((*path, name))
            elif type(value).__dictoffset__ and not issubclass(type(value), _NOT_SEARCHED):
                seen.add(id(value))
                if len(path) + 1 < _MAX_DEPTH:
                    pending.append((value, (*path, name)))
    return found


def store_model(trace: Trace, model: Any, view: View, pose: Path, looks: Path = ()) -> None:
    mujoco = sys.modules["mujoco"]
    saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    saved[-_SPARE_BYTES:] = 0xA5  # MuJoCo 2 asks for too much room, and then refuses the rest
    mujoco.mj_saveModel(model, None, saved)
    tail = saved[-_SPARE_BYTES:].tobytes()
    saved = saved[: len(saved) - len(tail) + len(tail.rstrip(b"\xa5"))]
    trace.setup = {"model": trace.store(saved), "view": view, "pose": pose, "looks": looks}
    trace.setup["cameras"] = [model.camera(n).name or str(n) for n in range(model.ncam)]
    trace.versions = versions(["mujoco"])


class _Simulation:
    """One of an env's `MjData`, with its model."""

    def __init__(self, env: Any, path: Path, changing: Path) -> None:
        self.path, self.changing, self.data = path, changing, _follow(env, path)[-1]
        self.model: Any = getattr(self.data, "model", None)
        if self.model is None:  # in older releases of MuJoCo
            models = find(env, "MjModel")
            nearest = max(models, key=lambda each: each[:-1] == path[:-1])
            self.model = _follow(env, nearest)[-1]
        self.qpos = self.data.qpos
        self._pose = [memoryview(a) for name in POSE if (a := getattr(self.data, name)).size]
        members = ((name, getattr(self.model, name)) for name in _seen_members())
        arrays = {name: a.data for name, a in members if type(a) is np.ndarray and a.size}
        self.looks = tuple(n for n in arrays if n in changing or not n.startswith(_ASSETS))
        self._looks, self._assets = [arrays.pop(name) for name in self.looks], arrays
        self._joined, self._each = b"", (b"",) * len(self.looks)

    def begin(self) -> None:
        self.began, self.first = self.data.time, self.state()[0]
        self._before = list(map(xxhash.xxh3_64_intdigest, self._assets.values()))

    def changed(self) -> list[str]:
        """The assets that are not kept at each step, and are not as they were at the first."""
        pairs = zip(self._assets.items(), self._before, strict=True)
        return [name for (name, data), before in pairs if xxhash.xxh3_64_intdigest(data) != before]

    def state(self) -> tuple[tuple[bytes, tuple[bytes, ...]], int]:
        pose, joined = b"".join(self._pose), b"".join(self._looks)
        size = len(pose)
        if joined != self._joined:  # arrays that are as before are shared with the state before
            pairs = list(zip(map(bytes, self._looks), self._each, strict=True))
            self._joined, self._each = joined, tuple(b if a == b else a for a, b in pairs)
            size += sum(len(a) for a, b in pairs if a != b) + 8 * len(pairs)
        return (pose, self._each), size


class Poses(Capture):
    name = "poses"

    def __init__(self, api: Api, paths: list[Path]) -> None:
        super().__init__(api)
        self._paths = paths  # only one, once a step has shown which data it moves
        self._rivals: list[_Simulation] = []
        self._has_marks = type(api).marks is not Api.marks

    def begin(self, env: Any, trace: Trace) -> bool:
        changing = _changing().get(trace.name, ())
        known = [(id(each.data), each.changing) for each in self._rivals]
        # Some envs compile a new model at each reset.
        if known != [(id(_follow(env, path)[-1]), changing) for path in self._paths]:
            self._rivals = [_Simulation(env, path, changing) for path in self._paths]
            self._env, self._view = weakref.ref(env), _view_of(env, self._paths[0])
            _hint_at_own_render(type(env))
        for each in self._rivals:
            each.begin()
        self._trace: Trace | None = trace  # until its first step is over
        trace.steps_per_second = self.api.steps_per_second(env)
        return True

    def before_step(self, trace: Trace) -> None:
        qpos = self._rivals[0].qpos.tobytes()
        is_moved = not trace.states[-1][0].startswith(qpos)
        if is_moved and any(state[0].startswith(qpos) for state in trace.states):
            raise NoCapture(
                f"An env of {trace.name} has no videos, as it is put back to earlier poses in "
                "mid-episode, as by a planner. Plan on a copy.deepcopy of it."
            )

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        if self._trace and self._trace.states:
            self._after_first_step(self._trace)
        (pose, looks), size = self._rivals[0].state()
        if self._has_marks:
            return (pose, looks, self.api.marks(env, observation)), size + 2000
        return (pose, looks, None), size

    def seal(self, trace: Trace) -> bool:
        simulation = self._rivals[0]
        if changed := simulation.changed():
            why = f"{trace.name} changed its model's {changed[0]} after an episode's first step"
            if sum(getattr(simulation.model, name).nbytes for name in changed) > MAX_LOOKS_BYTES:
                settings.hint(
                    f"{why}, so that episode has no video. That array is too large to keep at each "
                    "step. Change it after the env's own reset."
                )
            else:
                _changing()[trace.name] = (*simulation.changing, *changed)
            explain(f"{why}, so that episode could not be shown as it was.")
            return False
        view = _view_of(env, simulation.path) if (env := self._env()) else self._view
        store_model(trace, simulation.model, view, POSE, simulation.looks)
        return True

    def release(self) -> None:
        if self._rivals[0].model.nbuffer > MAX_LOOKS_BYTES:  # the env may be about to replace it
            self._rivals = []

    def _after_first_step(self, trace: Trace) -> None:
        def has_moved(each: _Simulation) -> tuple[bool, bool, bool]:
            is_usual = each.path[-1].strip("_") in ("data", "mj_data")
            is_elsewhere = not each.first[0].startswith(each.qpos.tobytes())
            return each.data.time > each.began, is_elsewhere, is_usual

        if len(self._rivals) > 1:  # the others are for inverse kinematics, or the like
            self._rivals = [max(self._rivals, key=has_moved)]
            self._paths = [self._rivals[0].path]
            trace.states[0] = *self._rivals[0].first, trace.states[0][2]
        if (seconds := self._rivals[0].data.time - self._rivals[0].began) > 0:
            trace.steps_per_second = round(1 / seconds, 6)
        self._trace = None


def _view_of(env: Any, path: Path) -> View:
    """An env that holds another, as a maze holds its ant, has the last word."""
    view, held = View(), [*vars(env).values(), *_follow(env, path)[:0:-1]]
    for owner in [*(each for each in held if apis.file_for(type(each)) != "generic"), env]:
        view.update(apis.api_for(type(owner)).view(owner))
    return view


def _follow(env: Any, path: Path) -> list[Any]:
    owners = [env]
    for name in path:
        owners.append(getattr(owners[-1], "__dict__", {}).get(name))  # None once it is freed
    return owners


@functools.cache
def _seen_members() -> list[str]:
    members = vars(sys.modules["mujoco"].MjModel).items()
    return [name for name, each in members if type(each) is property and not _UNSEEN.match(name)]


def _hint_at_own_render(cls: type) -> None:
    library = getattr(getattr(cls, "render", None), "__module__", "shimmy").partition(".")[0]
    if not any(path.startswith(f"{library}.") for path in apis.BASES):
        settings.hint(
            f"The videos of {cls.__name__} show its MuJoCo model, without anything that its own "
            "render() adds or moves. `wandb-gym-bridge doctor --env ID` shows both pictures."
        )
