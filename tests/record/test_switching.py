"""Settings that change in mid-run, runs in turn, and scripts that end or log in their own way."""

import errno
import os
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge import configure

from ..support.scripts import wait_until
from .envs import Grid, by_key, play, returns, walk


@pytest.fixture(autouse=True)
def recording(said):
    configure(record=True, record_envs="Walk-*")


def captions(stored):
    return by_key(stored.videos, lambda upload: upload.caption)


def test_naming_an_env_after_the_hint_takes_effect_at_its_next_reset(runs, run, said):
    play(env := Grid())
    configure(record_envs=re.search(r"record_envs='(.*)'", said.one_warning())[1])
    play(env)
    assert returns(runs.finish(run).videos) == {"videos": [5], "videos/best": [5]}


def test_switching_off_and_on_takes_effect_at_the_next_reset(runs, run):
    env = gym.make("Walk-v0")
    for pay, is_on in ((1, True), (9, False), (2, True), (-9, False)):
        configure(record=is_on)
        walk(env, pay)
    expected = {"videos": [3, 6], "videos/best": [6], "videos/worst": [3]}
    assert returns(runs.finish(run).videos) == expected


def test_after_uninstall_and_install_the_same_env_is_recorded_again(runs):
    walk(env := gym.make("Walk-v0"))
    wandb_gym_bridge.uninstall()
    walk(env)
    wandb_gym_bridge.install()
    run = runs.init()
    walk(env, 2)
    assert returns(runs.finish(run).videos) == {"videos": [6]}


def test_a_second_run_has_its_own_numbers_and_its_own_reason(runs, said):
    first, env = runs.init(), gym.make("Walk-v0")
    play(Grid())
    assert "Grid has no videos" in said.one_warning()
    for each in (gym.make("Walk-v0"), env):
        walk(each)
    runs.finish(first)
    second = runs.init()
    walk(env)
    assert captions(runs.finish(second)) == {
        "videos": ["Walk-v0, episode 0, env step 3, 3 steps, terminated, return 3"]
    }
    runs.finish(runs.init())
    assert "record saw no env" in said.lines[-1]


@pytest.mark.once
@pytest.mark.parametrize(("steps", "closes_first"), [(3, True), (2, True), (3, False), (2, False)])
def test_only_an_episode_that_an_error_interrupts_is_a_failure(runs, run, steps, closes_first):
    walk(env := gym.make("Walk-v0"), steps=steps)
    if closes_first:
        env.close()
    try:
        Path("no such file").read_text()
    except OSError:
        env.close()
        keys = [upload.key for upload in runs.finish(run).videos]
    assert keys == ["videos/failure" if (steps, closes_first) == (2, False) else "videos"]


@pytest.mark.once
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_gives_one_warning(runs, run, said, mocker, code):
    for method in ("write_bytes", "write_text"):
        mocker.patch.object(Path, method, side_effect=OSError(code, os.strerror(code)))
    env = gym.make("Walk-v0")
    for options in ({}, {}, {"fault": "reward", "at": 2}):
        walk(env, **options)
    assert not runs.finish(run).videos
    assert "disk" in (warning := said.one_warning())
    assert "render()" not in warning
    assert "record saw no env" not in said.lines[-1]


@pytest.mark.once
def test_a_new_env_for_each_episode_still_gives_the_true_best_and_worst(runs, run):
    for pays in ([2, 3], [4, 9, -5, 1]):
        for pay in pays:
            with gym.make("Walk-v0") as env:
                walk(env, pay)
    found = returns(runs.finish(run).videos)
    assert (found["videos/best"], found["videos/worst"]) == ([27], [-15])
    assert len(list(Path(run.dir).parent.glob("episodes/*.zip"))) < 4


@pytest.mark.parametrize("kind", ["SyncVectorEnv", "AsyncVectorEnv"])
def test_a_caption_has_the_step_of_the_row_that_logged_its_return(runs, run, kind):
    """As CleanRL logs, and under a frame skip, so that its step is no count of ours."""
    spec = gym.spec("Walk-v0")  # a worker that is not forked has not registered it
    makers = [lambda n=n: gym.make(spec, max_episode_steps=n) for n in (1, 2, 3)]
    envs = getattr(gym.vector, kind)(makers)
    envs.reset()
    totals, rows = np.zeros(3), set()
    for number in range(1, 13):
        pays = np.sin(np.arange(3) + number, dtype=np.float32)[:, None]
        _, rewards, terminated, truncated, _ = envs.step(pays)
        totals += rewards
        for index in np.flatnonzero(terminated | truncated):
            run.log({"global_step": 12 * number, "return": totals[index]})
            rows.add((str(12 * number), f"{totals[index]:.6g}"))
            totals[index] = 0
    envs.close()
    uploads = runs.finish(run).videos
    assert len(uploads) == 4
    assert {
        re.search(r"training step (\d+).*return (.*)", u.caption).groups() for u in uploads
    } <= rows


def test_a_scripts_test_episodes_have_their_own_keys_and_ranking(runs, run):
    def evaluate():
        for pay in (50, 70):
            walk(gym.make("Walk-v0"), pay)

    env = gym.make("Walk-v0")
    for pay in (1, 2):
        walk(env, pay)
    evaluate()
    assert returns(runs.finish(run).videos) == {
        **{"videos": [3, 6], "videos/best": [6], "videos/worst": [3]},
        **{"eval/videos": [150, 210], "eval/videos/best": [210], "eval/videos/worst": [150]},
    }


def test_a_script_that_does_all_its_work_in_such_a_function_only_evaluates(runs, run):
    def evaluate():
        walk(env := gym.make("Walk-v0"))
        wait_until(lambda: list(Path(run.dir).rglob("*.mp4")))
        walk(env, 2)

    evaluate()
    assert captions(runs.finish(run)).keys() == {
        "eval/videos",
        "eval/videos/best",
        "eval/videos/worst",
    }


@pytest.mark.once
@pytest.mark.needs("stable-baselines3", "pygame-ce")
def test_sb3s_test_episodes_are_apart(runs, run):
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor

    train, judged = (Monitor(gym.make("CartPole-v1", max_episode_steps=n)) for n in (5, 7))
    model = PPO("MlpPolicy", train, n_steps=16, batch_size=16, n_epochs=1)
    model.learn(16, EvalCallback(judged, eval_freq=8, n_eval_episodes=1, verbose=0))
    found = returns(runs.finish(run).videos)
    assert (found["videos/best"], found["eval/videos/best"]) == ([5], [7])


@pytest.mark.once
def test_two_envs_episodes_of_one_number_are_told_apart(runs, run):
    envs = [gym.make("Walk-v0") for _ in range(2)]
    for env, pay in zip(envs * 2, (2, 2, 1, 3), strict=True):
        walk(env, pay)
    found = captions(runs.finish(run))
    assert found["videos/best"][0].startswith("Walk-v0, episode 1 of env 1,")
    assert found["videos/worst"][0].startswith("Walk-v0, episode 1 of env 0,")
