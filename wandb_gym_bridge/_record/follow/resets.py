"""What the callers on this thread's stack say of a reset."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType

_VECTOR_ENVS = (
    "gymnasium.vector.",
    "gymnasium.experimental.vector.",
    "gym.vector.",
    "stable_baselines3.common.vec_env.",
    "tianshou.env.",
    "torchrl.envs.batched_envs",
)


def is_inside_one() -> bool:
    """A wrapper's `reset` may take real steps, as Atari's no-ops are."""
    return any(frame.f_code.co_name == "reset" for frame in _callers())


def is_by_vector_env() -> bool:
    """Also in its workers. It resets its envs together, however each one's episode is going."""
    return any(str(f.f_globals.get("__name__")).startswith(_VECTOR_ENVS) for f in _callers())


def _callers() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()))
