"""What a batch's step asks of its device. Tensors on "meta" have no values, so any wait raises."""

import gymnasium as gym
import pytest

from wandb_gym_bridge._record.follow.batched import tracker

from .envs import Offered

pytestmark = pytest.mark.needs("torch", "gymnasium>=1.1")


@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
def test_only_a_blocks_last_step_waits_and_the_rings_are_within_200_mb(said, monkeypatch, mode):
    import torch

    def floats(*shape):
        return torch.zeros(4096, *shape, device="meta")

    class OnDevice(gym.vector.VectorEnv):
        def reset(self, options=None):
            return floats(99), {}

        def step(self, action):
            flags = floats() > 0
            info = {"speed": floats(), "_speed": flags, "final_info": {"fell": flags}}
            return floats(99), floats(), flags, flags, info

    monkeypatch.setattr(tracker, "BLOCK_SECONDS", 1e9)
    env = OnDevice()
    env.metadata = {"autoreset_mode": gym.vector.AutoresetMode(mode)}
    following = Offered(env).following
    env.reset()
    for _ in range(20):
        env.step(floats(80))
    rings = following.tracker._rings
    assert 150e6 < rings._recent.nbytes + rings._whole.nbytes < 200e6
    assert not said.warnings
    for _ in range(5):
        env.step(floats(80))
    assert "meta tensor" in said.one_warning()
