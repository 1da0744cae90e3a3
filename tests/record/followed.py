"""An env that says what it is told to, and a sink that keeps every episode."""

import gymnasium as gym

from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.follow import patches


class Told(gym.Env):
    """It pays and says what its action holds, and always returns the same dict."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.steps = iter(options["steps"])
        self.left = len(options["steps"]) if options["ends"] else -1
        self.info = {}
        return 0, {}

    def step(self, action):
        reward, info = next(self.steps)
        self.info.clear()
        self.info.update(info)
        self.left -= 1
        return 0, reward, self.left == 0, False, self.info


class Followed:
    """An env, and every episode of it."""

    def __init__(self, env=None):
        self.env = env or Told()
        self.episodes = []
        patches.watch(type(self.env.unwrapped))
        tracker = patches.EpisodeTracker(self.env.unwrapped, self)
        tracker.captures.choose = lambda _env: setattr(tracker.captures, "choices", [])
        patches._enter(self.env.unwrapped, tracker)
        wrapper = self.env
        while isinstance(wrapper, gym.Wrapper):
            patches.watch(type(wrapper))
            wrapper = wrapper.env

    @property
    def tally(self):
        return Tally.of(Slice.of(self.episodes).judged().table)

    def means(self, kind):
        curves = self.tally.curves(self.tally).items()
        return {name.partition("/")[2]: mean for name, mean in curves if name.startswith(kind)}

    def has_run(self):
        return True

    def offer(self, trace):
        self.episodes.append(trace)

    def settle(self):
        pass

    def play(self, steps, ends=True, action=0):
        self.env.reset(options={"steps": steps, "ends": ends})
        for _ in steps:
            self.env.step(action)
        self.env.reset(options={"steps": [], "ends": False})
        return self.episodes[-1]
