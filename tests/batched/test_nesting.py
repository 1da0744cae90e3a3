"""A vector env that holds other envs is followed only if those are not."""

import multiprocessing

import gymnasium as gym
import numpy as np
import pytest

from ..record.truth import Kept
from .envs import Simulator, Vector, facts_of, finish

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


class Holding(gym.vector.VectorEnv):
    """Someone's own vector env, which is none of the wrappers that we know."""

    def __init__(self, inner):
        self.inner, self.metadata, self.num_envs = inner, inner.metadata, inner.num_envs

    def reset(self, **options):
        return self.inner.reset(**options)

    def step(self, action):
        return self.inner.step(action)


class Overriding(Vector):
    def step(self, action):
        return super().step(action)


def carts(kind):
    return gym.make_vec("CartPole-v1", 3, kind)


@pytest.mark.parametrize(
    "make",
    [
        lambda: carts("sync"),
        lambda: Holding(carts("sync")),
        lambda: Holding(carts("async")),
        lambda: Holding(Holding(carts("vector_entry_point"))),
        lambda: gym.wrappers.vector.ClipReward(Vector(3, "NextStep"), -99, 99),
        lambda: Overriding(3, "NextStep"),
    ],
    ids=["sync", "holds envs", "holds workers", "holds a batch", "wrapper", "subclass"],
)
def test_no_episode_is_counted_twice(runs, make):
    run, env = runs.init(), make()
    env.reset(seed=0)
    ends = 0
    for _ in range(40):
        _, _, terminated, truncated, _ = env.step(np.zeros(3, int))
        ends += (terminated | truncated).sum()
    getattr(env, "inner", env).close()
    found = Kept(finish(runs, run)).episodes
    assert sum(each.ending == "whole" for each in found) == ends > 5
    assert not multiprocessing.active_children()


def test_a_batched_gym_env_is_followed_through_the_vector_env_that_holds_it(runs, said):
    """As ManiSkill's are, with its name for the envs to reset."""

    class Many(gym.Env):
        num_envs = 3

        def reset(self, seed=None, options=None):
            simulator.restart(np.isin(range(3), options["env_idx"] if options else range(3)))
            return np.zeros(3), {}

        def step(self, action):
            return np.zeros(3), *simulator.advance(np.ones(3, bool))

    run, simulator, inner = runs.init(), Simulator(3), Many()
    inner.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    env = Holding(inner)
    env.reset()
    for step in range(40):
        env.reset(options={"env_idx": np.array([1] * (step == 20), int)})
        env.step(np.zeros(3))
    assert facts_of(Kept(finish(runs, run)).episodes) == simulator.truth()
    assert "Many has no videos" in said.one_warning()
