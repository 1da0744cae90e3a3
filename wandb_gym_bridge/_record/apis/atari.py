"""ale-py. The emulator has a generator of its own, and a reset does not clear all of its memory."""

import dataclasses
from typing import Any

import numpy as np

from ..traces.observations import checksum
from ..traces.setups import Start
from . import gymnasium
from .generic import Step


class Api(gymnasium.Api):
    known = ("ale_py.env.", "shimmy.atari_env.")
    unchecked = frozenset({"_frameskip"})  # which `repeat` sets

    def goes_on(self, env: Any) -> bool:
        return not env.ale.game_over()  # only a life was lost

    def steps_per_second(self, env: Any) -> float:
        skip = env._frameskip  # `render_fps` is 30 at any frame skip
        return 60 / float(np.mean(range(*skip)) if isinstance(skip, tuple) else skip)

    def after_reset(self, env: Any, start: Any) -> Start:
        more = env.ale.cloneState(include_rng=True).__getstate__()
        return dataclasses.replace(super().after_reset(env, start), more=more)

    def restart(self, env: Any, start: Start) -> Any:
        observation = super().restart(env, dataclasses.replace(start, more=None))
        kind: Any = type(env.ale.cloneState())
        state = kind.__new__(kind)
        state.__setstate__(start.more)
        env.ale.restoreState(state)
        return observation

    def after_step(self, env: Any, action: Any) -> Any:
        """A random frame skip comes from `np_random`, which wrappers draw from too."""
        return action, env.ale.getEpisodeFrameNumber(), checksum(env.ale.getRAM())

    def repeat(self, env: Any, kept: Any) -> Step | None:
        """The console's memory is checked too, as a sample of the screen can miss a sprite."""
        action, last_frame, *memory = kept  # format 1 has no checksum of it
        env._frameskip = last_frame - env.ale.getEpisodeFrameNumber()
        step = super().repeat(env, action)
        return step if memory in ([], [checksum(env.ale.getRAM())]) else None

    def checksum(self, observation: Any) -> int:
        """The emulator's saved state leaves out its sound."""
        screen = observation["image"] if isinstance(observation, dict) else observation
        return checksum(screen, sampled=True)
