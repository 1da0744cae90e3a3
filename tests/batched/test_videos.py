"""Which of a batch's episodes are shown, where most keep only their last steps."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes import contenders

from ..record.envs import returns

pytestmark = pytest.mark.needs("gymnasium>=1.1", "pygame-ce")


def test_the_best_is_the_real_one_and_the_timeline_shows_whole_episodes(runs, monkeypatch):
    monkeypatch.setattr(contenders, "FREE_SECONDS", -1e9)
    wandb_gym_bridge.configure(record=True, record_batch_megabytes=1.5)
    run = runs.init()
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 256), 10_000)
    observations, _ = env.reset(seed=0)
    for step in range(190):
        actions = np.zeros(256, int)
        actions[-1] = step < 180 and observations[-1, 2] + observations[-1, 3] > 0
        observations, *_, terminated, _, _ = env.step(actions)
        if terminated[-1]:  # the only long episode is the last to end
            break
    videos = runs.finish(run).videos
    assert returns(videos)["videos/best"] == [max(env.return_queue)] == [step + 1]
    captions = {each.key: each.caption for each in videos}
    assert "of env 255" in captions["videos/best"] and "showing steps" in captions["videos/best"]
    assert "of env 255" not in captions["videos"] and "showing" not in captions["videos"]
