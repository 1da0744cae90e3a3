"""A replay beside the real env, whatever the script does to that env's attributes."""

import importlib
import io
from collections import deque

import numpy as np
import pytest
from PIL import Image

import wandb_gym_bridge
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.run_process.render_process import render_now
from wandb_gym_bridge._record.traces import versions
from wandb_gym_bridge._record.traces.trace import Differed

from .envs import attempt, drawings, last_picture, play, replayed, request_for, traced, walk

pytestmark = pytest.mark.needs("gymnasium>=1.1")
draws = pytest.mark.needs("pygame-ce")


def drive(env, changes, steps=6):
    """An episode that never nears the flag. `changes` has the flag's place, by step."""
    for step in range(-1, steps):
        if step in changes:
            env.unwrapped.goal_position = changes[step]
        if step < 0:
            env.reset(seed=0)
        else:
            env.step(1)


@draws
@pytest.mark.parametrize("step", [-1, 0], ids=["before the reset", "after it"])
def test_the_flag_is_where_the_script_put_it(step):
    env, traces = traced("MountainCar-v0", render_mode="rgb_array", max_episode_steps=6)
    drive(env, {step: -0.2})
    assert traces[0].capture == "actions"
    assert np.array_equal(last_picture(traces[0]), env.render())


@pytest.mark.parametrize("changes", [{3: -0.2}, {2: -0.2, 4: 0.5}], ids=["for good", "undone"])
def test_a_flag_that_moves_in_mid_episode_is_refused_and_named(changes):
    env, traces = traced("MountainCar-v0", max_episode_steps=6)
    drive(env, changes)
    with pytest.raises(Differed, match="`goal_position`"):
        replayed(traces[0])


def test_a_flag_that_is_moved_for_the_next_episode_costs_no_video():
    env, traces = traced("MountainCar-v0")
    drive(env, {})
    drive(env, {-1: -0.2})
    assert replayed(traces[0]) == 6


def test_physics_and_a_state_that_the_script_sets_are_replayed():
    env, traces = traced("CartPole-v1")
    env.unwrapped.gravity = 12.0
    env.reset()
    env.unwrapped.state = np.array([1.0, 0, 0.1, 0])
    for _ in range(3):
        env.step(0)
    env.close()
    assert replayed(traces[0]) == 3


@draws
def test_what_a_recorders_render_sets_is_no_difference():
    env, traces = traced("Taxi", render_mode="rgb_array", max_episode_steps=4)
    env.reset(seed=0)
    for action in (0, 2, 1, 3):
        env.step(action)
        own = env.render()
    assert np.array_equal(deque(draw() for draw in drawings(traces[0])).pop(), own)


@pytest.mark.needs("minigrid")
def test_a_wall_that_the_script_builds_out_of_the_agents_sight_is_refused():
    env, traces = traced("minigrid:MiniGrid-Empty-16x16-v0")
    env.reset(seed=0)
    env.unwrapped.grid.set(13, 13, importlib.import_module("minigrid.core.world_object").Lava())
    env.step(2)
    env.close()
    with pytest.raises(Differed, match="`grid`"):
        replayed(traces[0])


@pytest.mark.needs("ale-py>=0.9")
def test_a_change_to_an_ataris_memory_is_refused():
    env, traces = traced("ale_py:ALE/Breakout-v5")
    env.reset(seed=0)
    env.step(0)
    env.unwrapped.ale.setRAM(57, 4)  # its lives, which are one small digit
    env.step(0)
    env.close()
    with pytest.raises(Differed, match="at step 2"):
        replayed(traces[0])


@draws
def test_a_taxi_that_is_stuck_for_all_the_steps_that_are_shown_gets_no_warning():
    env, traces = traced("Taxi")
    first, _ = env.reset(seed=0)
    for _ in range(200):
        last, *_ = env.step(1)
    rendered = attempt(traces[0])
    assert first != last
    assert rendered.first_step > 10
    assert not rendered.warning


@draws
def test_classic_control_shows_a_state_that_the_script_sets_in_mid_episode():
    env, traces = traced("CartPole-v1", render_mode="rgb_array", max_episode_steps=4)
    env.reset(seed=0)
    for step in range(4):
        env.unwrapped.state = np.array([step / 2, 0, 0, 0])
        env.step(0)
    assert np.array_equal(last_picture(traces[0]), env.render())


WITHOUT_FMA = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4"}


@draws
@pytest.mark.once
def test_classic_control_is_drawn_on_a_machine_that_rounds_differently(monkeypatch):
    env, traces = traced("Acrobot-v1", render_mode="rgb_array")
    env.action_space.seed(0)
    for seed in range(3):
        play(env, seed)
    for name, value in WITHOUT_FMA.items():
        monkeypatch.setenv(name, value)
    requests = list(render_now([request_for(each) for each in traces], Look(stills=2)))
    assert [each.rendered.warning for each in requests] == [""] * 3
    last = np.array(Image.open(io.BytesIO(requests[-1].video)))[:, 500:]
    assert np.array_equal(last, env.render())


def test_a_replay_that_differs_on_another_platform_names_that_and_not_the_script():
    env, traces = traced(capture="actions")
    walk(env, steps=1)
    env.np_random.normal()
    for _ in range(2):
        env.step(np.ones(1))
    assert "The script or a wrapper changes" in attempt(traces[0]).warning
    traces[0].versions = {**traces[0].versions, "the platform": "darwin arm64, arithmetic 0"}
    warning = attempt(traces[0]).warning
    assert "rounds numbers differently (darwin arm64" in warning
    assert "script" not in warning


def test_only_the_versions_that_may_matter_are_blamed():
    episode = Episode("Walk-v0", versions={"numpy": f"{np.__version__}.1", "gymnasium": "0.1"})
    assert versions.mismatch(episode).startswith("It ran with gymnasium 0.1 (here: ")
    assert "numpy" not in versions.mismatch(episode)


def test_a_known_simulator_that_is_built_directly_needs_no_name():
    from gymnasium.envs.toy_text import FrozenLakeEnv

    wandb_gym_bridge.configure(record=True)
    env, traces = traced(FrozenLakeEnv(None, ["SF", "HG"], is_slippery=False))
    env.reset()
    for action in (2, 1):
        env.step(action)
    assert (traces[0].episode_return, replayed(traces[0])) == (1, 2)
