import gymnasium as gym
import numpy as np
import pytest

from ..record.truth import Kept, folder_of
from .envs import Simulator, facts_of


@pytest.mark.needs("gymnasium<1")
def test_a_vector_env_that_has_the_halves_of_reset_and_step(runs, recording, chosen):
    class Halves(gym.vector.VectorEnv):
        def reset_wait(self, seed=None, options=None):
            simulator.restart(np.ones(4, bool))
            return np.zeros((4, 1)), {}

        def step_wait(self):
            return np.zeros((4, 1)), *simulator.advance(np.ones(4, bool))

    run, simulator = runs.init(), Simulator(4)
    env = Halves(4, gym.spaces.Box(0, 1), gym.spaces.Discrete(2))
    env.reset()
    for _ in range(40):
        env.step(np.zeros(4))
    folder = folder_of(run)
    runs.finish(run)
    assert facts_of(Kept(folder).episodes) == simulator.truth()
