"""Rewards that are vectors, and terms that wrappers add."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge

from .envs import Walk
from .followed import Followed, Told
from .test_terms import arrays, noise

pytestmark = pytest.mark.once


class Dive(Told):
    reward_space = gym.spaces.Box(-np.inf, np.inf, (2,))


class Weighted(gym.RewardWrapper):
    def reward(self, reward):
        return float(reward @ [0.9, 0.1])


def test_a_vectors_return_is_the_wrappers_number_and_its_objectives_are_terms():
    rewards = np.array(noise(40, 2))
    episode = Followed(Weighted(Dive())).play([(each, {}) for each in rewards])
    first, second = rewards.sum(0)
    assert (episode.score, episode.seen_return) == (pytest.approx(0.9 * first + 0.1 * second), None)
    assert episode.terms == pytest.approx({"objective 0": 0.9 * first, "objective 1": 0.1 * second})
    assert arrays(episode).rewards == pytest.approx(rewards @ [0.9, 0.1])


def test_objectives_are_terms_though_one_is_paid_once_and_the_other_never_changes():
    steps = [(np.float32([treasure, -1]), {}) for treasure in (0, 0, 0, 10)]
    episode = Followed(Weighted(Dive())).play(steps)
    assert episode.terms == pytest.approx({"objective 0": 9, "objective 1": -0.4})


def test_objectives_whose_weights_cannot_be_told_apart_are_no_terms():
    assert Followed(Weighted(Dive())).play([(np.float32([2, -1]), {})] * 9).terms == {}


def test_a_vector_with_no_such_wrapper_gets_one_hint(said):
    followed = Followed(Dive())
    for _ in range(2):
        episode = followed.play([(np.array([1.0, 2.0]), {})] * 3)
    assert episode.score == 9
    assert "wrap it in a RewardWrapper" in said.one_warning()


def test_a_reward_for_each_agent_is_still_added_up(said):
    assert Followed().play([(np.array([1.0, 2.0]), {})] * 3).score == 9


class Shape(gym.Wrapper):
    """`change` gives the new reward and the keys to add, from the old reward and a number."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change = change
        self.numbers = iter(noise(1000, 1, seed=1))

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward, more = self.change(reward, *next(self.numbers))
        return observation, reward, terminated, truncated, {**info, **more}


def shaped(change):
    steps = [(a + b, {"speed": a, "wobble": b}) for a, b in noise(40, 2)]
    episode = Followed(Shape(Told(), change)).play(steps)
    speed, wobble = np.sum(noise(40, 2), 0)
    assert episode.score == pytest.approx(speed + wobble)
    return episode, {"speed": speed, "wobble": wobble}, np.ravel(noise(40, 1, seed=1))


@pytest.mark.parametrize("weight", [1, -1, -0.25])
def test_a_wrappers_own_term_completes_the_agents_return(weight):
    episode, terms, heights = shaped(lambda reward, h: (reward + weight * h, {"height": h}))
    assert episode.terms == pytest.approx({**terms, "height": weight * heights.sum()})
    assert sum(episode.terms.values()) == pytest.approx(episode.agent_return)
    assert episode.weights == ({} if weight == 1 else {"height": weight})
    assert arrays(episode).terms["height"] == pytest.approx(weight * heights)


@pytest.mark.parametrize(
    "change",
    [
        lambda reward, _: (0.5 * reward, {"raw": reward}),
        lambda reward, _: (float(np.sign(reward)), {"raw": reward}),
        lambda reward, x: (reward - 0.1, {"x": x}),
        lambda reward, _: (reward - 0.1, {"level": 2.0}),
        lambda reward, x: (reward, {"x": x}),
    ],
    ids=["scaled", "clipped", "unrelated", "steady", "unpaid"],
)
def test_another_number_of_a_wrappers_is_no_term(change):
    episode, terms, _ = shaped(change)
    assert episode.terms == pytest.approx(terms)


def test_terms_stay_when_a_bonus_comes_at_most_steps():
    followed = Followed()
    for seed, bonus in enumerate([0] * 3 + [1] * 30):
        rows = noise(60, 3, seed)
        steps = [(a + b + bonus * abs(x), {"speed": a, "wobble": b}) for a, b, x in rows]
        episode = followed.play(steps)
    speed, wobble, _ = np.sum(rows, 0)
    other = np.abs(rows)[:, 2].sum()
    assert episode.terms == pytest.approx({"speed": speed, "wobble": wobble, "other": other})


def test_a_failing_step_keeps_its_action_its_info_and_the_nans_name():
    steps = [(a + b, {"speed": a, "wobble": b}) for a, b in noise(40, 2)]
    followed = Followed()
    followed.play([*steps, (np.nan, {"speed": 2.0, "wobble": np.nan})], action=7)
    (episode,) = followed.episodes
    assert (episode.cause, episode.error) == ("NaN in the reward", "info['wobble'] is nan")
    assert sum(episode.terms.values()) == pytest.approx(episode.score)
    kept = arrays(episode)
    assert (episode.steps, len(kept.rewards), kept.actions[-1, 0]) == (40, 41, 7)
    np.testing.assert_equal([kept.terms["speed"][-1], kept.terms["wobble"][-1]], [2, np.nan])


def test_a_failure_names_the_value_of_an_observation_or_has_the_errors_message(runs, chosen, said):
    from ..support.kept import render

    class Lidar(Walk):
        def _observe(self):
            return {"rays": np.array([1, np.nan if self.steps == 2 else 0])}

    wandb_gym_bridge.configure(record=True, quiet=True)
    run = runs.init(mode="offline")
    for env, options in ((Lidar(), {}), (Walk(), {"fault": "raise", "at": 2})):
        env.reset(options=options)
        env.step(np.ones(1))
        try:
            env.step(np.ones(1))
        except ZeroDivisionError:
            assert options
    runs.finish(run)
    listing = render("--list")
    assert "NaN in the observation, observation['rays'][1] is nan" in listing
    assert "ZeroDivisionError in step, the env's own" in listing
