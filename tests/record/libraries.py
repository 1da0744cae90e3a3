"""An env of each library, and how to play an episode of it."""

import importlib

import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import frame
from wandb_gym_bridge._record.follow.tracker import trackers


class Plain:
    def reset(self):
        self.steps = 0
        return 0

    def step(self, action):
        self.steps += 1
        return self.steps, float(action), self.steps == 4

    def render(self):
        return frame(self.steps)


def dm_suite():
    suite = importlib.import_module("dm_control.suite")
    return suite.load("cheetah", "run", task_kwargs={"time_limit": 0.3, "random": 0})


def dm_composer():
    from dm_control import composer, manipulation

    env = manipulation.load("reach_site_features", seed=0)
    return composer.Environment(env.task, time_limit=0.3, random_state=0)


def lift():
    options = {"has_offscreen_renderer": False, "use_camera_obs": False, "reward_shaping": True}
    robosuite = importlib.import_module("robosuite")
    return robosuite.make("Lift", robots="Panda", horizon=6, hard_reset=False, **options)


def wrapped_lift():
    return importlib.import_module("robosuite.wrappers").GymWrapper(lift())


def safety(converted=False, **options):
    library = importlib.import_module("safety_gymnasium")
    env = library.make("SafetyPointGoal1-v0", max_episode_steps=30, **options)
    env.reset(seed=0)
    return library.wrappers.SafetyGymnasium2Gymnasium(env) if converted else env


def seeded(env):
    env.seed(0) if hasattr(env, "seed") else env.reset(seed=0)
    return env


def old_cartpole(shimmed=False):
    env = seeded(importlib.import_module("gym").make("CartPole-v1"))
    return importlib.import_module("shimmy").GymV26CompatibilityV0(env=env) if shimmed else env


def old_subclass():
    return type("Old", (Plain, importlib.import_module("gym").Env), {})()


def spread(api):
    module = importlib.import_module("mpe2.simple_spread_v4")
    return seeded(getattr(module, api)(max_cycles=8, continuous_actions=True))


def play_single(make_action):
    def play_episode(env, generator, is_broken):
        env.reset()
        rewards, is_over = [], False
        while not is_over:
            action = make_action(env, generator)
            if is_broken and len(rewards) == 2:
                return rewards, None
            result = env.step(action)
            if hasattr(result, "step_type"):
                result = result.observation, result.reward, result.last()
            rewards.append(result[1])
            is_over = any(each is True or each is np.True_ for each in result[2:5])
        return rewards, result[0]

    return play_episode


def play_parallel(env, generator, is_broken):
    env.reset()
    rewards = []
    while env.agents and not (is_broken and len(rewards) == 2):
        result = env.step({agent: generator.random(5, np.float32) for agent in env.agents})
        rewards.append(sum(result[1].values()))
    return rewards, result[0]


def play_turns(env, generator, is_broken):
    env.reset()
    rewards = []
    for turn, _ in enumerate(env.agent_iter(6 if is_broken else 99)):
        observation, _, terminated, truncated, _ = env.last()
        env.step(None if terminated or truncated else generator.random(5, np.float32))
        rewards += [sum(env.rewards.values())] * (turn % 3 == 2 and not truncated)
    return rewards, observation


discrete = play_single(lambda _, generator: int(generator.integers(2)))
spec = play_single(lambda env, generator: generator.uniform(-1, 1, env.action_spec().shape))
arm = play_single(lambda _, generator: generator.uniform(-1, 1, 7))
point = play_single(lambda _, generator: generator.uniform(0, 1, 2))


def case(name, make, play_episode, *needs, id=None):
    return pytest.param(name, make, play_episode, marks=pytest.mark.needs(*needs), id=id or name)


libraries = pytest.mark.parametrize(
    ("name", "make", "play_episode"),
    [
        case("Plain", lambda: wandb_gym_bridge.follow(Plain()), discrete, "numpy"),
        case("cheetah-run", dm_suite, spec, "dm-control"),
        case("Reach", dm_composer, spec, "dm-control"),
        case("Lift", lift, arm, "robosuite"),
        case("Lift", wrapped_lift, arm, "robosuite", id="GymWrapper"),
        case("SafetyPointGoal1-v0", safety, point, "safety-gymnasium"),
        case("SafetyPointGoal1-v0", lambda: safety(True), point, "safety-gymnasium", id="five"),
        case("simple_spread_v4", lambda: spread("parallel_env"), play_parallel, "mpe2"),
        case("simple_spread_v4", lambda: spread("env"), play_turns, "mpe2", id="AEC"),
        case("Old", old_subclass, discrete, "gym"),
        case("CartPole-v1", old_cartpole, discrete, "gym"),
        case(
            "CartPole-v1", lambda: old_cartpole(True), discrete, "gym>=0.26", "shimmy", id="shimmy"
        ),
    ],
)


def first_episode(number):
    """For a new process, in which `record` is on before the library is imported."""
    _, make, play_episode = libraries.args[1][number].values
    env = make()
    play_episode(env, np.random.default_rng(0), True)
    print([each.name for each in trackers().values() if each.trace])
