"""Stores a MuJoCo model, with an index by which another release of MuJoCo can rebuild it."""

import re
import sys
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from ..apis.generic import View
from ..traces.setups import PoseSetup
from ..traces.trace import Trace, store_pieces

# No picture of a given pose depends on these arrays.
UNSEEN = re.compile(
    r"(_|[A-Z]_|map|name|actuator|dof|eq|key|numeric|pair|sensor|tree|bvh|oct)|"
    r".*(friction|sol|mass|inertia|invweight|stiffness|damping|contype|conaffinity|range|margin)"
)
_SPARE_BYTES = 1 << 16
_FILLER = b"\xa5"


@dataclass
class ArrayPlace:
    offset: int  # in the saved model
    dtype: str
    shape: list[int]


@dataclass
class ModelIndex:
    """Kept files hold these fields, so rename none."""

    arrays: dict[str, ArrayPlace]
    settings: dict[str, float | list[float]]  # by the names that `settings_of` gives
    names: bytes  # as the model has them


class StoredModel:
    """Episodes share one while their model's assets and structure stay as they are."""

    def __init__(self, model: Any) -> None:
        saved = _saved(model)
        self._pieces: dict[str, Any] = {}
        self._model = store_pieces(self._pieces, saved)
        self._index = store_pieces(self._pieces, msgspec.msgpack.encode(_index_of(model, saved)))
        self._cameras = [model.camera(number).name or str(number) for number in range(model.ncam)]
        self._versions = {"mujoco": sys.modules["mujoco"].__version__}

    def add_to(
        self, trace: Trace, view: View, pose: tuple[str, ...], looks: tuple[str, ...] = ()
    ) -> None:
        trace.pieces.update(self._pieces)
        trace.setup = PoseSetup(self._model, pose, looks, dict(view), self._cameras, self._index)
        trace.versions = self._versions


def arrays_of(model: Any) -> dict[str, Any]:
    """Those that are not empty."""
    members = {name: getattr(model, name) for name in members_of(type(model))}
    return {name: each for name, each in members.items() if type(each) is np.ndarray and each.size}


def settings_of(model: Any) -> dict[str, tuple[Any, str]]:
    """By a name such as "vis.map.znear", each one's owner and its name there."""
    owners = {f"vis.{name}": getattr(model.vis, name) for name in members_of(type(model.vis))}
    owners["stat"] = model.stat
    settings = {
        f"{path}.{name}": (owner, name)
        for path, owner in owners.items()
        for name in members_of(type(owner))
    }
    settings["opt.gravity"] = model.opt, "gravity"  # by which a slack tendon hangs
    return settings


def members_of(cls: type) -> list[str]:
    members = vars(cls).items()
    return [name for name, each in members if type(each) is property and name[0] != "_"]


def _saved(model: Any) -> bytearray:
    mujoco = sys.modules["mujoco"]
    saved = bytearray(mujoco.mj_sizeModel(model))
    # MuJoCo 2 asks for too much room, and then refuses to load the rest.
    spare = min(len(saved), _SPARE_BYTES)
    saved[-spare:] = _FILLER * spare
    mujoco.mj_saveModel(model, None, np.frombuffer(saved, np.uint8))
    saved[-spare:] = saved[-spare:].rstrip(_FILLER)
    return saved


def _index_of(model: Any, saved: bytearray) -> ModelIndex:
    """MuJoCo saves its arrays in the order that they have in memory."""
    places = {}
    offset = 0
    for name, array in sorted(arrays_of(model).items(), key=lambda pair: pair[1].ctypes.data):
        content = array.data.cast("B")
        if not saved.startswith(content, offset):
            offset = saved.index(content, offset)
        places[name] = ArrayPlace(offset, array.dtype.str, list(array.shape))
        offset += array.nbytes
    settings = {
        path: np.asarray(getattr(owner, name), float).tolist()
        for path, (owner, name) in settings_of(model).items()
    }
    return ModelIndex(places, settings, bytes(model.names))
