"""Counts, means, the best, the worst, steps and phases, beside what the script itself logged."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._transport import routing

from ..support.scripts import wait_until
from .envs import by_key, walk
from .truth import Kept, folder_of

once = pytest.mark.once


@pytest.fixture(autouse=True)
def recording(said):
    wandb_gym_bridge.configure(record=True, record_envs="Walk*")


def finish(runs, run):
    folder = folder_of(run)
    runs.finish(run)
    return folder


def random_steps(env, steps):
    """The returns of the episodes that the env ends meanwhile."""
    returns, total = [], 0.0
    for _ in range(steps):
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        total += float(reward)
        if terminated or truncated:
            returns.append(total)
            total = 0.0
            env.reset()
    return returns


def assert_agrees(found, returns):
    assert found.tally.count == len(returns)
    assert found.tally.mean("return") == pytest.approx(np.mean(returns))
    expected = {"last": returns[-1], "best": max(returns), "worst": min(returns)}
    assert found.scores == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
def test_a_check_of_the_env_and_resets_in_mid_episode_are_no_episodes(runs, chosen, run):
    from gymnasium.utils.env_checker import check_env

    env = gym.make("Pendulum-v1")
    check_env(env.unwrapped, skip_render_check=True)
    returns = []
    for _ in range(3):
        env.reset()
        returns += random_steps(env, 448)
        slicing.flush(routing.routes().targets[0])
    env.reset()
    assert_agrees(Kept(finish(runs, run)), returns)
    assert [each.episode_return for each in chosen[-2:]] == [max(returns), min(returns)]


@once
def test_a_loops_own_limit_makes_whole_episodes_also_of_its_last(runs, chosen, run):
    env = gym.make("Walk-v0")
    for pay, length in ((1, 4), (2, 99), (1, 7), (3, 99)):
        walk(env, pay, steps=min(length, 10), length=length)
    env.close()
    found = Kept(finish(runs, run))
    assert_agrees(found, [4, 20, 7, 30])
    assert found.tally.endings == {"terminated": 2, "time limit": 2}


@once
def test_a_last_episode_that_is_merely_the_longest_is_not_whole(runs, chosen, run):
    env = gym.make("Walk-v0")
    walk(env, length=4)
    walk(env, length=5)
    walk(env, steps=9, length=99)
    assert_agrees(Kept(finish(runs, run)), [4, 5])


@once
def test_a_planners_tries_on_a_second_env_are_no_episodes(runs, chosen, run, said):
    env, model = gym.make("Pendulum-v1"), gym.make("Pendulum-v1")
    env.reset()
    returns = []
    for _ in range(3):
        for _ in range(80):
            model.reset()
            random_steps(model, 10)
        returns += random_steps(env, 200)
    assert_agrees(Kept(finish(runs, run)), returns)
    assert f"one of 3 with mean return {np.mean(returns):.4g}" in chosen[1].note
    assert "episodes of Pendulum-v1 are in no mean" in said.one_warning()


@pytest.mark.needs("gymnasium>=1.1")
def test_the_batched_cartpole_counts_every_cart(runs, chosen, run):
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 64), 10_000)
    env.reset(seed=0)
    for _ in range(100):
        env.step(env.action_space.sample())
    found = Kept(finish(runs, run))
    assert found.tally.count == len(env.return_queue) > 200
    assert found.tally.mean("return") == pytest.approx(np.mean(env.return_queue))


def test_the_step_argument_gives_the_step_under_a_frame_skip_and_a_resume(runs, chosen, run):
    env = gym.make("Walk-v0")
    for number, pay in enumerate((5, 1, 9, 2), 1):
        walk(env, pay, length=8)
        run.log({"return": 8 * pay}, step=1000 + 2 * number)
    steps = {role: each.step for role, each in Kept(finish(runs, run)).winners.items()}
    assert steps == {"worst": 1004, "best": 1006, "last": 1008}


@once
def test_a_global_step_that_counts_episodes(runs, chosen, run):
    env = gym.make("Walk-v0")
    for number in range(60):
        walk(env, np.sin(number), length=30)
        run.log({"global_step": number})
        if number % 20 == 0:
            slicing.flush(routing.routes().targets[0])
    episodes = Kept(finish(runs, run)).episodes
    assert len(episodes) > 8
    assert [each.step for each in episodes] == [each.episode for each in episodes]


@once
def test_an_episode_that_the_next_reset_ends_has_the_row_that_followed_its_last_step(
    runs, chosen, run
):
    env = gym.make("Walk-v0")
    for number in range(1, 4):
        walk(env, number, steps=5, length=99)
        run.log({"global_step": 100 * number})
    found = Kept(finish(runs, run)).episodes
    assert [(each.score, each.step) for each in found] == [(5, 100), (10, 200), (15, 300)]


@once
def test_a_caption_gets_its_step_from_the_row_that_it_joins_or_says_after(runs, run):
    walk(env := gym.make("Walk-v0"))
    wait_until(lambda: run.summary.get("videos"))
    assert "env step 3 (training step not yet known)" in run.summary["videos"]["caption"]
    run.log({"global_step": 1024})
    walk(env, 2)
    captions = by_key(runs.finish(run).videos, lambda upload: upload.caption.split(", ")[2])
    assert captions["videos"] == ["training step 1024", "after step 1024"]


@once
def test_where_all_returns_tie_there_is_no_worst(runs, chosen, run):
    env = gym.make("Walk-v0")
    for _ in range(3):
        walk(env)
    runs.finish(run)
    assert [(each.rank, each.episode) for each in chosen] == [(None, 0), (None, 2), ("best", 2)]


@once
def test_best_worst_of_leaves_the_timeline_alone(runs, run):
    wandb_gym_bridge.configure(best_worst_of=2)
    env = gym.make("Walk-v0")
    for pay in (2, 3, 1, 2):
        walk(env, pay)
    found = by_key(runs.finish(run).videos, lambda upload: upload.caption.split(", ")[1])
    assert found == {
        "videos": ["episode 0", "episode 3"],
        "videos/best": ["episode 1"],
        "videos/worst": ["episode 2"],
    }
