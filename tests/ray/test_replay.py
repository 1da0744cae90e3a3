"""`VideoCallback(replay=True)`."""

import functools
import re
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

from wandb_gym_bridge import set_step
from wandb_gym_bridge.rllib import VideoCallback

from .algorithms import WHOLE, configured, extremes, ranked, train
from .envs import CountedCartPole, take_lines

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]
REPLAY = functools.partial(VideoCallback, replay=True)


def test_the_winners_of_all_episodes_are_rendered_on_the_drivers_node(runs, run, build):
    config = configured(REPLAY, CountedCartPole).env_runners(
        num_env_runners=1, num_envs_per_env_runner=2, custom_resources_per_env_runner={"far": 1}
    )
    (returns,) = train(build(config.training(train_batch_size_per_learner=300)), run, 1)
    stored = runs.finish(run)
    scores = {key: score for (_, key), score in ranked(stored).items()}
    assert scores == {"videos/best": max(returns), "videos/worst": min(returns)}
    for upload in stored.videos:
        assert upload.name == "iteration-1.mp4"
        assert re.search(
            rf"of worker 1, env step 3\d\d, {scores[upload.key]:g} steps,", upload.caption
        )
        # At half of 50 frames a second, and for at least a second.
        assert len(upload.shades) == max(25, scores[upload.key] // 2 + 1)
    assert take_lines(Path("renders")) == []


def test_a_video_has_the_step_of_its_episode_however_late_it_is_rendered(runs, run, build):
    algorithm = build(
        configured(REPLAY, CountedCartPole).training(train_batch_size_per_learner=200)
    )
    set_step(200)
    algorithm.train()
    set_step(9000)
    assert {"training step 200," in upload.caption for upload in runs.finish(run).videos} == {True}


def test_an_evaluations_only_episode_which_a_time_limit_ends(runs, run, build):
    tune.register_env("brief", lambda _: gym.make("CartPole-v1", max_episode_steps=4))
    config = configured(functools.partial(REPLAY, every_n_iterations=2), "brief")
    algorithm = build(config.evaluation(evaluation_interval=2, evaluation_duration=1))
    algorithm.train()
    algorithm.train()
    uploads = [upload for upload in runs.finish(run).videos if upload.key.startswith("eval")]
    assert [(upload.key, upload.name) for upload in uploads] == [
        ("eval/videos/best", "iteration-2.mp4")
    ]


def test_an_unknown_env_is_rendered_instead(runs, run, said, build):
    counted = train(build(configured(REPLAY)), run, 1)
    assert "record_envs" in said.one_warning()
    stored = runs.finish(run)
    assert ranked(stored) == extremes(counted)
    assert stored.videos[0].shades == WHOLE


def test_the_weights_are_the_same_with_replay_with_rendering_and_with_neither(runs, run, build):
    def weights(callback):
        config = configured(callback, "CartPole-v1").debugging(seed=0)
        config.env_config = {"render_mode": "rgb_array"}
        algorithm = build(config)
        algorithm.train()
        algorithm.train()
        return torch.nn.utils.parameters_to_vector(algorithm.get_module().parameters()).tolist()

    assert weights(VideoCallback) == weights(RLlibCallback) == weights(REPLAY)
    assert {"steps" in upload.caption for upload in runs.finish(run).videos} == {True, False}
