"""Has every env class watched while `record` is on, however its envs come to be made."""

import sys
from types import ModuleType
from typing import Any

from ..._core import following, patching, settings
from ..._core.guard import guarded
from .. import apis
from . import specs
from .batched import compiling, readers

_ACTION = "look for envs to record"
_FRAMES = "Send frames of theirs with wandb_gym_bridge.log_video."
_POSES = "Send a rollout of your own with wandb_gym_bridge.log_poses."
# By library, what of its batched envs is not followed, and what works for those.
_NOT_FOLLOWED = {
    "brax": f"of brax but in the evaluations of Brax's trainers. {_POSES}",
    "mujoco_playground": f"of mujoco_playground but under Brax's trainers. {_POSES}",
    "envpool": f"of envpool inside XLA, or with dm_env's API. {_FRAMES}",
    **{each: f"of {each}. {_FRAMES}" for each in ("gymnax", "jumanji", "vmas", "pufferlib")},
}
_BASES = apis.BASES.keys() | {path for path, file in readers.BASES.items() if file}


def watch_classes() -> None:
    """Those that exist, and from now on each as it is defined. Calling it again does no harm."""
    for module in sorted({path.rpartition(".")[0] for path in _BASES}):
        patching.when_imported(module, _hook_bases)
    patching.when_imported("brax.training.acting", _hook_brax)
    specs.hook()


def watch_if_env(cls: type) -> None:
    with guarded(_ACTION):
        if reader := readers.reader_for(cls):
            from .batched import patches as batch_patches

            batch_patches.watch(cls, reader)
        elif apis.file_for(cls) != "generic" or following.is_named(cls):
            from . import patches

            patches.watch(cls)


def follow(cls: type) -> None:
    """Watch a class that need have no known base, and count it as named by the user."""
    patching.replace(cls, following.MARK, True)
    watch_if_env(cls)


def why_none() -> str:
    """For the last line of a run under `record`, if no warning has given a cause."""
    if compiling.envs:
        return compiling.NOT_FOLLOWED
    for library, rest in _NOT_FOLLOWED.items():
        if library in sys.modules:
            return f"record cannot follow the batched envs {rest}"
    return (
        "record saw no env being reset and then stepped during the run. If yours has none of the "
        "base classes of gymnasium, gym, PettingZoo, dm_control or robosuite, "
        "call wandb_gym_bridge.follow(env) before its reset."
    )


def _hook_bases(module: ModuleType) -> None:
    for name, base in list(vars(module).items()):
        if f"{module.__name__}.{name}" in _BASES:
            _watch_new_subclasses(base)
            _watch_with_subclasses(base)


def _watch_with_subclasses(base: type) -> None:
    pending = [base]
    while pending:
        cls = pending.pop()
        pending += type.__subclasses__(cls)
        watch_if_env(cls)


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
            watch_if_env(cls)

    patching.replace(base, "__init_subclass__", classmethod(defined))


def _hook_brax(module: ModuleType) -> None:
    from .batched import brax_patches

    brax_patches.hook(module)
