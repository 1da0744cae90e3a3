"""What each return is made of, why each episode ended, and what the agent saw."""

import enum
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wandb_gym_bridge._delivery.labels import caption_for
from wandb_gym_bridge._record.episodes import labels, step_arrays
from wandb_gym_bridge._record.episodes.labels import MAX_ENDINGS
from wandb_gym_bridge._record.episodes.step_arrays import StepArrays
from wandb_gym_bridge._record.episodes.table import MAX_NAMES
from wandb_gym_bridge._record.follow import infos
from wandb_gym_bridge._record.run_process.render_queue import clip_of
from wandb_gym_bridge._record.traces.observations import MAX_ACTION_VALUES

from .envs import Walk, walk
from .followed import Followed, Told

pytestmark = pytest.mark.once
mujoco = pytest.mark.needs("mujoco", "gymnasium>=1.1")


def arrays(episode):
    episode.store_steps()
    return StepArrays.unpacked(episode.step_data)


def noise(steps=20, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(steps, columns)).tolist()


def test_terms_are_found_by_their_sum_whatever_their_names():
    rows = noise()
    steps = [(a + b - 0.5, {"x": x, "speed": a, "wobble": b, "toll": -0.5}) for a, b, x, _ in rows]
    episode = Followed().play(steps)
    speed, wobble, *_ = np.sum(rows, 0)
    assert episode.terms == pytest.approx({"speed": speed, "wobble": wobble, "toll": -10})
    kept = arrays(episode)
    assert kept.rewards.tolist() == [reward for reward, _ in steps]
    assert kept.terms["speed"].tolist() == [row[0] for row in rows]
    assert kept.values.keys() == {"x"}


def test_a_nested_dict_without_its_total_and_with_a_term_that_is_never_paid():
    steps = [
        (a + b, {"x": x, "parts": {"go": a, "stay": np.array([b]), "win": 0, "total": a + b}})
        for a, b, x, _ in noise()
    ]
    episode = Followed().play(steps)
    assert episode.terms.keys() == {"go", "stay", "win"}
    assert arrays(episode).values.keys() == {"x", "parts/total"}


def test_a_constant_remainder_is_shown_as_such():
    episode = Followed().play([(a + b + 1, {"up": a, "cost": b}) for a, b, *_ in noise()])
    assert episode.terms.keys() == {"up", "cost", "constant"}
    assert episode.terms["constant"] == 20
    assert sum(arrays(episode).terms.values()) == pytest.approx(arrays(episode).rewards)


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: (a * b, {"grasp_reward": a, "place_reward": b, "unscaled_reward": a * b}),
        lambda a, b: (float(a > 0) - 1, {"is_success": float(a > 0), "x": b}),
        lambda a, b: (1.0, {"lives": 1, "x": a}),
        lambda a, b: (0.0, {"reward_a": 0.0, "reward_b": 0.0}),
    ],
    ids=["multiplied", "success", "a coincidence", "nothing"],
)
def test_numbers_that_do_not_sum_to_the_reward_are_plain_values(step):
    followed = Followed()
    for seed in range(3):
        episode = followed.play([step(a, b) for a, b, *_ in noise(seed=seed)])
    assert (episode.terms, followed.means("terms"), arrays(episode).terms) == ({}, {}, {})
    assert arrays(episode).values


def test_terms_are_weighted_and_a_weight_that_is_not_1_is_shown():
    followed = Followed()
    rows = noise(60)
    steps = [(2 * a - b + c, {"speed": a, "cost": b, "lane": c, "x": x}) for a, b, c, x in rows]
    episode = followed.play(steps)
    speed, cost, lane, x = np.sum(rows, 0)
    terms = pytest.approx({"speed": 2 * speed, "cost": -cost, "lane": lane})
    assert episode.terms == followed.means("terms") == terms
    assert {name: each.sum() for name, each in arrays(episode).terms.items()} == terms
    assert episode.weights == {"speed": 2, "cost": -1}
    assert f"cost {-cost:.4g} with weight -1" in labels.describe(episode)
    assert followed.means("values") == pytest.approx({"x": x})


def test_what_the_terms_leave_unexplained_is_the_term_other():
    followed = Followed()
    steps = [(a + b, {"reward_a": a, "reward_b": b}) for a, b, *_ in noise(600)]
    assert followed.play(steps).terms
    steps[417] = (steps[417][0] - 100, steps[417][1])
    episode = followed.play(steps)
    assert episode.terms["other"] == pytest.approx(-100)
    assert sum(episode.terms.values()) == pytest.approx(episode.score)
    assert followed.means("terms")["other"] == pytest.approx(-50)
    assert np.flatnonzero(arrays(episode).terms["other"]).tolist() == [417]


