"""One cart of the batched CartPole that `make_vec` gives by default."""

from typing import Any

import numpy as np

from . import generic


class Api(generic.Api):
    """One of a batch begins from its state, as the carts share one generator."""

    def restart(self, env: Any, start: Any) -> Any:
        env.reset()
        env.state = start
        return start.astype(np.float32)
