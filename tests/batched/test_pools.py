"""envpool and ale-py's vector env, beside a plain loop over what they return."""

import gymnasium as gym
import numpy as np
import pytest

from ..record.truth import Kept, folder_of
from .envs import Offered, facts_of

pytestmark = pytest.mark.usefixtures("chosen")


class Loop:
    """Each env's ended episodes. Its first result after a reset or an end is no step."""

    def __init__(self, envs, fresh=()):
        self.rewards = [None if env in fresh else [] for env in range(envs)]
        self.ended = []

    def add(self, result):
        _, rewards, terminated, truncated, info = result
        for at, env in enumerate(info["env_id"]):
            if self.rewards[env] is None:
                self.rewards[env] = []
                continue
            self.rewards[env].append(float(rewards[at]))
            if terminated[at] or truncated[at]:
                cause = "terminated" if terminated[at] else "truncated"
                total = pytest.approx(sum(self.rewards[env]))
                self.ended.append((env, len(self.rewards[env]), total, cause))
                self.rewards[env] = None
        return info["env_id"]

    def assert_agrees(self, episodes):
        assert len(self.ended) > 3
        whole = [each for each in episodes if each.ending == "whole"]
        assert facts_of(whole) == sorted(self.ended, key=lambda each: each[0])


@pytest.mark.needs("envpool")
def test_envpool_under_record(runs, recording):
    import envpool

    run, loop = runs.init(), Loop(4)
    env = envpool.make("Hopper-v4", env_type="gymnasium", num_envs=4, max_episode_steps=30)
    env.reset()
    for action in np.random.default_rng(0).uniform(-1, 1, (200, 4, 3)):
        loop.add(env.step(action))
    folder = folder_of(run)
    runs.finish(run)
    found = Kept(folder)
    loop.assert_agrees(found.episodes)
    assert found.rows.name == "GymHopper"
    assert "env_id" not in found.episodes[0].sums


@pytest.mark.needs("envpool")
def test_envpool_that_answers_for_some_envs_at_a_time():
    import envpool

    env = envpool.make("CartPole-v1", env_type="gymnasium", num_envs=7, batch_size=3)
    offered, loop = Offered(env), Loop(7, fresh=range(7))
    env.async_reset()
    for _ in range(300):
        env.send(np.zeros(3, int), loop.add(env.recv()))
    loop.assert_agrees(offered.episodes())


@pytest.mark.needs("envpool")
def test_an_atari_episode_of_envpools_is_a_game_with_its_own_score():
    import envpool

    options = {"episodic_life": True, "reward_clip": True}
    env = envpool.make("SpaceInvaders-v5", env_type="gymnasium", num_envs=1, **options)
    offered, score, lives_lost = Offered(env), 0, 0
    env.reset()
    for action in np.random.default_rng(0).integers(0, 6, (5000, 1)):
        _, _, terminated, _, info = env.step(action)
        score += info["reward"][0]
        lives_lost += terminated[0]
        if info["terminated"][0]:
            break
    (game,) = offered.episodes()
    assert (game.name, game.ending, game.episode_return) == ("Atari/space_invaders", "whole", score)
    assert lives_lost == 3 < score


@pytest.mark.needs("ale-py>=0.12")
@pytest.mark.parametrize("batch_size", [4, 2])
def test_ale_pys_vector_env(runs, recording, batch_size):
    import ale_py

    gym.register_envs(ale_py)
    run = runs.init()
    env = gym.make_vec("ALE/Breakout-v5", 4, batch_size=batch_size)
    ready = env.reset(seed=0)[1]["env_id"]
    loop = Loop(4, fresh=set(range(4)) - set(ready))
    for action in np.random.default_rng(0).integers(0, 4, (3200 // batch_size, batch_size)):
        loop.add(env.step(action))
    folder = folder_of(run)
    runs.finish(run)
    loop.assert_agrees(Kept(folder).episodes)
    assert Kept(folder).rows.name == "ALE/Breakout-v5"
