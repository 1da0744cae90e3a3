"""`record`, from an env's steps to the uploaded bytes."""

import re
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.scripts import wait_until
from tests.support.video import decode
from wandb_gym_bridge._record.draw import strip

from .envs import STRIP_HEIGHT, Grid, Walk, by_key, play, returns, shown, walk
from .known import known

once = pytest.mark.once


@pytest.fixture
def recording():
    wandb_gym_bridge.configure(record=True, record_envs="Walk-*")


@once
def test_it_is_off_by_default(runs, said):
    run = runs.init()
    walk(gym.make("Walk-v0"))
    assert not runs.finish(run).videos
    assert "No recorder was made" in said.lines[-1]


def test_captions_and_frames_and_the_scripts_own_rows(runs, recording):
    env = gym.make("Walk-v0")
    walk(env, pay=50)  # before the run, so none of its own
    run = runs.init(monitor_gym=False)
    for step, (pay, length) in enumerate([(2, 3), (3, 5), (-1, 2), (1, 4)]):
        walk(env, pay, length=length)
        run.log({"loss": step}, step=step)
    stored = runs.finish(run)
    assert by_key(stored.videos, lambda upload: upload.caption) == {
        "videos": [
            "Walk-v0, episode 1, training step 0, 3 steps, terminated, return 6",
            "Walk-v0, episode 4, training step 3, 4 steps, terminated, "
            "one of 4 with mean return 5.75, return 4",
        ],
        "videos/best": ["Walk-v0, episode 2, training step 1, 5 steps, terminated, return 15"],
        "videos/worst": ["Walk-v0, episode 3, training step 2, 2 steps, terminated, return -2"],
    }
    assert by_key(stored.videos, lambda upload: shown(upload.data)) == {
        "videos": [[0, 1, 2, 3], [0, 1, 2, 3, 4]],
        "videos/best": [[0, 1, 2, 3, 4, 5]],
        "videos/worst": [[0, 1, 2]],
    }
    assert stored.metrics == [(step, {"loss": step}) for step in range(4)]


@once
def test_videos_arrive_during_the_run_window_by_window(runs, recording):
    run = runs.init()
    env = gym.make("Walk-v0")

    def wait_for(count):
        wait_until(lambda: len(list(Path(run.dir).rglob("*.mp4"))) == count)

    walk(env, 2)
    wait_for(1)
    run.log({})
    walk(env, 9)
    walk(env, 1)
    wandb_gym_bridge.configure(record_every=0.001)
    wait_for(4)
    wandb_gym_bridge.configure(record_every=None)
    run.log({})
    walk(env, 4)
    walk(env, 5)
    videos = runs.finish(run).videos
    (progress,) = [upload for upload in videos if upload.key == "videos/progress"]
    videos.remove(progress)
    expected = {"videos": [6, 3, 15], "videos/best": [27, 15], "videos/worst": [3, 12]}
    assert returns(videos) == expected
    parts = "env step 3 (return 6), env step 9 (return 3), env step 15 (return 15)"
    assert progress.caption == f"Walk-v0, side by side: {parts}"
    last = decode(progress.data)[1][-1]
    assert last.shape == (strip.MIN_WIDTH + STRIP_HEIGHT, 3 * (strip.MIN_WIDTH + 4), 3)
    assert last[100, 100 :: strip.MIN_WIDTH, 0] == pytest.approx([30] * 3, abs=4)


@once
def test_each_run_gets_its_own_episodes(runs, recording):
    env = gym.make("Walk-v0")
    for pay in (1, 2):
        run = runs.init()
        walk(env, pay)
        assert returns(runs.finish(run).videos) == {"videos": [3 * pay]}


@once
def test_an_endless_episode_is_rendered_at_the_end(runs, recording):
    run = runs.init()
    env = gym.make("Walk-v0")
    walk(env, steps=5, length=99)
    (upload,) = runs.finish(run).videos
    assert upload.caption == "Walk-v0, episode 0, env step 5, 5 steps, cut short, return 5"


def test_a_wrappers_time_limit_ends_whole_episodes(runs, recording):
    run = runs.init()
    env = gym.wrappers.TimeLimit(gym.make("Walk-v0"), 5)
    walk(env, steps=5, length=99)
    walk(env, length=3)
    walk(env, steps=1)
    env.reset()
    expected = {"videos": [5, 3], "videos/best": [5], "videos/worst": [3]}
    assert returns(runs.finish(run).videos) == expected


