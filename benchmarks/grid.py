"""An env as people write one, drawn in three ways."""

from typing import ClassVar

import gymnasium as gym
import numpy as np


class Grid(gym.Env):
    """Walk to a random goal on 8 by 8 cells."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    frames = 0  # that it has drawn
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


class PygameGrid(Grid):
    """At 512x512."""

    def render(self):
        import pygame

        self.frames += 1
        canvas = pygame.Surface((512, 512))
        canvas.fill("white")
        for line in range(0, 512, 64):
            pygame.draw.line(canvas, "grey", (line, 0), (line, 512))
            pygame.draw.line(canvas, "grey", (0, line), (512, line))
        pygame.draw.rect(canvas, "green", (*(self.goal * 64).tolist(), 64, 64))
        pygame.draw.circle(canvas, "red", (self.agent * 64 + 32).tolist(), 24)
        return pygame.surfarray.array3d(canvas).swapaxes(0, 1)


class MatplotlibGrid(Grid):
    """At 640x480."""

    axes = None

    def render(self):
        from matplotlib import pyplot

        self.frames += 1
        self.axes = self.axes or pyplot.subplots()[1]
        self.axes.clear()
        self.axes.imshow(super().render())
        self.axes.set_title(f"Step {self.steps}")
        self.axes.figure.canvas.draw()
        return np.array(self.axes.figure.canvas.buffer_rgba())[..., :3]
