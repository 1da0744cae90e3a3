"""One cart of the batched CartPole that `make_vec` gives by default."""

from typing import Any

import numpy as np

from ..traces.setups import Start
from . import generic


class Api(generic.Api):
    """One of a batch begins from its state, as the carts share one generator."""

    known = ("gymnasium.envs.classic_control.cartpole.",)
    unchecked = frozenset({"state", "steps", "prev_done"})  # of all the carts

    def after_reset(self, env: Any, start: Any) -> Start:
        """`start` is the cart's state."""
        return Start(more=start)

    def find_new_generator(self, env: Any, start: Start) -> None:
        """It needs none."""

    def restart(self, env: Any, start: Start) -> Any:
        env.reset()
        env.state = start.more
        return start.more.astype(np.float32)
