"""Finds an env's MuJoCo model and data, and reads them at each step."""

import ctypes
import sys
import types
import weakref
from collections import deque
from typing import Any

import numpy as np
import xxhash

from ..._core import process_state
from ..traces.setups import POSE, PoseState
from . import models

# The model's arrays are kept at each step, but for its assets. Those are large, so they are
# compared as an episode begins and ends, and by a sample at each step.
_ASSETS = ("flex", "hfield", "mesh", "skin", "tex")
_SAMPLES = 61  # a prime, so that they do not line up in one column of a texture
# The settings that show in a plain picture. The others are taken as the episode ends.
_SETTINGS = (
    "vis.headlight.ambient",
    "vis.headlight.diffuse",
    "vis.headlight.specular",
    "vis.headlight.active",
    "vis.global_.fovy",
    "vis.map.znear",
    "vis.map.zfar",
    "vis.map.haze",
    "vis.rgba.haze",
    "stat.extent",
)
_MAX_GAP_BYTES = 2048
_MAX_DEPTH = 5
_MAX_OBJECTS = 2000
_NOT_SEARCHED = (type, types.ModuleType, types.FunctionType)

Path = tuple[str, ...]  # attributes, from an env
# By all that a state does not hold, so that equal models are stored once.
_stored = process_state.part(weakref.WeakValueDictionary[Any, models.StoredModel])


def find(env: Any, class_name: str = "MjData") -> list[Path]:
    """The ways from `env` to each object of that class of MuJoCo's, nearest first."""
    kind = getattr(sys.modules.get("mujoco"), class_name, None)
    found = []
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


def follow(env: Any, path: Path) -> Any:
    """None once the env has freed it."""
    for name in path:
        env = vars(env).get(name) if type(env).__dictoffset__ else None
    return env


