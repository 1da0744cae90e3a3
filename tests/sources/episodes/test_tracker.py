import copy
import gc
import pickle
import random
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge._sources.episodes import tracker
from wandb_gym_bridge._sources.episodes.capture import actions
from wandb_gym_bridge._sources.episodes.trace import digest

from .envs import Walk, play, traced, walk


def test_the_env_and_every_generator_behave_as_untaped():
    def history(env):
        random.seed(1)
        np.random.seed(1)
        env.action_space.seed(1)
        episodes = [play(env, seed) for seed in (5, None, None)]
        states = random.getstate(), np.random.get_state(), env.np_random.bit_generator.state
        return pickle.dumps((episodes, states)), str(env), env.spec, set(vars(env.unwrapped))

    bare = history(gym.make("CartPole-v1"))
    env, traces = traced("CartPole-v1")
    assert history(env) == bare
    assert [trace.episode for trace in traces] == [0, 1, 2]
    assert b"wandb_gym_bridge" not in pickle.dumps(env)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_for_planning_is_not_taped(clone):
    env, traces = traced()
    walk(env, steps=2)
    walk(clone(env), pay=9)
    env.step(np.ones(1))
    assert [list(trace.rewards) for trace in traces] == [[1, 1, 1]]


def test_the_tape_has_the_actions_that_the_simulator_got():
    env, traces = traced()
    env = gym.wrappers.ClipAction(env)
    walk(env, pay=500)
    env.reset()
    buffer = np.zeros(1)
    for buffer[0] in (1, 2, 3):
        env.unwrapped.step(action=buffer)
    assert [np.ravel(trace.actions).tolist() for trace in traces] == [[100] * 3, [1, 2, 3]]
    assert [(trace.steps, trace.episode_return) for trace in traces] == [(3, 300), (3, 6)]


def test_a_reset_ends_a_whole_episode_only_at_a_time_limit():
    env, traces = traced(max_episode_steps=8)
    walk(env, steps=2, length=99)
    walk(env, steps=8, length=99)
    walk(env, length=4)
    walk(env, steps=3, length=99)
    walk(env, steps=6, length=99)  # as the script's own limit would
    env.reset()
    env.reset()
    assert [trace.ending for trace in traces] == ["cut", "whole", "whole", "cut", "whole"]


def test_an_unfinished_episode_counts_only_if_it_is_the_first():
    env, traces = traced()
    walk(env, steps=2)
    del env
    gc.collect()
    assert [(trace.ending, trace.steps) for trace in traces] == [("unfinished", 2)]
    env, traces = traced()
    walk(env)
    walk(env, steps=2)
    env.close()
    assert [trace.ending for trace in traces] == ["whole"]


@pytest.mark.parametrize(
    ("fault", "failure", "steps"),
    [
        ({"fault": "observation", "at": 5}, "NaN in the observation", 4),
        ({"fault": "reward", "at": 5}, "infinity in the reward", 4),
        ({"pay": np.nan}, "NaN in the action", 0),
    ],
)
def test_a_failure_gives_one_tape_until_an_episode_goes_well(fault, failure, steps):
    env, traces = traced()
    for options in (fault, fault, {}, fault):
        walk(env, length=9, **options)
    expected = [(failure, steps), ("", 9), (failure, steps)]
    assert [(trace.failure, trace.steps) for trace in traces] == expected


def test_the_envs_exception_passes_untouched():
    env, traces = traced()
    with pytest.raises(ZeroDivisionError, match="the env's own") as caught:
        walk(env, fault="raise", at=3)
    assert caught.value.__context__ is None
    walk(env)
    assert [(t.failure, t.steps) for t in traces] == [("ZeroDivisionError in step", 2), ("", 3)]


def test_an_endless_episode_of_images_takes_bounded_memory():
    env, traces = traced()
    env.reset(options={"length": 400})
    image = np.ones((512, 512, 3), np.uint8)
    tracemalloc.start()
    for _ in range(400):
        env.step(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tracker.MAX_BYTES + 3 * image.nbytes
    assert (traces[0].steps, traces[0].episode_return, len(traces[0].actions)) == (400, 400, 21)


@pytest.mark.parametrize(
    "where", ["EpisodeTracker.begin", "EpisodeTracker.keep", "EpisodeTracker.end", "digest"]
)
def test_our_error_is_one_warning_and_the_env_goes_on(where, mocker, said):
    env, traces = traced()
    mocker.patch(f"{tracker.__name__}.{where}", side_effect=RuntimeError("ours"))
    walk(env)
    walk(env)
    assert env.unwrapped.steps == 3
    assert "Could not tape Walk-v0 (RuntimeError: ours)" in said.one_warning()
    assert not traces


def test_a_subclass_that_calls_a_taped_parent_is_taped_once():
    class Stroll(Walk):
        def reset(self, **kwargs):
            super().reset(**kwargs)
            return self.step(np.zeros(1))[0], {}

        def step(self, action):
            return super().step(action)

    traced()
    spec = gym.envs.registration.EnvSpec("Walk-v1", Stroll, disable_env_checker=True)
    env, traces = traced(spec)
    walk(env, steps=2)
    assert [list(trace.rewards) for trace in traces] == [[1, 1]]


def test_only_known_or_named_simulators_get_a_recipe():
    from gymnasium.envs.classic_control import CartPoleEnv

    class Robot(CartPoleEnv):
        pass

    impostor = gym.make(gym.envs.registration.EnvSpec("CartPole-v1", Robot))
    assert actions.recipe_for(impostor) is None
    assert actions.recipe_for(impostor, "Other-v0") is None
    assert actions.recipe_for(impostor, "Other-v0, Cart*").family == actions.OTHER
    assert actions.recipe_for(gym.make("CartPole-v1")).family == "classic control"


@pytest.mark.parametrize("size", [3, 5000])
def test_a_digest_finds_a_nan_anywhere(size):
    numbers = np.full(size, np.finfo(np.float32).max)
    observation = {"image": np.zeros((9, 9), np.uint8), "text": "go", "rest": (1, numbers)}
    assert np.isfinite(digest(observation))
    numbers[-2:] = np.inf, -np.inf
    with np.errstate(all="raise"):
        assert np.isnan(digest(observation))
