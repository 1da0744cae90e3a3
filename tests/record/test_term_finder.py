"""Which numbers of `info` are the reward's terms, and with what weights."""

import random

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge._record.follow.infos import InfoReader
from wandb_gym_bridge._record.follow.terms import search
from wandb_gym_bridge._record.follow.terms.finder import TermFinder

once = pytest.mark.once


class Found:
    """A finder, and each of its answers as weights by name."""

    def __init__(self):
        self.reader = InfoReader()
        self.finder = TermFinder(self.reader)
        self.answers = []

    @property
    def weights(self):
        terms = self.finder.terms
        if terms is None:
            return {}
        names = [self.reader.names[column].key for column in terms.columns]
        constant = {"constant": terms.constant} if terms.constant else {}
        return dict(zip(names, terms.weights, strict=True)) | constant

    def play(self, steps, length=256):
        for start in range(0, len(steps), length):
            block = steps[start : start + length]
            readings = [self.reader.read(info) for _, info in block]
            numbers = np.zeros((len(block), len(self.reader.names)))
            for row, reading in zip(numbers, readings, strict=True):
                row[reading.layout.columns] = np.frombuffer(reading.numbers)
            before = self.finder.terms
            with np.errstate(all="ignore"):
                self.finder.check(numbers, np.array([reward for reward, _ in block], float))
            if self.finder.terms is not before:
                self.answers.append(self.weights)
        return self.weights


def noise(step, count=200, seed=0):
    return [step(*row) for row in np.random.default_rng(seed).normal(size=(count, 4)).tolist()]


def from_table(table, rewards):
    infos = [{f"n{n}": value for n, value in enumerate(row)} for row in table.tolist()]
    return list(zip(rewards.tolist(), infos, strict=True))


WRITTEN = {
    "unweighted": (
        lambda a, b, c, x: (2 * a - 0.1 * b - 0.5 * c + 1, {"x": x, "a": a, "b": b, "c": c}),
        {"a": 2, "b": -0.1, "c": -0.5, "constant": 1},
    ),
    "subtracted": (
        lambda a, b, c, x: (a - b - 0.05, {"x": x, "go": a, "b_cost": b, "time_cost": 0.05}),
        {"go": 1, "b_cost": -1, "time_cost": -1},
    ),
    "a steady term": (
        lambda a, b, c, x: (a + b - 0.5, {"x": x, "speed": a, "wobble": b, "toll": -0.5}),
        {"speed": 1, "wobble": 1, "toll": 1},
    ),
    "counters that add up to the constant": (
        lambda a, b, c, x: (a + b + 5, {"a": a, "b": b, "level": 2, "lives": 3}),
        {"a": 1, "b": 1, "constant": 5},
    ),
    "one term and a constant": (
        lambda a, b, c, x: (a + 1, {"a": a, "x": x}),
        {"a": 1, "constant": 1},
    ),
    "never paid, and a total": (
        lambda a, b, c, x: (a + b, {"x": x, "parts": {"go": a, "up": b, "win": 0, "all": a + b}}),
        {"go": 1, "up": 1, "win": 1},
    ),
    "a wrapper's term beside a dict": (
        lambda a, b, c, x: (a + b - 20 * c, {"parts": {"go": a, "up": b}, "height": c}),
        {"go": 1, "up": 1, "height": -20},
    ),
    "aliases": (
        lambda a, b, c, x: (2 * a - b, {"speed": a, "b": b, "go": 2 * a, "toll": -b}),
        {"go": 1, "toll": 1},
    ),
    "a difference": (
        lambda a, b, c, x: (a - b + c, {"after": a, "before": b, "progress": a - b, "c": c}),
        {"progress": 1, "c": 1},
    ),
    "a fall penalty": (
        lambda a, b, c, x: (a + b - 10 * (x > 1.3), {"a": a, "b": b, "fell": x > 1.3}),
        {"a": 1, "b": 1},
    ),
    "a total without the bonus": (
        lambda a, b, c, x: (a + 3 * b + 9 * (x > 1.6), {"reward": a + 3 * b, "a": a, "b": b}),
        {"a": 1, "b": 3},
    ),
    "a code for the ending": (
        lambda a, b, c, x: (a + b + 50 * (x > 1.6), {"a": a, "b": b, "why": 2 * (x > 1.6)}),
        {"a": 1, "b": 1},
    ),
    "a Monitor's numbers at the ending": (
        lambda a, b, c, x: (
            a + b - 10 * (x > 1.6),
            {"a": a, "b": b} | ({"episode": {"r": c, "l": 40, "t": x}} if x > 1.6 else {}),
        ),
        {"a": 1, "b": 1},
    ),
    "clipped at most steps": (
        lambda a, b, c, x: (max(0, 2 * a + b - 1), {"a": a, "b": b, "toll": -1.0, "ok": True}),
        {"a": 2, "b": 1, "toll": 1},
    ),
    "a penalty after the clip": (
        lambda a, b, c, x: (max(0, a + b) - 10 * (x > 1.9), {"a": a, "b": b}),
        {"a": 1, "b": 1},
    ),
    "numbers that move together, in float32": (
        lambda a, b, c, x: (np.float32(a - 3 * (a + b / 99)), {"a": a, "b": a + b / 99}),
        {"a": 1, "b": -3},
    ),
    "clipped at both ends": (
        lambda a, b, c, x: (np.clip(a - 0.3 * b, -1, 1), {"a": a, "b": b, "x": x}),
        {"a": 1, "b": -0.3},
    ),
    "agents' sums": (
        lambda a, b, c, x: (a - 2 * (x > 1), {"speed": a, "crash_cost": -2.0 * (x > 1)}),
        {"speed": 1, "crash_cost": 1},
    ),
    "numbers that are not finite": (
        lambda a, b, c, x: (a - b if x < 2 else np.nan, {"far": np.inf, "a": a, "b": b}),
        {"a": 1, "b": -1},
    ),
}