class Simulation:
    """One of an env's `MjData`, with its model."""

    def __init__(self, env: Any, path: Path, changing: tuple[str, ...]) -> None:
        self.path = path
        self.changing = changing  # the assets to keep at each step
        self.data = follow(env, path)
        self._model_path = _path_to_model(env, path)
        self.model = follow(env, self._model_path) if self._model_path else self.data.model
        self.qpos = self.data.qpos
        arrays = (getattr(self.data, name) for name in POSE)
        self._pose = [array.data for array in arrays if array.size]

        members = models.arrays_of(self.model).items()
        looks = {name: array for name, array in members if not models.UNSEEN.match(name)}
        assets = [name for name in looks if name.startswith(_ASSETS) and name not in changing]
        self._assets = {name: looks.pop(name).reshape(-1) for name in assets}
        self._samples = [each[:: each.size // _SAMPLES | 1] for each in self._assets.values()]
        self._structure = [each.data for each in looks.values() if each.dtype.kind == "i"]
        self._settings = _Settings(self.model)
        # One comparison of these tells that a step has changed nothing in the model.
        # They are valid for as long as we hold it.
        whole = [each for each in self._samples if each.flags.contiguous]
        self._spans = _spans_of([*looks.values(), *whole, *self._settings.arrays])
        self._sparse = [each for each in self._samples if not each.flags.contiguous]
        self._last_watched = b""
        looks |= self._settings.shown
        self.looks = tuple(looks)
        self._looks = [array.data for array in looks.values()]
        self._last_looks = (b"",) * len(looks)

        # Of the episode under way.
        self.began = 0.0
        self.first_state = PoseState(b"")
        self._digests: list[int] = []
        self._first_samples: list[bytes] = []
        self._changed: set[str] = set()

    def is_that_of(self, env: Any) -> bool:
        """Some envs compile a new model at each reset."""
        return self.has_data_of(env) and self.has_model_of(env)

    def has_data_of(self, env: Any) -> bool:
        return follow(env, self.path) is self.data

    def has_model_of(self, env: Any) -> bool:
        return not self._model_path or follow(env, self._model_path) is self.model

    def begin(self) -> None:
        self.began = self.data.time
        self._digests = self._digests_now()
        self._first_samples = list(map(np.ndarray.tobytes, self._samples))
        self._changed = set()
        self.first_state, _size = self.state()

    def state(self) -> tuple[PoseState, int]:
        """With its size."""
        pose = b"".join(self._pose)
        watched = b"".join([*self._spans, *map(np.ndarray.tobytes, self._sparse)])
        size = len(pose)
        if watched != self._last_watched:
            self._last_watched = watched
            size += self._read_model()
        return tuple.__new__(PoseState, (pose, self._last_looks, None)), size  # without a call

    def _read_model(self) -> int:
        """Returns the size of what is new. The other arrays are shared with the state before."""
        self._note_changes(list(map(np.ndarray.tobytes, self._samples)), self._first_samples)
        self._settings.read_shown()
        pairs = list(zip(map(bytes, self._looks), self._last_looks, strict=True))
        size = sum(len(new) for new, old in pairs if new != old)
        if not size:
            return 0
        self._last_looks = tuple(old if new == old else new for new, old in pairs)
        return size + 8 * len(pairs)

    def changed_assets(self) -> list[str]:
        """Those that are not kept at each step, and have changed since the first."""
        self._note_changes(self._digests_now(), self._digests)
        return sorted(self._changed)

    def stored_model(self) -> models.StoredModel:
        """For an episode that has changed no asset. Hold on to it, or it is stored anew."""
        structure = xxhash.xxh3_64_intdigest(b"".join([self.model.names, *self._structure]))
        key = structure, self.model.nbuffer, self.looks, *self._digests, *self._settings.values()
        stored = _stored().get(key) or models.StoredModel(self.model)
        _stored()[key] = stored
        return stored

    def _digests_now(self) -> list[int]:
        return list(map(xxhash.xxh3_64_intdigest, self._assets.values()))

    def _note_changes(self, now: list[Any], before: list[Any]) -> None:
        triples = zip(self._assets, now, before, strict=True)
        self._changed.update(name for name, new, old in triples if new != old)


class _Settings:
    """Those of a model's `vis` and `stat`. Some are arrays, and some are numbers."""

    def __init__(self, model: Any) -> None:
        places = models.settings_of(model)
        values = {path: getattr(owner, name) for path, (owner, name) in places.items()}
        arrays = {path: each for path, each in values.items() if type(each) is np.ndarray}
        # `stat` follows the size of every random object, and shows only by its extent.
        of_vis = [path for path in places if path.startswith("vis.")]
        self._arrays = [arrays[path].data for path in of_vis if path in arrays]
        numbers = [places[path] for path in of_vis if path not in arrays]
        self._owners = [owner for owner, _ in numbers]
        self._names = [name for _, name in numbers]
        shown = [path for path in _SETTINGS if path not in arrays]
        self._shown_owners = [places[path][0] for path in shown]
        self._shown_names = [places[path][1] for path in shown]
        self._shown_values = np.zeros(len(shown))
        # Numbers cannot be watched as arrays can, but in the model they lie between these.
        self.arrays = list(arrays.values())
        # An array for each that a state holds. `read_shown` fills those of the numbers.
        self.shown = {path: arrays[path] for path in _SETTINGS if path in arrays}
        self.shown.update(zip(shown, self._shown_values.reshape(-1, 1), strict=True))

    def read_shown(self) -> None:
        self._shown_values[:] = list(map(getattr, self._shown_owners, self._shown_names))

    def values(self) -> list[Any]:
        return [b"".join(self._arrays), *map(getattr, self._owners, self._names)]


def _spans_of(arrays: list[Any]) -> list[memoryview]:
    """Their memory, in as few runs as small gaps allow. A gap under a page is always readable."""
    places = sorted((each.ctypes.data, each.nbytes) for each in arrays if each.size)
    runs: list[range] = []
    for start, size in places:
        if runs and start - runs[-1].stop < _MAX_GAP_BYTES:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, start + size))
        else:
            runs.append(range(start, start + size))
    return [memoryview((ctypes.c_char * len(run)).from_address(run.start)) for run in runs]


def _path_to_model(env: Any, data_path: Path) -> Path:
    """The env's own, as `data.model` is a copy once they have been unpickled or deep-copied.

    Nothing if the env holds none for that data.
    """
    data = follow(env, data_path)

    def likeness(path: Path) -> tuple[bool, int]:
        shared = 0
        while path[: shared + 1] == data_path[: shared + 1]:
            shared += 1
        return follow(env, path) is getattr(data, "model", None), shared

    def fits(path: Path) -> bool:
        model = follow(env, path)
        return (model.nq, model.ngeom) == (len(data.qpos), len(data.geom_xpos))

    return max(filter(fits, find(env, "MjModel")), key=likeness, default=())
