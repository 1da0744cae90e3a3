"""However a `render` misbehaves, training is as it is without the bridge."""

import copy
import json
import pickle
import signal
import threading
from pathlib import Path

import pytest

from tests.support.video import frame

from .envs import Walk, cells, own, walk
from .kept import kept_in

ENV = """
import copy, os, pickle, random, signal, sys, time
import gymnasium as gym, numpy as np, torch
from cv2 import imshow, waitKey
from matplotlib import pyplot as plt

NOISE = np.random.default_rng(0)

class Unruly(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, fault):
        self.fault, self.rng, self.clock = fault, random.Random(0), None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        observation = np.float32([self.steps / 9, self.draw()])
        return observation, action + self.draw(), self.steps == 8, False, {}

    def draw(self):
        sources = random, np.random, self.np_random, self.rng, NOISE
        return sum(each.random() for each in sources) + torch.rand(1).item()

    def render(self):
        image = np.full((32, 32, 3), 10 * self.steps, np.uint8)
        if self.fault == "draws":
            self.draw()
            np.random.seed(1)
            self.np_random = np.random.default_rng(2)
        if self.fault == "pygame":
            import pygame
            pygame.init()
            if self.clock is None:
                self.clock, self.font = pygame.time.Clock(), pygame.font.Font(None, 9)
                self.surface = pygame.Surface((8, 8))
            else:
                self.clock.tick(0.001)
        if self.fault == "handlers":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if self.fault == "pyplot":
            plt.clf()
            plt.imshow(image)
            return plt.show()
        if self.fault == "opencv":
            imshow("env", image)
            waitKey(0)
            return None
        if self.fault == "console":
            os.system("clear")
            print("#" * (self.steps + 1))
            input("Press Enter")
            return None
        if self.fault == "raises":
            self.draw()
            raise RuntimeError("no display")
        return image
"""
FAULTS = ["draws", "pygame", "handlers", "pyplot", "opencv", "console", "raises"]
SCRIPT = f"""
import hashlib, json, wandb
from stable_baselines3 import PPO

run = wandb.init(mode="offline")
results = {{}}
plt.plot([1, 2, 3])
for fault in {FAULTS}:
    env = type(fault, (Unruly,), {{}})(fault)
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=16, n_epochs=1, seed=0).learn(16)
    twin = copy.deepcopy(env)
    pickle.dumps(vars(env))
    weights = hashlib.sha256(model.policy.parameters_to_vector().tobytes()).hexdigest()
    rewards = model.get_env().env_method("get_episode_rewards")
    results[fault] = weights, rewards, env.draw(), twin.draw(), env.render_mode
results["figures"] = plt.get_fignums(), len(plt.gca().lines), len(plt.gca().images)
print(json.dumps(results), flush=True)
run.finish()
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(100)
"""


@pytest.mark.once
@pytest.mark.needs("stable-baselines3", "pygame-ce", "matplotlib", "opencv-python-headless")
def test_the_same_rewards_weights_and_random_state_and_sigterm_still_ends_the_job(scripts):
    script = scripts.write(SCRIPT, ENV)
    options = "--record", "--record-envs", "*", "--record-budget", "100", "--quiet"
    environment = {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    bare = scripts.start(script, env=environment)
    filming = scripts.start("-m", "wandb_gym_bridge", "run", *options, script, env=environment)
    warnings = ["raises has no more videos, as its render.. raised RuntimeError: no display"]
    ours = scripts.finish(filming, -signal.SIGTERM, warnings).stdout
    assert ours == scripts.finish(bare, -signal.SIGTERM).stdout
    assert json.loads(ours)["figures"] == [[1], 1, 0]
    assert {each.name for each in kept_in(Path())[0]} == set(FAULTS) - {"raises"}


@pytest.mark.needs("matplotlib")
def test_another_threads_prints_and_figures_are_its_own_during_our_call(capsys):
    from matplotlib import pyplot

    def report():
        print("the script's line")
        pyplot.figure("the script's")

    def render(self):
        pyplot.figure("the env's")
        print("the env's line")
        thread = threading.Thread(target=report)
        thread.start()
        thread.join()
        return frame(self.steps)

    walk(own(Walk, render=render)[0], length=1)
    assert capsys.readouterr().out == "the script's line\n" * 2
    assert pyplot.get_figlabels() == ["the script's"]
    pyplot.close("all")


@pytest.mark.needs("matplotlib")
def test_the_scripts_own_first_render_sets_up_as_it_would_without_us():
    from matplotlib import pyplot

    class Lazy(Walk):
        figure, count = None, 0

        def render(self):
            if self.figure is None:
                self.figure = pyplot.figure(figsize=(1, 1))
            self.count += 1
            self.figure.set_facecolor([self.steps * 10 / 255] * 3)
            pyplot.pause(0.001)

    env, traces = own(Lazy)
    walk(env)
    assert not pyplot.get_fignums()
    env.render()
    assert (pyplot.gcf(), env.count) == (env.figure, 1)
    walk(env)
    assert [cells(trace) for trace in traces] == [[0, 1, 2, 3]] * 2
    pyplot.close("all")


@pytest.mark.needs("pygame-ce")
def test_a_subclass_of_cartpole_that_was_filmed_can_still_be_copied():
    from gymnasium.envs.classic_control import CartPoleEnv

    env, _ = own(CartPoleEnv)
    env.reset(seed=0)
    env.step(0)
    assert env.clock
    assert copy.deepcopy(env).step(1)[1:] == env.step(1)[1:]
    assert b"wandb_gym_bridge" not in pickle.dumps(vars(env))