@once
@pytest.mark.parametrize("length", [1, 13, 256])
@pytest.mark.parametrize("way", WRITTEN)
def test_rewards_as_people_write_them(way, length):
    step, weights = WRITTEN[way]
    found = Found()
    assert found.play(noise(step, 600), length) == weights
    assert all(answer.keys() <= weights.keys() | {"constant"} for answer in found.answers)


@once
@pytest.mark.parametrize("length", [1, 13, 256])
@pytest.mark.parametrize(
    "step",
    [
        lambda a, b, c, x: (a * b, {"grasp_reward": a, "place_reward": b, "raw_reward": a * b}),
        lambda a, b, c, x: (10 * a + 2, {"a": a, "b": b}),
        lambda a, b, c, x: (-a, {"distance": a, "b": b}),
        lambda a, b, c, x: (float(a > 0) - 1, {"is_success": float(a > 0), "b": b}),
        lambda a, b, c, x: (1.0, {"lives": 1, "a": a}),
        lambda a, b, c, x: (0.0, {"reward_a": 0.0, "reward_b": 0.0}),
        lambda a, b, c, x: (a + b + c / 1000, {"a": a, "b": b}),
        lambda a, b, c, x: (a + b if x > 0 else c, {"a": a, "b": b}),
        lambda a, b, c, x: ((2 + a / 1e4) * (3 + b / 1e4), {"a": 2 + a / 1e4, "b": 3 + b / 1e4}),
    ],
    ids=[
        "multiplied",
        "scaled",
        "negated",
        "success",
        "coincidence",
        "nothing",
        "nearly",
        "half",
        "still",
    ],
)
def test_what_is_no_weighted_sum_has_no_terms(step, length):
    found = Found()
    found.play(noise(step, 600), length)
    assert found.answers == []


@once
def test_a_reward_that_is_mostly_0_is_not_taken_for_one_that_is_clipped_on_both_sides():
    def step(a, b, c, x):
        return a - b if x > 1.3 else 0, {"a": a, "b": b}

    assert Found().play(noise(step, 600)) == {}


@once
def test_numbers_that_are_named_as_terms_need_only_one_step():
    info = {"reward_a": 1, "reward_b": -30, "reward_c": 0}
    assert Found().play([(-29, info)]) == dict.fromkeys(info, 1)


@once
def test_a_vector_rewards_objectives():
    found = Found()
    for length in (2, 20):
        vectors = [np.float32([0.5 * t * (t == length), -1]) for t in range(1, length + 1)]
        infos = [{"vector": {"0": vector[0], "1": vector[1]}} for vector in vectors]
        found.play([(v @ [0.9, 0.1], info) for v, info in zip(vectors, infos, strict=True)])
    assert found.answers == [{"0": 0.9, "1": 0.1}]


@once
@pytest.mark.parametrize("unpaid", [{}, {"prize": 0}])
def test_a_term_that_is_first_paid_late_is_found_at_once(unpaid):
    found = Found()
    idle = [(-0.1, {"toll": -0.1, "x": x, **unpaid}) for x in range(9)]
    found.play(idle * 999, 9)
    found.play([*idle, (4.9, {"toll": -0.1, "prize": 5, "x": 3})])
    assert found.answers == [{"toll": 1, "prize": 1}]