@once
def test_budgets_apply(runs, recording, said):
    wandb_gym_bridge.configure(max_megabytes=0.0001)
    run = runs.init()
    walk(gym.make("Walk-v0"))
    assert not runs.finish(run).mp4s
    assert "1 skipped (max_megabytes: 1)" in said.lines[-1]
    assert "The kept episodes (" in said.one_warning()


@once
def test_an_unknown_env_gets_one_hint(runs, said):
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    for _ in range(2):
        walk(gym.make("Walk-v0"))
    assert not runs.finish(run).videos
    assert re.search("Walk-v0 .* --record-envs 'Walk-v0'", hint := said.one_warning())
    assert hint in said.lines[-1]


@once
def test_a_script_that_changes_a_replayed_env_gets_one_warning_and_no_video(runs, recording, said):
    run = runs.init()
    env = known()
    for pay in (1, 2):
        env.reset()
        env.step(np.array([pay]))
        env.unwrapped.steps = 2
        env.step(np.array([pay]))
    assert not runs.finish(run).mp4s
    assert re.search("Walk-v0 differed .* RecordVideo", said.one_warning())


@pytest.mark.needs("gymnasium>=1.1", "pygame-ce")
def test_make_vec_by_default(runs, recording):
    run = runs.init()
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 4))
    env.reset(seed=0)
    for _ in range(200):
        env.step(env.action_space.sample())
    found = returns(runs.finish(run).videos)
    assert found["videos/best"] == [max(env.return_queue)]
    assert found["videos/worst"] == [min(env.return_queue)]


@once
def test_a_handler_that_finishes_inside_a_step_still_gets_that_episode(runs, recording):
    run, stored = runs.init(), []
    before = signal.signal(signal.SIGTERM, lambda *_: stored.append(runs.finish(run)))
    try:
        walk(gym.make("Walk-v0"), length=4, at=4, fault=terminate)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert [shown(upload.data) for upload in stored[0].videos] == [[0, 1, 2, 3]]


def terminate():
    signal.raise_signal(signal.SIGTERM)


@once
def test_two_env_ids_and_success(runs, recording):
    run = runs.init()
    env = gym.make("Walk-v0")
    walk(env, 1, info={"is_success": np.array([True])})
    walk(env, 9, info={"success": 0.0})
    walk(gym.make(gym.envs.registration.EnvSpec("Walk-v1", Walk)), 50)
    ends = by_key(runs.finish(run).videos, lambda each: each.caption.partition("steps, ")[2])
    assert ends == {
        "videos": [
            "succeeded, return 3",
            "terminated, did not succeed, one of 2 with mean return 15 and 50% success, return 27",
        ],
        "videos/best": ["succeeded, return 3"],
        "videos/worst": ["terminated, did not succeed, return 27"],
        "videos/Walk_v1": ["terminated, return 150"],
    }


@pytest.mark.parametrize("name", ["Other", "Grid"])
def test_a_class_that_is_built_directly_needs_only_its_name(runs, said, name):
    wandb_gym_bridge.configure(record=True, record_envs=name)
    run = runs.init()
    play(env := Grid())
    videos = [(upload.name, shown(upload.data)) for upload in runs.finish(run).videos]
    assert videos == [("Grid", env.path)] * (name == "Grid")
    assert videos or "add --record-envs 'Grid'" in said.one_warning()


@pytest.mark.needs("stable-baselines3", "pygame-ce")
def test_sb3_trains_to_the_same_weights(runs):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def train():
        env = make_vec_env("CartPole-v1", 2, seed=0)
        model = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0).learn(512)
        totals = [total for each in env.env_method("get_episode_rewards") for total in each]
        return model.policy.parameters_to_vector().tolist(), totals

    weights, totals = train()
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    assert train() == (weights, totals)
    videos = runs.finish(run).videos
    found = returns(videos)
    assert (found["videos/best"], found["videos/worst"]) == ([max(totals)], [min(totals)])
    assert all(re.search(r"training step \d+", upload.caption) for upload in videos)
