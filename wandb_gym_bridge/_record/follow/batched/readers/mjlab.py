"""mjlab's envs, which have Isaac Lab's managers and MuJoCo's poses."""

import functools
import weakref
from typing import Any

from ....._core import patching, process_state, task_names
from ....._core.guard import is_ours
from ....apis.generic import View
from ..description import Description
from ..devices import Array, Device, device_of
from ..layout import Step
from ..poses import DRAWN, Fields, Poses, hint_at_goals
from . import base, isaac_lab

_NO_CALL = "its step did not call RewardManager.compute"
_TRACKING = 1  # of `mjtCamera`

_readers = process_state.part(weakref.WeakValueDictionary[int, "Reader"])  # by its manager's id


class Reader(isaac_lab.Reader):
    resets = ("reset",)
    cure = "It is known to work with mjlab 1.6. mjlab's own --video films one of the envs."

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if not env.cfg.auto_reset:
            self.autoreset = base.Autoreset.DISABLED
        self._names = ("qpos", "mocap_pos", "mocap_quat") if env.sim.mj_model.nmocap else ("qpos",)
        self._poses: Poses | None = None
        self._pose: Array = None
        self.error: Exception | None = None  # in taking that
        _readers()[id(env.reward_manager)] = self
        # `step` resets the envs that have ended, so their last poses are gone when it returns.
        taking = patching.after(_rewards_computed, "keep the poses of mjlab's envs")
        patching.wrap(type(env.reward_manager), "compute", taking)

    def describe(self, env: Any, device: Device) -> Description:
        if self._poses is None:
            raise self.error or RuntimeError(_NO_CALL)
        self.name = task_names.only_mjlab_task() or self.name
        commands = env.cfg.commands.items()
        hint_at_goals(self.name, [name for name, each in commands if each and each.debug_vis])
        return super().describe(env, device)._replace(pictures=self._poses)

    def read(self, env: Any, result: Any, action: Any) -> Step:
        pose, self._pose = self._pose, None
        if pose is None:
            raise self.error or RuntimeError(_NO_CALL)
        return super().read(env, result, action)._replace(pose=pose)

    def take_pose(self, env: Any) -> None:
        device = self.device if self.envs else device_of(env.episode_length_buf)
        with device.unobserved():
            arrays = [getattr(env.sim.data, name)[:] for name in self._names]
            if self._poses is None:
                self._poses = _poses_of(env, self._names, device)
            parts = [each.flatten(1) for each in arrays] + self._poses.varied_entries()
            self._pose = device.xp.concatenate(parts, 1)


def _rewards_computed(manager: Any, *_args: Any, **_kwargs: Any) -> None:
    if reader := _readers().get(id(manager)):
        try:
            reader.take_pose(manager._env)
        except Exception as error:
            if not is_ours(error):
                raise
            reader.error = error  # for `read` to raise, so that there is one warning


def _own_fields(simulation: weakref.ref[Any]) -> Fields:
    sim = simulation()
    if sim is None:
        return {}
    names = filter(DRAWN.fullmatch, sorted(sim.expanded_fields))
    return {name: getattr(sim.model, name)[:] for name in names}


def _poses_of(env: Any, names: tuple[str, ...], device: Device) -> Poses:
    viewer = env.cfg.viewer
    # MuJoCo clips by the model's extent, which is that of all the envs' terrain.
    overrides = {"stat.extent": max(4.0, 1.5 * viewer.distance)}
    if viewer.fovy is not None:
        overrides["vis.global_.fovy"] = viewer.fovy
    model = env.sim.mj_model
    own_fields = functools.partial(_own_fields, weakref.ref(env.sim))
    return Poses(model, names, 1 / env.step_dt, device, own_fields, _view_of(env), overrides)


def _view_of(env: Any) -> View:
    """A camera that follows nothing looks at one env's place, so the others need our framing."""
    viewer = env.cfg.viewer
    view = View(geom_groups=list(map(int, viewer.geom_group)))
    if viewer.origin_type.name not in ("ASSET_ROOT", "ASSET_BODY"):
        return view
    entities = env.scene.entities
    name = viewer.entity_name or next(iter(entities))
    if name not in entities:
        return view
    entity = entities[name]
    body = entity.indexing.root_body_id
    if viewer.origin_type.name == "ASSET_BODY" and viewer.body_name in entity.body_names:
        body = entity.indexing.bodies[entity.body_names.index(viewer.body_name)].id
    placing = {each: float(getattr(viewer, each)) for each in ("distance", "azimuth", "elevation")}
    view["camera"] = -1
    view["free"] = {"type": _TRACKING, "trackbodyid": int(body), **placing}
    return view