@once
def test_a_weighted_term_that_is_seldom_paid_is_found_in_time():
    table = np.random.default_rng(0).normal(size=(3000, 3))
    table[np.arange(len(table)) % 500 != 77, 2] = 0  # so that no sample holds two
    steps = from_table(table, table @ [1, 1, 7])
    found = Found()
    assert found.play(steps[:100], 50) == {"n0": 1, "n1": 1}  # though its name is like theirs
    assert found.play(steps[100:], 50) == {"n0": 1, "n1": 1, "n2": 7}


@once
def test_a_term_that_is_not_paid_for_a_while_stays_when_another_is_found():
    found = Found()
    found.play(noise(lambda a, b, c, x: (a + b - 3 * c, {"a": a, "b": b, "c": c})))
    found.play(noise(lambda a, b, c, x: (a + b, {"a": a, "b": b}), 2000), 50)
    found.play(noise(lambda a, b, c, x: (a + b + x, {"a": a, "b": b, "x": x}), 20))
    assert found.weights == {"a": 1, "b": 1, "c": -3, "x": 1}


@once
def test_terms_stay_the_same_object_when_a_bonus_or_a_clip_becomes_common():
    def play(shift, goal):
        def step(a, b, c, x):
            return max(a + shift - b, 0) + 50 * (x > goal), {"a": a + shift, "b": b}

        found.play(noise(step, 3000), 20)

    found = Found()
    play(shift=9, goal=9)
    play(shift=9, goal=1)
    play(shift=-2, goal=9)
    assert found.answers == [{"a": 1, "b": -1}]


@once
@pytest.mark.parametrize("length", [1, 20, 256])
def test_weights_that_change_are_found_again_and_a_sum_that_ends_is_dropped(length):
    found = Found()
    for weight in (-0.1, -0.2, 3):
        steps = noise(lambda a, b, c, x, w=weight: (a + w * b, {"a": a, "b": b}), 6000)
        assert found.play(steps, length) == {"a": 1, "b": weight}
    assert found.play(noise(lambda a, b, c, x: (a * b, {"a": a, "b": b}), 6000), length) == {}


@once
def test_terms_that_are_steady_within_each_episode():
    found = Found()
    for seed, (toll, wage, size) in enumerate(np.random.default_rng(0).random((12, 3)).tolist()):
        steady = {"size": size, "toll": toll, "wage": wage}
        rows = noise(lambda *row: row, 20, seed)
        found.play([(a - 2 * toll + wage, {"a": a, **steady}) for a, *_ in rows])
    assert found.weights == {"a": 1, "toll": -2, "wage": 1}
    assert not any("size" in answer for answer in found.answers)


def random_table(rng, count, width):
    """With columns of the kinds that envs give, or all of one kind."""
    time = np.arange(count)
    kinds = [
        lambda: rng.normal(size=count) * 10.0 ** rng.integers(-2, 3),
        lambda: rng.integers(0, rng.integers(2, 5), count),
        lambda: (rng.random(count) < 0.05) * rng.choice([1, 5, rng.random()]),
        lambda: np.sin(time * rng.random() / 10 + rng.normal()),
        lambda: rng.normal(size=count)[time // 20],
        lambda: np.full(count, rng.integers(-2, 4)),
    ]
    kinds = [kinds[n] for n in rng.choice(len(kinds), rng.choice([1, 2, 6]), replace=False)]
    return np.column_stack([kinds[rng.integers(len(kinds))]() for _ in range(width)]).astype(float)


@once
def test_random_numbers_are_no_terms():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        table = random_table(rng, rng.choice([2, 5, 9, 20, 60, 200]), rng.choice([2, 3, 6, 20, 60]))
        found = Found()
        found.play(from_table(table[:, 1:], table[:, 0]), rng.choice([3, 20, 256]))
        assert found.answers == [], seed


@once
@pytest.mark.filterwarnings("error")
def test_extreme_numbers_raise_nothing(capfd):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        table = random_table(rng, rng.choice([1, 3, 9, 60]), rng.choice([2, 6]))
        table *= rng.choice([1, 1, 1e-320, 1e-160, 1e150, 1e300], table.shape[1])
        rewards = table[:, 0] - table[:, 1]
        for array in (table, rewards):
            array[rng.random(array.shape) < 0.02] = rng.choice([np.inf, -np.inf, np.nan, 1e308])
        weights = Found().play(from_table(table, rewards), rng.choice([1, 7, 256]))
        assert np.isfinite(list(weights.values())).all()
    assert capfd.readouterr() == ("", "")


@once
def test_random_weights_are_found_in_float32_with_a_bonus():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(400, rng.choice([3, 8, 30, 128]))).astype(np.float32)
        columns = rng.choice(table.shape[1], rng.integers(2, min(table.shape[1], 9)), replace=False)
        weights = rng.choice([1, -1, 2.5, -0.05, 10, 0.125], len(columns))
        rewards = table[:, columns] @ np.float32(weights) + 30 * (rng.random(400) < 0.04)
        found = Found()
        found.play(from_table(table, rewards), 100)
        assert found.answers == [{f"n{c}": w for c, w in zip(columns, weights, strict=True)}], seed


