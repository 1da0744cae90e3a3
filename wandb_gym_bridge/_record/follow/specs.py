"""An env's own spec. RLlib overwrites it with one of its own, which cannot make the env again."""

import weakref
from typing import Any

from ..._core import patching, process_state

_RLLIB = "rllib-"  # how the ids begin under which it registers whatever it is given

_noted = process_state.part(dict[int, Any])  # by the id of the env


def hook() -> None:
    patching.when_imported("ray.rllib.env.env_runner", _note_specs)


def spec_of(env: Any) -> Any:
    spec = vars(env).get("spec")
    return _noted().get(id(env)) if _is_rllibs(spec) else spec


def _note_specs(_module: object) -> None:
    """`make` puts this wrapper on an env once it has given it its spec."""
    noting = patching.after(_note, "note an env's id")
    patching.wrap_when_imported("gymnasium.wrappers", "OrderEnforcing.__init__", noting)


def _note(wrapper: Any, *_args: Any, **_kwargs: Any) -> None:
    env = wrapper.unwrapped
    spec = vars(env).get("spec")
    if spec and not _is_rllibs(spec):
        _noted()[id(env)] = spec
        weakref.finalize(env, _noted().pop, id(env), None).atexit = False


def _is_rllibs(spec: Any) -> bool:
    return str(getattr(spec, "id", "")).startswith(_RLLIB)