def test_a_term_that_is_first_paid_late_counts_in_the_mean_of_all_episodes():
    followed = Followed()
    idle = [(-0.1, {"toll": -0.1, "x": x}) for x in range(9)]
    for _ in range(99):
        followed.play(idle)
    assert followed.play([*idle, (4.9, {"toll": -0.1, "prize": 5, "x": 3})]).terms == pytest.approx(
        {"toll": -1, "prize": 5}
    )
    assert followed.means("terms") == pytest.approx({"toll": -0.901, "prize": 0.05})


@settings(max_examples=40)
@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(1, 300), st.integers(0, 99))
def test_whatever_is_called_a_term_sums_to_each_steps_reward(is_term, length, seed):
    rows = np.array(noise(length, len(is_term), seed), np.float32)
    steps = [(float(row[is_term].sum()), {f"n{n}": v for n, v in enumerate(row)}) for row in rows]
    episode = Followed().play(steps)
    if episode.terms:
        kept = arrays(episode)
        assert sum(kept.terms.values()) == pytest.approx(kept.rewards, abs=1e-4)
    if sum(is_term) > 1 and length > 2 * len(is_term):
        assert episode.terms.keys() == {f"n{n}" for n in np.flatnonzero(is_term)}


@mujoco
@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        ("Ant-v5", "reward_forward reward_ctrl reward_contact reward_survive"),
        ("Ant-v4", "reward_forward reward_ctrl reward_survive"),
        ("HalfCheetah-v5", "reward_forward reward_ctrl"),
        ("HalfCheetah-v4", "reward_run reward_ctrl"),
        ("Hopper-v5", "reward_forward reward_ctrl reward_survive"),
        ("Hopper-v4", ""),
        ("Humanoid-v5", "reward_forward reward_ctrl reward_contact reward_survive"),
        ("Humanoid-v4", "reward_linvel reward_quadctrl reward_alive"),
        ("HumanoidStandup-v5", "reward_linup reward_quadctrl reward_impact constant"),
        ("InvertedDoublePendulum-v5", "reward_survive distance_penalty velocity_penalty"),
        ("InvertedPendulum-v5", "reward_survive"),
        ("Pusher-v5", "reward_dist reward_ctrl reward_near"),
        ("Reacher-v5", "reward_dist reward_ctrl"),
        ("Swimmer-v5", "reward_forward reward_ctrl"),
        ("Swimmer-v4", "reward_fwd reward_ctrl"),
        ("Walker2d-v5", "reward_forward reward_ctrl reward_survive"),
    ],
)
def test_gymnasiums_mujoco_envs(env_id, names):
    followed = Followed(gym.make(env_id, max_episode_steps=40))
    env = followed.env
    env.action_space.seed(0)
    for seed in range(3):
        env.reset(seed=seed)
        sums = dict.fromkeys(names.split(), 0.0)
        is_over = False
        while not is_over:
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            is_over = terminated or truncated
            for name in sums:
                sums[name] += float(info.get(name, 1))
        assert followed.episodes[-1].terms == pytest.approx(sums)


class Why(enum.Enum):
    FELL = 1


@pytest.mark.parametrize(
    ("earlier", "last", "ends", "ending"),
    [
        ({}, {}, True, "terminated"),
        ({}, {"why": "lava"}, True, "lava"),
        ({"why": None}, {"why": Why.FELL}, True, "FELL"),
        ({"why": "running"}, {"why": "a <b>, c\n"}, True, "a <b>, c"),
        ({"crashed": False}, {"crashed": np.True_}, True, "crashed"),
        ({"crashed": False}, {"crashed": True, "why": "a wall"}, True, "a wall"),
        ({"end": {"crashed": False}}, {"end": {"crashed": True}}, True, "crashed"),
        ({"level": "easy", "wet": True}, {"level": "easy", "wet": True}, True, "terminated"),
        ({}, {"why": "lava", "is_success": True}, True, "success"),
        ({}, {"why": "lava"}, False, "reset"),
        ({"causes": ()}, {"causes": ("fell",)}, True, "fell"),
        ({}, {"causes": ["wet", Why.FELL], "place": [1, 2]}, True, "FELL and wet"),
    ],
)
def test_an_ending_is_what_is_new_at_the_last_step(earlier, last, ends, ending):
    followed = Followed()
    for _ in range(2):
        episode = followed.play([(0.0, earlier), (0.0, earlier), (0.0, last)], ends)
        assert labels.ending_of(episode) == ending


def test_what_is_new_at_a_wrappers_time_limit_or_at_every_step_is_no_reason():
    limited = Followed(gym.wrappers.TimeLimit(Told(), 2))
    episode = limited.play([(0.0, {}), (0.0, {"jumped": True})], ends=False)
    assert labels.ending_of(episode) == "time limit"
    episode = Followed().play([(0.0, {"date": f"day {day}"}) for day in range(30)])
    assert labels.ending_of(episode) == "terminated"


