"""A simulator that counts as a known one, here and in the render processes that we start."""

import os
import threading

import gymnasium as gym

from wandb_gym_bridge._record.apis import gymnasium
from wandb_gym_bridge._record.run_process import render_process

from .walk import Walk


class KnownWalk(Walk):
    """`on_render` is "crash", or "hang" at step `at`, for which it writes its pid to a file."""

    def __init__(self, render_mode=None, fps=10, on_render=None, at=0):
        super().__init__(render_mode, fps)
        self.on_render, self.at = on_render, at

    def render(self):
        if self.on_render == "crash":
            os._exit(7)
        if self.on_render == "hang" and self.steps == self.at:
            with open("hung", "a") as file:
                print(os.getpid(), file=file)
            threading.Event().wait(600)
        return super().render()


def known(**kwargs):
    spec = gym.envs.registration.EnvSpec("Walk-v0", KnownWalk, disable_env_checker=True)
    return gym.make(spec, **kwargs)


gymnasium.Api.known += (f"{__name__}.",)
render_process._PROGRAM = render_process._PROGRAM.replace("main(*", f"import {__name__}\nmain(*")
