"""What we know of each recorder. Kept here, as wrappers forward unknown attributes inward."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

from ..._core import patching, process_state
from ..._core.clip import Origin
from ..._transport import routing

_VECTOR_ENVS = {  # whose sub-envs are in this process
    "gymnasium.vector.sync_vector_env": "SyncVectorEnv",
    "gymnasium.experimental.vector.sync_vector_env": "SyncVectorEnv",
    "gym.vector.sync_vector_env": "SyncVectorEnv",
    "stable_baselines3.common.vec_env.dummy_vec_env": "DummyVecEnv",
}


@dataclasses.dataclass
class Known:
    recorder: weakref.ref[Any]
    origin: Origin
    place: tuple[Any, ...]  # where it writes
    original: Callable[[], Any] = lambda: None  # of which it is a copy, while that lives
    inherited: bool = False  # its open recording is a copy of one in the parent process
    finished_early: bool = False
    env_index: int | None = None
    reset_at: int | None = None  # the wrapper's `step_id` at its last reset

    @property
    def is_copy(self) -> bool:
        return self.inherited or self.original() is not None


_recorders = process_state.part(dict[int, Known])  # by id, as a subclass may be unhashable


def know(recorder: Any, *, is_new: bool = False) -> Known:
    """One that we did not see being made, and that has a past, may be a planner's copy."""
    recorders = _recorders()
    key = id(recorder)
    if key in recorders and not is_new:
        return recorders[key]
    state = vars(recorder)
    known = Known(
        recorder=weakref.ref(recorder, lambda _: recorders.pop(key, None)),
        origin=Origin.here(),
        place=tuple(str(state.get(name)) for name in ("video_folder", "name_prefix", "path")),
    )
    if not is_new:
        _find_original(known, state)
    recorders[key] = known
    return known


def _find_original(known: Known, state: dict[str, Any]) -> None:
    is_recording = bool(state.get("recording") or "path" in state)
    has_stepped = max(state.get("step_id", 0), state.get("episode_id", 0)) > 0
    if not (is_recording or has_stepped):
        return
    twins = [each for each in _recorders().copy().values() if each.place == known.place]
    originals = [each.recorder for each in twins if not each.is_copy]
    if originals:
        known.original = originals[0]
    known.inherited = is_recording and not twins and routing.routes().parent is not None


def hook() -> None:
    numbering = patching.after(_number_envs, "follow a vector env")
    for module, cls in _VECTOR_ENVS.items():
        patching.wrap_when_imported(module, f"{cls}.__init__", numbering)


def _number_envs(vector_env: Any, *_args: Any, **_kwargs: Any) -> None:
    recorders = _recorders()
    if len(vector_env.envs) < 2 or not recorders:
        return
    for index, env in enumerate(vector_env.envs):
        while env is not None:
            if id(env) in recorders:
                recorders[id(env)].env_index = index
            env = getattr(env, "__dict__", {}).get("env")