def test_a_text_is_no_reason_where_each_episode_has_one_step():
    followed = Followed()
    for number in range(3):
        followed.play([(1.0, {"user": f"u{number}@example.com"})])
    assert followed.tally.endings == {"terminated": 3}


def test_a_text_that_comes_only_with_the_envs_own_time_limit_is_no_reason():
    class Limited(Told):
        def step(self, action):
            observation, reward, is_over, _, info = super().step(action)
            return observation, reward, False, is_over, info

    episode = Followed(Limited()).play([(0.0, {}), (0.0, {"level": "cave"})])
    assert labels.ending_of(episode) == "time limit"


def test_a_wrapper_that_ends_an_episode_may_give_the_reason():
    class Fence(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, _ = self.env.step(action)
            return observation, reward, reward < 0, truncated, {"task": "a", "out": reward < 0}

    episode = Followed(Fence(Told())).play([(1.0, {}), (-1.0, {})], ends=False)
    assert labels.ending_of(episode) == "out"


def test_new_names_and_reasons_at_each_step_and_a_million_values_cost_little():
    followed = Followed()
    million = {"map": np.zeros(10**6), "cells": dict.fromkeys(map(str, range(10**5)), 0)}
    tracemalloc.start()
    for episode in range(3 * MAX_ENDINGS):
        steps = [(1.0, {f"key {episode} {step}": 1.5}) for step in range(5)]
        followed.play(
            [*steps, (1.0, {"why": f"{episode}" * 10**4, **million})], action=million["map"]
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert len(followed.tally.endings) == MAX_ENDINGS + 1
    assert sum(followed.tally.endings.values()) == followed.tally.count == 3 * MAX_ENDINGS
    assert max(map(len, followed.tally.endings)) == infos.MAX_LETTERS
    assert len(followed.means("values")) == MAX_NAMES
    assert arrays(followed.episodes[0]).actions.shape == (6, 0)


@pytest.mark.parametrize(
    ("action", "values"),
    [
        (3, [3]),
        (np.float32(0.5), [0.5]),
        (np.arange(4).reshape(2, 2), [0, 1, 2, 3]),
        ({"move": np.ones(2), "fire": True}, [1, 1, 1]),
        (np.ones(MAX_ACTION_VALUES + 1), []),
        ("left", []),
    ],
)
def test_actions_are_kept_as_numbers(action, values):
    episode = Followed().play([(0.0, {})] * 2, action=action)
    assert arrays(episode).actions.tolist() == [values] * 2


def test_a_long_episode_keeps_its_last_steps_and_the_sums_of_all(monkeypatch):
    monkeypatch.setattr(step_arrays, "MAX_BYTES", 20_000)
    steps = [(n + 1.0, {"reward_a": n, "reward_b": 1}) for n in range(3000)]
    episode = Followed().play(steps)
    monkeypatch.undo()
    kept = arrays(episode)
    assert 0 < kept.first_step == 3000 - len(kept.rewards) == kept.terms["reward_a"][0]
    assert episode.terms == {"reward_a": sum(range(3000)), "reward_b": 3000}


def test_the_scripts_numpy_errors_stay_its_own():
    with np.errstate(all="raise"):
        steps = [(a + b, {"a": a, "b": b, "far": np.inf, "none": np.nan}) for a, b, *_ in noise()]
        assert Followed().play(steps).terms.keys() == {"a", "b"}


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Skip(gym.Wrapper):
    def step(self, action):
        first, second = self.env.step(action), self.env.step(action)
        return second[0], first[1] + second[1], *second[2:]


@pytest.mark.parametrize(
    ("wrap", "steps", "seen"),
    [
        (lambda env: env, 4, None),
        (Skip, 2, None),
        (Doubled, 4, 24),
        (lambda env: Skip(gym.wrappers.TransformReward(Doubled(env), np.sign)), 2, 4),
        (lambda env: gym.wrappers.TimeLimit(Doubled(env), 3), 3, 18),
    ],
)
def test_the_return_that_the_agent_saw_is_given_only_where_it_differs(wrap, steps, seen):
    followed = Followed(wrap(Walk()))
    walk(followed.env, 3, steps=steps, length=4)
    (episode,) = followed.episodes
    assert (episode.seen_return, episode.score) == (seen, 3 * episode.steps)
    ending = f"return {episode.score:g}" + (f", agent's return {seen}" if seen else "")
    assert caption_for(clip_of(episode)).endswith(ending)


def test_a_caption_names_the_three_largest_terms():
    info = {"reward_a": 1, "reward_b": -30, "reward_" + "c" * 40: 2.5, "reward_d": 0.1}
    episode = Followed().play([(sum(info.values()), info)])
    terms = "reward_b -30, reward_cccccccccccccc... 2.5, reward_a 1, 1 more"
    assert labels.describe(episode) == f"1 step, terminated, terms ({terms})"
