"""Pictures of a batch on MuJoCo. Its envs share one model, but for the entries that each varies."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...._core import settings
from ...apis.generic import View
from ...capture import models
from ...traces.setups import PoseState
from ...traces.trace import Trace
from .devices import Array, Device
from .layout import History
from .pictures import Pictures

# The model's arrays that a picture depends on, of those that an env can have its own of.
DRAWN = re.compile(
    r"qpos0|mat_.*|(body|jnt|geom|site|cam|light|tendon)_(pos|quat|axis|size|rgba|dataid|matid|"
    r"width|fovy|intrinsic|dir|active|ambient|diffuse|specular|attenuation|cutoff|exponent)"
)
# MuJoCo's own kinematics skips the offsets that were zero when the model was compiled.
_SHORTCUTS = ("body_sameframe", "body_simple", "geom_sameframe", "site_sameframe")
_NEWLY_VARIED = (
    "It ended just as the envs began to vary another part of the model, which was not yet kept."
)

Fields = Mapping[str, Array]  # arrays of the model, with the envs as their first axis


class Poses(Pictures):
    """A step's pose is the arrays that `pose` names, and then `varied_entries`.

    `own_fields` gives the model's arrays that each env has its own of, as they are now.
    `overrides` are settings of the model, such as "stat.extent".
    """

    def __init__(
        self,
        model: Any,
        pose: tuple[str, ...],
        steps_per_second: float,
        device: Device,
        own_fields: Callable[[], Fields],
        view: View,
        overrides: Mapping[str, float],
    ) -> None:
        super().__init__()
        self._stored = models.StoredModel(model)
        self._pose = pose
        self._steps_per_second = steps_per_second
        self._device = device
        self._own_fields = own_fields
        self._view = view
        self._usual = {
            name: array.ravel().copy()
            for name, array in models.arrays_of(model).items()
            if DRAWN.fullmatch(name)
        }
        self._steady = {name: bytes(getattr(model, name).nbytes) for name in _SHORTCUTS}
        self._steady.update({name: np.float64(each).tobytes() for name, each in overrides.items()})
        self._varied: dict[str, Any] = {}  # the indexes of those entries, by array
        self._indexes: dict[str, Array] = {}  # the same, on the device
        self._find_varied()

    def varied_entries(self) -> list[Array]:
        """Each as envs by values."""
        fields = self._own_fields() if self._indexes else {}
        return [_flat(fields[name])[:, indexes] for name, indexes in self._indexes.items()]

    def end_block(self) -> None:
        self.refusal = _NEWLY_VARIED if self._find_varied() else ""

    def add_to(self, trace: Trace, history: History) -> None:
        sizes = [len(indexes) for indexes in self._varied.values()]
        edges = np.cumsum([history.poses.shape[1] - sum(sizes), *sizes])
        poses, entries = np.split(history.poses, edges[:1], 1)
        is_new = np.append(True, (entries[1:] != entries[:-1]).any(1)).tolist()
        looks: tuple[bytes, ...] = ()
        for step, pose in enumerate(poses):
            if is_new[step]:
                looks = self._looks(np.split(history.poses[step], edges)[1:-1])
            trace.states.append(PoseState(pose.tobytes(), looks))
        trace.capture = "poses"
        trace.api = "generic"
        trace.steps_per_second = self._steps_per_second
        self._stored.add_to(trace, self._view, self._pose, (*self._steady, *self._varied))

    def _looks(self, entries: list[Any]) -> tuple[bytes, ...]:
        looks = list(self._steady.values())
        for (name, indexes), values in zip(self._varied.items(), entries, strict=True):
            array = self._usual[name].copy()
            array[indexes] = values
            looks.append(array.tobytes())
        return tuple(looks)

    def _find_varied(self) -> bool:
        """Returns whether some env now differs from the model in an entry that is not yet kept."""
        has_new = False
        for name, field in self._own_fields().items():
            if name in self._usual:
                usual = self._device.array(self._usual[name].astype(np.float32))
                differs = self._device.to_host((abs(_flat(field) - usual) > 1e-6).any(0))
                known = self._varied.get(name, np.empty(0, np.intp))
                varied = np.union1d(known, np.flatnonzero(differs))
                if len(varied) > len(known):
                    has_new = True
                    self._varied[name] = varied
                    self._indexes[name] = self._device.array(varied)
        return has_new


def hint_at_goals(name: str, goals: list[str]) -> None:
    if goals:
        settings.hint(
            f"The videos of {name} do not show its command ({', '.join(goals)}), as that is no "
            "part of its MuJoCo model. The reward's terms show how well it was followed."
        )


def _flat(field: Array) -> Array:
    return field.reshape(len(field), -1)
