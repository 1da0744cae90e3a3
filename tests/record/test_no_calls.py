"""We call none of the code of an env that is not named, and so leave its rewards as they were."""

import gc
import importlib
import random
import sys
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.follow import patches
from wandb_gym_bridge._record.follow.sinks import KeptTraces
from wandb_gym_bridge._record.follow.tracker import trackers

from .envs import play
from .libraries import case, libraries

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own

OURS = str(Path(wandb_gym_bridge.__file__).parent)


def calls_during(function):
    """How often each method and property ran, of anything that has a `step` and a `reset`."""
    calls = Counter()
    others = set()  # the code of other objects

    def on_call(frame, *_):
        code = frame.f_code
        if code in others:
            return
        cls = type(frame.f_locals.get("self"))
        if hasattr(cls, "step") and hasattr(cls, "reset") and OURS not in code.co_filename:
            calls[f"{cls.__name__}.{code.co_name}"] += 1
        else:
            others.add(code)

    gc.collect()
    sys.settrace(on_call)
    try:
        function()
    finally:
        sys.settrace(None)
    return calls


def sampled(env, generator, is_broken):
    env.action_space.seed(0)
    play(env, most=3)


def made(env_id, *needs, **options):
    def make():
        return gym.make(env_id, max_episode_steps=3, **options)

    return case(env_id, make, sampled, "gymnasium>=1.1", *needs)


def tictactoe(env, generator, is_broken):
    env.reset()
    for move in (0, 3, 0) if is_broken else (0, 3, 1, 4, 2):
        env.step(move)


@pytest.mark.parametrize(
    ("name", "make", "play_episode"),
    [
        *libraries.args[1],
        made("Pendulum-v1"),
        made("Hopper-v5", "mujoco"),
        made("ale_py:ALE/Tetris-v5", "ale-py>=0.9"),
        made("minigrid:MiniGrid-Empty-5x5-v0", "minigrid"),
        made("gymnasium_robotics:FetchReach-v4", "gymnasium-robotics"),
        made("shimmy:dm_control/reacher-easy-v0", "shimmy", "dm-control"),
        made("metaworld:Meta-World/MT1", "metaworld", env_name="reach-v3", seed=0),
        made("highway_env:highway-fast-v0", "highway-env"),
        case(
            "tictactoe",
            lambda: importlib.import_module("pettingzoo.classic.tictactoe.tictactoe").env(),
            tictactoe,
            "pettingzoo>=1.24",
            "pygame-ce",
        ),
    ],
)
def test_an_env_is_called_as_often_with_record_as_without(runs, name, make, play_episode, mocker):
    mocker.patch("wandb_gym_bridge._record.run_process.render_queue.RenderQueue.add")

    def train():
        random.seed(0)
        np.random.seed(0)
        env = make()
        generator = np.random.default_rng(0)
        calls = calls_during(lambda: [play_episode(env, generator, x) for x in (False, True)])
        return env, calls

    _, bare = train()
    wandb_gym_bridge.configure(record=True, record_envs="Old")
    runs.init()
    _env, followed = train()
    assert any(each.captures.capture for each in trackers().values())
    assert bare
    if name in ("Plain", "Old"):  # which are named
        assert followed.pop(f"{name}.render")
    assert dict(followed) == dict(bare)


def test_an_env_that_is_not_named_is_never_called(runs, said):
    def train():
        env = gym.make("Walk-v0")
        return calls_during(lambda: play(env))

    bare = train()
    wandb_gym_bridge.configure(record=True)
    runs.init()
    assert train() == bare
    assert "its render(), and nothing else, called during training" in said.one_warning()


def robosuite_task(**methods):
    lift = importlib.import_module("robosuite.environments.manipulation.lift").Lift
    task = type(lift)("Task", (lift,), methods)
    options = {"has_offscreen_renderer": False, "use_camera_obs": False, "hard_reset": False}
    return task(robots="Panda", horizon=12, **options)


@pytest.mark.needs("robosuite")
def test_a_check_of_success_that_advances_a_timer_pays_at_the_same_step():
    def check(self):
        self.timer += 1
        return self.timer > 10

    env = robosuite_task(_check_success=check, timer=0)
    patches.attach(env, traces := KeptTraces())
    env.reset()
    rewards = [env.step(np.zeros(7))[1] for _ in range(12)]
    assert np.flatnonzero(rewards)[0] + 1 == 11 == traces[0].success_step
    assert traces[0].success


@pytest.mark.needs("robosuite")
def test_a_task_that_never_checks_has_no_outcome():
    env = robosuite_task(reward=lambda self, action: 1.0)
    patches.attach(env, traces := KeptTraces())
    env.reset()
    for _ in range(12):
        env.step(np.zeros(7))
    assert (traces[0].success, traces[0].cause) == (None, "truncated")


@pytest.mark.needs("robosuite")
def test_as_in_libero_a_task_is_named_for_its_file_and_ends_at_its_success():
    def step(self, action):
        observation, reward, _, info = super(type(self), self).step(action)
        return observation, reward, self._check_success(), info

    env = robosuite_task(step=step, _check_success=lambda self: self.timestep == 2)
    env.bddl_file_name = "bddl_files/libero_goal/open_the_drawer.bddl"
    patches.attach(env, traces := KeptTraces())
    env.reset()
    for _ in range(2):
        env.step(np.zeros(7))
    (trace,) = traces
    assert (trace.name, trace.success, trace.cause) == ("open_the_drawer", True, "terminated")