@once
@pytest.mark.parametrize("kind", ["none", "exact", "a bonus", "changing"])
def test_searches_become_rare_and_leave_the_global_generators_alone(kind, monkeypatch):
    searches = []
    best = search.Search.best
    monkeypatch.setattr(search.Search, "best", lambda self: searches.append(1) or best(self))
    states = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    found = Found()
    found.reader.read({"a": 0, "b": 0, "c": 0})
    blocks = np.random.default_rng(0).normal(size=(500, 70, 3))
    with np.errstate(all="ignore"):
        for index in range(20_000):
            a, b, c = blocks[index % 500].T
            weight = 1 + index // 20 % 7 * (kind == "changing")
            left = {"none": a * c, "a bonus": 9 * (c > 1.5)}.get(kind, 0)
            found.finder.check(blocks[index % 500], a + weight * b + left)
    assert len(searches) <= {"exact": 1, "changing": 100}.get(kind, 30)
    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


def episodes(env, count, policy=None):
    env.action_space.seed(0)
    for seed in range(count):
        observation, _ = env.reset(seed=seed)
        steps, is_over = [], False
        while not is_over:
            action = policy(observation) if policy and seed % 2 else env.action_space.sample()
            observation, reward, terminated, truncated, info = env.step(action)
            steps.append((reward, info))
            is_over = terminated or truncated
        yield steps


@pytest.mark.needs("mujoco", "gymnasium>=1.1")
@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        ("Ant-v5", "reward_forward reward_ctrl reward_contact reward_survive"),
        ("Ant-v4", "reward_forward reward_ctrl reward_survive"),
        ("HalfCheetah-v4", "reward_run reward_ctrl"),
        ("Hopper-v4", ""),
        ("Humanoid-v4", "reward_linvel reward_quadctrl reward_alive"),
        ("HumanoidStandup-v5", "reward_linup reward_quadctrl reward_impact constant"),
        ("InvertedDoublePendulum-v5", "reward_survive distance_penalty velocity_penalty"),
        ("InvertedPendulum-v5", "reward_survive"),
        ("Swimmer-v4", "reward_fwd reward_ctrl"),
    ],
)
def test_gymnasiums_mujoco_envs_from_their_first_episode(env_id, names):
    found = Found()
    for steps in episodes(gym.make(env_id, max_episode_steps=40), 6):
        assert found.play(steps) == dict.fromkeys(names.split(), 1)
    assert len(found.answers) == bool(names)


@pytest.mark.needs("metaworld")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "answers"),
    [
        ("reach-v3", []),
        ("pick-place-v3", []),
        ("door-open-v3", []),
        ("drawer-open-v3", [{"grasp_reward": 5, "in_place_reward": 5}]),  # as its source has it
    ],
)
def test_meta_world_has_terms_only_where_it_adds(task, answers):
    from metaworld.policies import ENV_POLICY_MAP

    env = gym.make("metaworld:Meta-World/MT1", env_name=task, max_episode_steps=120, seed=0)
    found = Found()
    for steps in episodes(env, 4, ENV_POLICY_MAP[task]().get_action):
        found.play(steps)
    assert found.answers == answers


@pytest.mark.needs("highway-env")
def test_highway_env_has_the_weights_of_its_config():
    env = gym.make("highway_env:highway-fast-v0")
    found = Found()
    for steps in episodes(env, 5):
        found.play(steps)
    config = env.unwrapped.config
    weights = {
        f"{n}_reward": config[f"{n}_reward"] for n in ("collision", "right_lane", "high_speed")
    }
    span = sum(map(abs, weights.values()))  # which it maps onto 0 to 1
    scaled = {name: weight / span for name, weight in weights.items()}
    assert found.weights == pytest.approx(scaled | {"constant": 1 / span}, rel=1e-5)
