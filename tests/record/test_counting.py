"""Which episodes count, in the loops that people write."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge

from .envs import Walk, walk
from .truth import Kept, folder_of

pytestmark = pytest.mark.once
ENDLESS = 10**6


@pytest.fixture
def finish(runs, chosen, run):
    """Ends the run. Gives its rows, and its last point in W&B."""

    def finish():
        folder = folder_of(run)
        point = {key: value for row in runs.finish(run).rows for key, value in row.items()}
        return Kept(folder), {key.removeprefix("episodes/"): each for key, each in point.items()}

    return finish


@pytest.fixture(autouse=True)
def recording(said):
    wandb_gym_bridge.configure(record=True, record_envs="Walk*", record_budget=0)


def assert_lengths_count(finish, lengths):
    found, point = finish()
    assert [each.steps for each in found.episodes if each.is_counted] == lengths
    assert found.tally.mean("length") == pytest.approx(np.mean(lengths)) == point["length"]
    return point


def test_a_longer_warm_up_and_then_the_scripts_own_limit(finish):
    env = Walk()
    walk(env, steps=300, length=ENDLESS)
    lengths = [30, 200, 35, 30] * 10
    for length in lengths:
        walk(env, steps=length, length=ENDLESS if length == 200 else length)
    env.reset()
    point = assert_lengths_count(finish, [300, *lengths])
    assert point["endings/time limit"] == 10 / 41


def test_a_script_that_abandons_most_episodes(finish):
    env = Walk()
    lengths = [100 if number % 10 == 0 else 20 + number % 7 for number in range(100)]
    for length in lengths:
        walk(env, steps=length, length=100)
    assert assert_lengths_count(finish, lengths)["endings/reset"] == 0.89  # the last had none


def test_a_limit_that_shrinks(finish):
    env = Walk()
    lengths = [limit for limit in (40, 20, 10) for _ in range(30)]
    for length in lengths:
        walk(env, steps=length, length=ENDLESS)
    env.reset()
    assert_lengths_count(finish, lengths)


def test_a_single_step_never_counts_and_is_no_first_video(finish, chosen):
    env = Walk()
    for steps in (1, 1, 1, 5, 5):
        walk(env, steps=steps, length=ENDLESS)
    env.reset()
    point = assert_lengths_count(finish, [5, 5])
    assert (point["endings/reset"], point["endings/time limit"]) == (0.6, 0.4)
    assert chosen[0].episode == 3


class Impatient(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, reward < 0 and observation[0] == 2, info


@pytest.mark.parametrize("is_cured", [False, True])
def test_where_over_a_tenth_are_left_out_that_is_said_once_and_its_cure_works(
    finish, said, is_cured
):
    env = Impatient(Walk()) if is_cured else Walk()
    for _ in range(30):
        for pay, steps in ((1, 4), (1, 4), (-1, 2)):
            walk(env, pay, steps=steps, length=4)
    env.reset()
    assert_lengths_count(finish, [4, 4, 2] * 30 if is_cured else [4] * 60)
    if not is_cured:
        assert "30 of the first 90 episodes of Walk are in no mean" in said.one_warning()


def test_envs_that_step_together_are_no_planners(finish):
    envs = [Walk(), Walk()]
    for env in envs:
        env.reset(options={"length": 12})
    for step in range(1, 49):
        for env, limit in zip(envs, (12, 3), strict=True):
            env.step(np.ones(1))
            if step % limit == 0:
                env.reset(options={"length": 12})
    assert_lengths_count(finish, [3, 3, 3, 12, 3] * 4)


@pytest.mark.parametrize("plans_first", [False, True])
def test_a_planner_that_steps_the_env_inside_its_wrappers(finish, said, chosen, plans_first):
    env = gym.make("Pendulum-v1", max_episode_steps=20)

    def plan():
        state = env.unwrapped.state.copy()
        for _ in range(6):
            env.unwrapped.step(env.action_space.sample())
        env.unwrapped.state = state

    returns = []
    for _ in range(3):
        env.reset()
        returns.append(0)
        for step in range(20):
            if step or plans_first:
                plan()
            returns[-1] += env.step(np.ones(1, np.float32))[1]
    found, _ = finish()
    true = [(20, pytest.approx(each)) for each in returns[plans_first:]]
    assert [(each.steps, each.score) for each in found.episodes] == true
    assert "around its wrappers are taken to be a planner's" in said.one_warning()


def test_the_steps_of_a_wrappers_reset_are_real(finish):
    class Lives(gym.Wrapper):
        """As in Atari, its reset goes on with the game."""

        def reset(self, **options):
            if getattr(self.env, "steps", 0):
                return self.env.step(np.ones(1))[0], {}
            return self.env.reset(**options)

        def step(self, action):
            return self.env.step(action)

    env = Lives(Walk())
    for _ in range(2):
        walk(env, steps=2, length=5)
    assert_lengths_count(finish, [5])


def test_what_a_vector_envs_reset_cuts_short_does_not_count_however_often(finish, said):
    envs = gym.vector.SyncVectorEnv([Walk] * 4)
    walk(envs.envs[0], length=9)
    walk(envs.envs[0], length=9)
    for steps in (3, 4):
        envs.reset(options={"length": 9})
        for _ in range(steps):
            envs.step(np.ones((4, 1)))
    envs.reset()
    assert_lengths_count(finish, [9, 9])
