"""The batched CartPole that `make_vec` gives by default. A plain CartPole replays one cart."""

import functools
import sys
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from ....apis.batched_cartpole import Api
from ....capture.actions import Actions
from ....traces.observations import checksum
from ....traces.setups import Start
from ....traces.trace import Trace
from ..description import Description
from ..devices import Device
from ..layout import History, Step
from ..pictures import Pictures
from . import gymnasium


class Reader(gymnasium.Reader):
    """A step's pose is the cart's state before it, and then its observation."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        # A subclass may do anything, and before gymnasium 1 it was another simulator.
        self._is_known = f"{type(env).__module__}." in Api.known
        self._is_known &= "prev_done" in vars(env)
        if self._is_known:
            self.name = "CartPole"
            self.declares_autoreset = True
            self._states = env.state.T.copy()

    def describe(self, env: Any, device: Device) -> Description:
        batch = super().describe(env, device)
        return batch._replace(pictures=_Replays(env)) if self._is_known else batch

    def note_reset(self, env: Any, chosen: Any, result: Any) -> None:
        super().note_reset(env, None if self._is_known else chosen, result)  # it has no mask
        if self._is_known:
            self._states = env.state.T.copy()

    def read(self, env: Any, result: Any, action: Any) -> Step:
        step = super().read(env, result, np.asarray(action))
        if not self._is_known:
            return step
        pose = np.concatenate([self._states, result[0]], 1)
        self._states = env.state.T.copy()
        return step._replace(pose=pose, observations=())


class _Replays(Pictures):
    def __init__(self, env: Any) -> None:
        super().__init__()
        kwargs = {"sutton_barto_reward": True} if vars(env).get("_sutton_barto_reward") else {}
        maker = functools.partial(sys.modules[env.__module__].CartPoleEnv, **kwargs)
        self._capture = Actions(Api(), maker)
        self._env = weakref.ref(env)
        self._common = Trace("CartPole")  # what all the carts' traces have alike
        self.end_block()

    def end_block(self) -> None:
        """The script may have changed an attribute, such as the gravity."""
        if (env := self._env()) is not None:
            self._common.setup = np.zeros(4)
            self._capture.begin(env, self._common)
            self._capture.seal(self._common)

    def add_to(self, trace: Trace, history: History) -> None:
        states, observations = np.split(history.poses, 2, 1)
        trace.capture = Actions.name
        trace.api = "batched_cartpole"
        trace.setup = replace(self._common.setup, start=Start(more=states[0].copy()))
        trace.steps_per_second = self._common.steps_per_second
        trace.versions = self._common.versions
        seen = list(np.concatenate([states[:1], observations]).astype(np.float32))
        actions = [None, *history.actions[:, 0].astype(int).tolist()]
        trace.states = list(zip(actions, map(checksum, seen), seen, strict=True))
