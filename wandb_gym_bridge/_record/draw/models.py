"""Loads a stored MuJoCo model. Import it only once OpenGL is set up.

A release of MuJoCo loads only its own files. For another one, we compile a skeleton that has the
same bodies, geoms and assets, and write the stored arrays into it.
"""

import math
import re
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import mujoco
import numpy as np

from ..capture import models
from ..traces import plain
from ..traces.trace import Trace, Undrawable
from .skeleton import Skeleton

_DRAWN = re.compile(r"qpos0|(body|jnt|geom|site|cam|light|mat|tex|mesh|hfield|tendon|wrap)_")
# These describe what the skeleton's own compilation has made.
_COMPILED = re.compile(
    r".*(bvh|oct|graph|poly|hull|extrema|path|plugin|_tree|simple|user|contype|conaffinity|"
    r"actuatorid|_cap|plastic|slip|contenttype|tendon_type)"
)
# A picture can do without these, where a release lacks them.
_DISPENSABLE = re.compile(
    r".*(castshadow|softness|bulbradius|cam_output|colorspace|adhesion|surfacevel|yield|tension)"
)
_NOT_REBUILT = {"flex_": "flexes", "skin_": "skins", "plugin": "plugins"}
_RENAMED = {
    "cam_orthographic": "cam_projection",
    "cam_projection": "cam_orthographic",
    "light_directional": "light_type",
    "tex_rgb": "tex_data",
}
_VERSION = re.compile(r"\d[\w.+-]{0,40}")
_COLOUR_ROLE = 1  # of a material's textures. It had only that one before MuJoCo 3.2


class Model:
    """`model` is the `MjModel`."""

    def __init__(self, trace: Trace) -> None:
        mujoco.set_mju_user_warning(_ignore)  # or it writes MUJOCO_LOG.TXT in the user's folder
        self._name = trace.name
        self._version = trace.versions.get("mujoco", "")
        if not _VERSION.fullmatch(self._version):  # which a refusal puts into a command
            raise ValueError("its release of MuJoCo is not known")
        self._places: dict[str, models.ArrayPlace] | None = None  # if it is rebuilt
        saved = trace.load(trace.setup.model)
        if self._version == mujoco.__version__:
            self.model = _loaded(saved)
        else:
            self.model = self._rebuilt(saved, trace.load(trace.setup.index))
        self._settings = models.settings_of(self.model)

    def write(self, name: str, content: bytes) -> None:
        """One of a state's looks. A file may give any name, so only data is ever set."""
        if name in self._settings:
            owner, member = self._settings[name]
            own = getattr(owner, member)
            _set(owner, member, np.frombuffer(content, getattr(own, "dtype", float)))
        elif self._places is None:
            own = _array_of(self.model, name)
            if own is None:
                raise ValueError(f"a model has no array {name[:40]!r}")
            own.flat = np.frombuffer(content, own.dtype).reshape(own.size)
        elif place := self._places.get(name):
            self._write_foreign(
                self.model, name, plain.array_from(content, place.dtype, place.shape)
            )

    def _rebuilt(self, saved: bytearray, index_data: bytearray) -> Any:
        if not index_data:
            raise self._refusal("wandb-gym-bridge 0.1 kept it for that release alone")
        if not hasattr(mujoco, "mjtMeshInertia"):
            raise self._refusal("it takes MuJoCo 3.3 or later to rebuild a model")
        index = msgspec.msgpack.decode(index_data, type=models.ModelIndex)
        for prefix, parts in _NOT_REBUILT.items():
            if any(name.startswith(prefix) for name in index.arrays):
                raise self._refusal(f"its model has {parts}, which only that release can draw")
        self._places = index.arrays
        arrays = {name: _array_in(saved, place) for name, place in index.arrays.items()}
        try:
            model = Skeleton(arrays, index.names).compiled()
        except Exception as error:
            raise self._refusal(f"its model cannot be rebuilt here ({error})") from error
        for name, array in arrays.items():
            self._write_foreign(model, name, array)
        for path, (owner, name) in models.settings_of(model).items():
            values = np.ravel(index.settings.get(path, []))
            if values.size == np.size(getattr(owner, name)):  # a release may lack one
                _set(owner, name, values)
        return model

    def _write_foreign(self, model: Any, name: str, array: Any) -> None:
        """An array of the other release. If a picture needs it and it has no place, we refuse."""
        if not _DRAWN.match(name) or _COMPILED.match(name):
            return
        own = _array_of(model, name)
        is_flag = own is None and name == "cam_projection"
        if own is None and name in _RENAMED and not (is_flag and array.max() > 1):
            own = _array_of(model, _RENAMED[name])
        if own is not None and name == "mat_texid" and array.ndim == 1:
            own = own[:, _COLOUR_ROLE]
        if own is not None and own.shape == array.shape:
            own[...] = array
            return
        is_unused = not array.any() or (name.endswith(("id", "adr")) and (array == -1).all())
        if not (is_unused or models.UNSEEN.match(name) or _DISPENSABLE.match(name)):
            raise self._refusal(f"its model has a {name} that this release cannot draw")

    def _refusal(self, why: str) -> Undrawable:
        return Undrawable(
            f"An episode of {self._name} has no video. It ran with mujoco {self._version} (here: "
            f"{mujoco.__version__}), and {why}. Run `pip install mujoco=={self._version}`."
        )


def _ignore(_warning: str) -> None:
    pass


def _loaded(saved: bytearray) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mjb")
        path.write_bytes(saved)
        return mujoco.MjModel.from_binary_path(str(path))


def _array_of(model: Any, name: str) -> Any:
    array = getattr(model, name) if name in models.members_of(type(model)) else None
    return array if type(array) is np.ndarray else None


def _array_in(saved: bytearray, place: models.ArrayPlace) -> Any:
    size = math.prod(place.shape) * int(place.dtype[2:])
    content = memoryview(saved)[place.offset : place.offset + size]
    return plain.array_from(content, place.dtype, place.shape)


def _set(owner: Any, name: str, values: Any) -> None:
    own = getattr(owner, name)
    if type(own) is np.ndarray:
        own[:] = values
    else:
        setattr(owner, name, type(own)(values.item()))
