"""ale-py. The emulator has a generator of its own, and a reset does not clear all of its memory."""

from typing import Any

import numpy as np

from ..observations import checksum
from . import gymnasium
from .generic import Step


class Api(gymnasium.Api):
    known = ("ale_py.env.", "shimmy.atari_env.")

    def goes_on(self, env: Any) -> bool:
        return not env.ale.game_over()  # only a life was lost

    def steps_per_second(self, env: Any) -> float:
        skip = env._frameskip  # `render_fps` is 30 at any frame skip
        return 60 / float(np.mean(range(*skip)) if isinstance(skip, tuple) else skip)

    def after_reset(self, env: Any, start: Any) -> Any:
        return super().after_reset(env, start), env.ale.cloneState(include_rng=True)

    def restart(self, env: Any, start: Any) -> Any:
        observation = super().restart(env, start[0])
        env.ale.restoreState(start[1])
        return observation

    def after_step(self, env: Any, action: Any) -> Any:
        """A random frame skip comes from `np_random`, which wrappers draw from too."""
        return action, env.ale.getEpisodeFrameNumber()

    def repeat(self, env: Any, kept: Any) -> Step | None:
        env._frameskip = kept[1] - env.ale.getEpisodeFrameNumber()
        return super().repeat(env, kept[0])

    def checksum(self, observation: Any) -> int:
        """The emulator's saved state leaves out its sound."""
        screen = observation["image"] if isinstance(observation, dict) else observation
        return checksum(screen, sampled=True)
