"""Has every env class watched while `record` is on, however its envs come to be made."""

import sys
from types import ModuleType
from typing import Any

from ..._core import patching, process_state, settings
from ..._core.guard import guarded
from ..._transport import status
from .. import apis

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


class _Search:
    is_done = False


_search = process_state.part(_Search)


def hook() -> None:
    for module in dict.fromkeys(path.rpartition(".")[0] for path in apis.BASES):
        patching.when_imported(module, _hook_bases)
    patching.when_imported("gymnasium.envs.classic_control.cartpole", _hook_batch)
    patching.when_imported("dm_control.suite", _hook_suite)


def watch_classes() -> None:
    """Those defined while `record` was off. Later ones are watched as they are defined."""
    if not _search().is_done and patching.active and settings.is_on("record"):
        _search().is_done = True
        paths = (path.rpartition(".") for path in apis.BASES)
        found = (getattr(sys.modules.get(module), name, None) for module, _, name in paths)
        pending = [base for base in found if base]
        while pending:
            pending += type.__subclasses__(cls := pending.pop())
            _watch(cls)


def follow(env: Any) -> None:
    env = getattr(env, "unwrapped", env)
    methods = {name: getattr(type(env), name, None) for name in ("reset", "step", "render")}
    if missing := [name for name, method in methods.items() if not callable(method)]:
        raise TypeError(f"The class {type(env).__name__} has no method {' or '.join(missing)}")
    with guarded(_ACTION):
        from ..capture import choice

        patching.replace(type(env), choice.FOLLOWED, True)
        _watch(type(env))
        if not settings.is_on("record"):
            cure = "Call configure(record=True), or use `wandb-gym-bridge run --record`."
            status.note(status.Fact.REPLAY, f"follow(env) makes videos only under record. {cure}")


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
            _hook_base(base)
    if wrapper := getattr(module, "Wrapper", None):  # a variable may switch it on at any time
        made = patching.after(lambda *_, **__: watch_classes(), _ACTION)
        patching.wrap(wrapper, "__init__", made)


def _hook_base(base: Any) -> None:
    own = vars(base).get("__init_subclass__")

    def defined(cls: type, /, **kwargs: Any) -> None:
        inherited = super(base, cls).__init_subclass__
        (own.__get__(None, cls) if own else inherited)(**kwargs)
        if patching.active and settings.is_on("record"):
            _watch(cls)
        else:
            _search().is_done = False

    patching.replace(base, "__init_subclass__", classmethod(defined))
    _search().is_done = False
    watch_classes()


def _hook_suite(module: ModuleType) -> None:
    from ..apis import dm_control

    patching.wrap(module, "build_environment", patching.around(dm_control.build))


def _hook_batch(module: ModuleType) -> None:
    def made(env: Any, *_args: Any, **_kwargs: Any) -> None:
        # Before gymnasium 1, it had other rules.
        is_known = type(env) is module.CartPoleVectorEnv and hasattr(env, "prev_done")
        if is_known and settings.is_on("record"):
            from . import batched_cartpole, slicing

            batched_cartpole.attach(env, slicing.RunSink())

    if hasattr(module, "CartPoleVectorEnv"):
        patching.wrap(module.CartPoleVectorEnv, "__init__", patching.after(made, _ACTION))
