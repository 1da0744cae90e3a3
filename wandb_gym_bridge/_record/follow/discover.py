"""Has every env class watched while `record` is on, however its envs come to be made."""

import sys
from types import ModuleType
from typing import Any

from ..._core import following, patching, settings
from ..._core.guard import guarded
from .. import apis
from . import specs

_ACTION = "look for envs to record"
_FRAMES = "Send frames of theirs with wandb_gym_bridge.log_video."
_POSES = "Send a rollout with wandb_gym_bridge.log_poses."
# Libraries that step many envs at once, and what works for each.
_BATCHED = {
    "isaaclab": "Start it with --video, and name that folder with --watch.",
    "mujoco_playground": _POSES,
    "brax": _POSES,
    **dict.fromkeys(("envpool", "gymnax", "jumanji", "vmas", "pufferlib", "mani_skill"), _FRAMES),
}


def watch_classes() -> None:
    """Those that exist, and from now on each as it is defined. Calling it again does no harm."""
    for module in dict.fromkeys(path.rpartition(".")[0] for path in apis.BASES):
        patching.when_imported(module, _hook_bases)
    patching.when_imported("gymnasium.envs.classic_control.cartpole", _hook_batch)
    specs.hook()


def watch_if_env(cls: type) -> None:
    if apis.file_for(cls) != "generic" or following.is_named(cls):
        _watch(cls)


def follow(cls: type) -> None:
    """Watch a class that need have no known base, and count it as named by the user."""
    patching.replace(cls, following.MARK, True)
    _watch(cls)


def why_none() -> str:
    """For the last line of a run under `record`, if no warning has given a cause."""
    for library, cure in _BATCHED.items():
        if library in sys.modules:
            return f"record cannot follow the batched envs of {library}. {cure}"
    return (
        "record saw no env being reset and then stepped during the run. If yours has none of the "
        "base classes of gymnasium, gym, PettingZoo, dm_control or robosuite, "
        "call wandb_gym_bridge.follow(env) before its reset."
    )


def _watch(cls: type) -> None:
    with guarded(_ACTION):
        from . import patches

        patches.watch(cls)


def _hook_bases(module: ModuleType) -> None:
    for name, base in list(vars(module).items()):
        if f"{module.__name__}.{name}" in apis.BASES:
            _watch_new_subclasses(base)
            _watch_with_subclasses(base)


def _watch_with_subclasses(base: type) -> None:
    pending = [base]
    while pending:
        cls = pending.pop()
        pending += type.__subclasses__(cls)
        _watch(cls)


def _watch_new_subclasses(base: Any) -> None:
    if patching.replacement(base, "__init_subclass__"):
        return
    own = vars(base).get("__init_subclass__")

    def defined(cls: type, /, **kwargs: Any) -> None:
        if own:
            own.__get__(None, cls)(**kwargs)
        else:
            super(base, cls).__init_subclass__(**kwargs)
        if patching.active and settings.is_on("record"):
            _watch(cls)

    patching.replace(base, "__init_subclass__", classmethod(defined))


def _hook_batch(module: ModuleType) -> None:
    if hasattr(module, "CartPoleVectorEnv"):
        from . import batched_cartpole

        batched_cartpole.watch(module.CartPoleVectorEnv)
