"""In an RLlib env runner: what only the runner knows of its envs' episodes."""

import contextlib
from typing import Any

from ..._core import following, patching
from ..._core.guard import guarded
from ..._core.patching import Function
from ..._transport import phase, routing
from ..._transport.ray.child import RayChild
from . import actor_classes


def hook(runner: type) -> None:
    actor_classes.wrap(runner, "sample", patching.around(_sample))
    if "make_env" in vars(runner):
        actor_classes.wrap(runner, "make_env", patching.around(_make_env))


def _sample(original: Function, runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.ExitStack() as stack:
        with guarded("tell RLlib's evaluation from its training"):
            is_evaluation = bool(runner.config.in_evaluation)
            # The local runner may do both, and its callers' names say which.
            if is_evaluation or runner.worker_index:
                stack.enter_context(phase.known_to_be(is_evaluation))
            parent = routing.parent()
            if isinstance(parent, RayChild) and runner.worker_index:
                parent.worker = int(runner.worker_index)
        return original(runner, *args, **kwargs)


def _make_env(original: Function, runner: Any) -> Any:
    """RLlib checks a new env by stepping it, which is no episode."""
    was_paused = following.is_paused()
    following.pause(True)
    try:
        return original(runner)
    finally:
        following.pause(was_paused)
