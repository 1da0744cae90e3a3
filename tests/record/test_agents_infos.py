"""The endings, success and terms of an env whose `info` has a dict for each agent."""

import gymnasium as gym
import numpy as np
import pytest

from .followed import Followed

pytestmark = pytest.mark.once
CARS = ("car_0", "car_1")


class Race:
    """A car that crashes leaves the race. The others finish at step 15."""

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.steps = list(CARS), 0
        return dict.fromkeys(CARS, 0), {car: {} for car in CARS}

    def step(self, actions):
        self.steps += 1
        cars, is_over = self.agents, self.steps == 15
        crashed = {car: bool(self.rng.random() < 0.1) and not is_over for car in cars}
        parts = {
            car: {"speed": self.rng.random(), "crash_cost": -2.0 * crashed[car]} for car in cars
        }
        infos = {
            car: {**parts[car], "crashed": crashed[car], "is_success": is_over} for car in cars
        }
        self.agents = [car for car in cars if not (crashed[car] or is_over)]
        rewards = {car: sum(parts[car].values()) for car in cars}
        return dict.fromkeys(cars, 0), rewards, crashed, dict.fromkeys(cars, is_over), infos


def as_gymnasiums():
    return type("Race", (Race, gym.Env), {})()


def as_pettingzoos():
    import pettingzoo

    return type("Race", (Race, pettingzoo.ParallelEnv), {"metadata": {"name": "race"}})()


@pytest.mark.parametrize(
    "make", [as_gymnasiums, pytest.param(as_pettingzoos, marks=pytest.mark.needs("pettingzoo"))]
)
def test_agents_that_crash_one_by_one(make):
    env = make()
    followed = Followed(env)
    crashes, speed, cost = 0, 0.0, 0.0
    for seed in range(50):
        env.reset(seed=seed)
        while env.agents:
            *_, crashed, _, infos = env.step(dict.fromkeys(env.agents, 0))
            speed += sum(info["speed"] for info in infos.values())
            cost += sum(info["crash_cost"] for info in infos.values())
        crashes += all(crashed.values())
    assert followed.tally.endings == {"crashed": crashes, "success": 50 - crashes}
    assert followed.tally.mean("success") == (50 - crashes) / 50
    assert followed.means("terms") == pytest.approx({"speed": speed / 50, "crash_cost": cost / 50})
