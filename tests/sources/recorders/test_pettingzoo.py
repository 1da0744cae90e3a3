from typing import ClassVar

import pytest

import wandb_gym_bridge

from ...support.envs import FPS, Tiny, always

pytestmark = pytest.mark.needs("pettingzoo>=1.27")


def parallel_env():
    from pettingzoo import ParallelEnv

    class OneAgent(ParallelEnv):
        metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": FPS, "name": "one"}
        render_mode = "rgb_array"

        def __init__(self):
            self.possible_agents, self.agents = ["agent"], ["agent"]
            self.tiny = Tiny(length=9)
            self.render = self.tiny.render

        def observation_space(self, agent):
            return Tiny.observation_space

        def action_space(self, agent):
            return Tiny.action_space

        def reset(self, seed=None, options=None):
            return tuple({"agent": value} for value in self.tiny.reset())

        def step(self, actions):
            return tuple({"agent": value} for value in self.tiny.step(0))

    return OneAgent()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["aec", "parallel"])
def test_recorder(runs, run, api, stream):
    from pettingzoo.utils import parallel_to_aec, wrappers

    wandb_gym_bridge.configure(stream=stream)
    if api == "aec":
        env, action = wrappers.RecordVideo(parallel_to_aec(parallel_env()), "videos", always), 0
    else:
        env, action = wrappers.RecordVideoParallel(parallel_env(), "videos", always), {"agent": 0}
    for _ in range(2):
        env.reset()
        env.step(action)
    uploads = runs.finish(run).videos
    env.close()
    assert [upload.shades for upload in uploads] == [[0, 1], [2, 3]]
    assert uploads[1].caption == "rl-video-episode-1.mp4, episode 1, 2 frames"
