"""The orders of calls that well-known scripts use. SB3's are in sb3/test_recorder.py."""

import pytest

pytestmark = pytest.mark.once


def test_cleanrl(scripts):
    scripts.run(
        """
        import wandb_gym_bridge
        import gymnasium as gym
        from tests.support.envs import recorded, start

        def evaluate():
            envs = gym.vector.SyncVectorEnv([lambda: recorded("videos/run-eval")])
            envs.reset()
            envs.step([0])

        import wandb
        wandb.init(monitor_gym=True)
        start(recorded("videos/run")).close()
        evaluate()
        """,
        header="",
    )
    found = [(upload.key, upload.shades) for upload in scripts.stored.videos]
    assert found == [("videos", [0, 1]), ("eval/videos", [0, 1])]


def test_isaac_lab(scripts):
    scripts.run(
        """
        import sys
        import wandb_gym_bridge
        assert not {"gymnasium", "torch"} & set(sys.modules), "the simulator must start first"
        from tests.support.envs import play, recorded
        env = recorded()
        import wandb
        wandb.init(monitor_gym=True)
        play(env)
        env.close()
        """,
        header="",
    )
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1, 2, 3]]
