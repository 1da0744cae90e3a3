"""A batched simulator that keeps its own log of each episode, behind each library's API."""

from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.step_arrays import StepArrays
from wandb_gym_bridge._record.follow.batched import patches

from ..record.truth import folder_of


@dataclass
class Logged:
    env: int
    rewards: list = field(default_factory=list)
    speed: float = 0.0
    end: str = ""


class Simulator:
    """It pays twice its speed, less its effort. It ends by a crash, or at its limit."""

    def __init__(self, envs, seed=0, limit=12, crashes=0.1):
        self.envs, self.limit, self.crashes = envs, limit, crashes
        self.generator = np.random.default_rng(seed)
        self.under_way = [Logged(env) for env in range(envs)]
        self.log = []

    def restart(self, chosen):
        for env in np.flatnonzero(chosen):
            if self.under_way[env].rewards:
                self.under_way[env].end = "cut"
                self.log.append(self.under_way[env])
            self.under_way[env] = Logged(env)

    def advance(self, moving):
        """The reward, the two flags and `info`. Every sum of these is exact in float32."""
        speed, effort = self.generator.integers(1, 64, (2, self.envs)) / 16 * moving
        crashed = (self.generator.random(self.envs) < self.crashes) & moving
        reward, is_late = 2 * speed - effort + moving / 64, np.zeros(self.envs, bool)
        for env in np.flatnonzero(moving):
            episode = self.under_way[env]
            episode.rewards.append(reward[env])
            episode.speed += speed[env]
            is_late[env] = len(episode.rewards) >= self.limit and not crashed[env]
            if crashed[env] or is_late[env]:
                episode.end = "terminated" if crashed[env] else "truncated"
                self.log.append(episode)
                self.under_way[env] = Logged(env)
        return reward, crashed, is_late, {"speed": speed, "effort": effort, "crashed": crashed}

    @property
    def returns(self):
        return [sum(each.rewards) for each in self.log if each.end != "cut"]

    def truth(self):
        """Of every episode, in the order of each env's."""
        episodes = sorted([*self.log, *self.under_way], key=lambda each: each.env)
        return [
            (each.env, len(each.rewards), sum(each.rewards), each.end or "unfinished")
            for each in episodes
            if each.rewards
        ]


class Vector(gym.vector.VectorEnv):
    def __init__(self, envs=5, mode="SameStep", array=np.asarray, **options):
        self.simulator = Simulator(envs, **options)
        self.num_envs, self.mode, self.array = envs, mode, array
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode(mode)}
        self.is_waiting = np.zeros(envs, bool)
        self.spoil = lambda result: None

    def reset(self, *, seed=None, options=None):
        chosen = np.array(options["reset_mask"].tolist() if options else [True] * self.num_envs)
        self.simulator.restart(chosen)
        self.is_waiting &= ~chosen
        return self.array(np.zeros((self.num_envs, 2))), {}

    def step(self, action):
        reward, terminated, truncated, info = self.simulator.advance(~self.is_waiting)
        has_ended = terminated | truncated
        if self.mode == "SameStep" and has_ended.any():
            final, info = info, {key: each * ~has_ended for key, each in info.items()}
            info["final_info"], info["_final_info"] = final, has_ended
        elif self.mode != "SameStep":
            self.is_waiting = has_ended | (self.is_waiting & (self.mode == "Disabled"))
        result = [np.zeros((self.num_envs, 2)), reward, terminated, truncated, info]
        self.spoil(result)
        return tuple(map(self.converted, result))

    def converted(self, value):
        if isinstance(value, dict):
            return {key: self.converted(each) for key, each in value.items()}
        return self.array(value)

    def play(self, steps):
        for _ in range(steps):
            self.step(self.array(np.ones((self.num_envs, 3))))


class Offered:
    """A sink that keeps every row and every trace of an env."""

    def __init__(self, env):
        self.slices, self.traces = [], []
        self.following = patches.attach(env, self)

    def has_run(self):
        return True

    def offer(self, trace):
        trace.store_steps()
        self.traces.append(trace)
        self.slices.append(Slice.of([trace]))

    def offer_rows(self, rows):
        self.slices.append(rows)

    def settle(self):
        pass

    def episodes(self):
        """Once the env is stopped, in the order of each env's."""
        self.following.stop()
        found = [episode for each in self.slices for episode in each.episodes()]
        return sorted(found, key=lambda each: (each.env_index, each.episode))

    def facts(self):
        return facts_of(self.episodes())


def facts_of(episodes):
    """As `Simulator.truth` has them."""
    ordered = sorted(episodes, key=lambda each: (each.env_index, each.episode))
    return [
        (e.env_index, e.steps, e.episode_return, e.cause if e.ending == "whole" else e.ending)
        for e in ordered
    ]


def steps_of(trace):
    return StepArrays.unpacked(trace.step_data)


def finish(runs, run):
    folder = folder_of(run)
    runs.finish(run)
    return folder
