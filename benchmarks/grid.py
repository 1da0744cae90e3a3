"""An env as people write one."""

import gymnasium as gym
import numpy as np


class Grid(gym.Env):
    """Walk to a random goal on 8 by 8 cells."""

    observation_space = gym.spaces.Box(0, 7, (4,), np.float32)
    action_space = gym.spaces.Discrete(4)
    MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent, self.goal = self.np_random.integers(8, size=(2, 2))
        self.steps = 0
        return np.concatenate([self.agent, self.goal], dtype=np.float32), {}

    def step(self, action):
        self.agent = np.clip(self.agent + self.MOVES[action], 0, 7)
        self.steps += 1
        arrived = bool((self.agent == self.goal).all())
        observation = np.concatenate([self.agent, self.goal], dtype=np.float32)
        return observation, 1.0 if arrived else -0.01, arrived, self.steps == 100, {}

    def render(self):
        cells = np.full((8, 8, 3), 230, np.uint8)
        cells[tuple(self.goal)], cells[tuple(self.agent)] = (0, 160, 0), (200, 0, 0)
        return cells
