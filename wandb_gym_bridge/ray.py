"""Videos from recorders in any Ray task or actor. Importing this loads Ray."""

from __future__ import annotations

import pkgutil
import uuid
from collections.abc import Callable
from typing import Any

import ray

from . import _patching, _runtime, _state
from ._clip import Origin
from ._guard import guarded, warn
from ._processes.board import Board
from ._processes.child import Link
from ._processes.relay import RayChild, Relay

__all__ = ["init"]

_HOOK = "worker_process_setup_hook"


def init(*args: Any, runtime_env: dict[str, Any] | None = None, **kwargs: Any) -> Any:
    """`ray.init`, after which the workers' recorders deliver to this process's run.

    The package must be installed on every node. A setup hook of your own still runs.
    """
    board = _state.of(Board)
    if ray.is_initialized():  # Ray raises, or ignores the call
        if not board.relays:
            warn(
                "Ray was already initialized, so its workers' videos are not uploaded. "
                "Call wandb_gym_bridge.ray.init() in place of the first ray.init()."
            )
        return ray.init(*args, runtime_env=runtime_env, **kwargs)
    name = uuid.uuid4().hex
    environment = dict(runtime_env or {})
    environment[_HOOK] = _setup_hook(name, environment.get(_HOOK))
    context = ray.init(*args, runtime_env=environment, **kwargs)
    with guarded("connect to Ray's workers"):
        board.relays = [Relay(name)]
        board.post()
        _runtime.end_runs_at_exit()  # ahead of Ray's own exit handler
        _patching.wrap(ray, "shutdown", _patching.before(_close, "collect Ray's last videos"))
    return context


def _close(*_args: Any, **_kwargs: Any) -> None:
    if _state.of(Board).relays:
        _runtime.collect(lambda report: report["remote"])
        _state.of(Board).relays = []


def _setup_hook(name: str, theirs: Callable[[], Any] | str | None) -> Callable[[], None]:
    origin = tuple(Origin.here())

    def set_up_worker() -> None:
        # Nothing of ours is in this closure, so a node without the package can still load it.
        try:
            from wandb_gym_bridge.ray import _join
        except ImportError as error:
            print(f"WARNING wandb_gym_bridge: {error}. Install wandb-gym-bridge on every node.")
        else:
            _join(name, origin)
        if theirs:
            (pkgutil.resolve_name(theirs) if isinstance(theirs, str) else theirs)()

    return set_up_worker


def _join(name: str, origin: tuple[int, ...]) -> None:
    with guarded("connect to the Ray driver"):
        RayChild(Link((), Origin(*origin), {}), name).install()
