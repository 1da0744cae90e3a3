import copy
import gc
import pickle
import random
import tracemalloc
import types

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import frame
from wandb_gym_bridge._record.capture import captures, choice
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.follow import patches, tracker
from wandb_gym_bridge._record.follow.sinks import KeptTraces
from wandb_gym_bridge._record.traces import observations

from .envs import Walk, filmed, play, traced, walk


def wholeness(traces):
    return [each.is_counted for each in Slice.of(traces).judged().episodes()]


def test_the_env_and_every_generator_behave_as_without_us():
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
def test_a_copy_for_planning_is_not_followed(clone):
    env, traces = traced()
    walk(env, steps=2)
    walk(clone(env), pay=9)
    env.step(np.ones(1))
    assert [list(trace.rewards) for trace in traces] == [[1, 1, 1]]


def test_the_trace_has_the_actions_that_the_simulator_got():
    env, traces = traced(capture="actions")
    env = gym.wrappers.ClipAction(env)
    walk(env, pay=500)
    env.reset()
    buffer = np.zeros(1)
    for buffer[0] in (1, 2, 3):
        env.unwrapped.step(action=buffer)
    taken = [[action.item() for action, *_ in trace.states[1:]] for trace in traces]
    assert taken == [[100] * 3, [1, 2, 3]]
    assert [(trace.steps, trace.episode_return) for trace in traces] == [(3, 300), (3, 6)]


def test_a_reset_ends_a_whole_episode_only_at_a_time_limit():
    env, traces = traced(max_episode_steps=8)
    walk(env, steps=2, length=99)
    walk(env, steps=8, length=99)
    walk(env, length=4)
    walk(env, length=3)
    walk(env, steps=6, length=99)  # as the script's own limit would
    env.reset()
    env.reset()
    assert wholeness(traces) == [False, True, True, True, False]
    del traces[1]  # now no episode is longer than that
    assert wholeness(traces) == [False, True, True, True]


def test_an_unfinished_episode_is_handed_over_when_the_env_goes():
    env, traces = traced()
    walk(env, steps=2)
    del env
    gc.collect()
    assert [(trace.ending, trace.steps) for trace in traces] == [("unfinished", 2)]
    env, traces = traced()
    walk(env)
    walk(env, steps=2)
    env.close()
    assert [trace.ending for trace in traces] == ["whole", "unfinished"]


@pytest.mark.parametrize(
    ("fault", "failure", "steps"),
    [
        ({"fault": "observation", "at": 5}, "NaN in the observation", 4),
        ({"fault": "reward", "at": 5}, "infinity in the reward", 4),
        ({"pay": np.nan}, "NaN in the action", 0),
    ],
)
def test_a_failure_gives_one_trace_until_an_episode_goes_well(fault, failure, steps):
    env, traces = traced()
    for options in (fault, fault, {}, fault):
        walk(env, length=9, **options)
    expected = [(failure, steps), ("terminated", 9), (failure, steps)]
    assert [(trace.cause, trace.steps) for trace in traces] == expected


def test_a_reward_whose_sums_would_overflow_is_a_failure():
    env, traces = traced()
    env.reset()
    env.step(np.array([1e308]))
    assert [(trace.cause, trace.score) for trace in traces] == [("overflow in the reward", 0)]


def test_a_failure_of_another_cause_in_the_next_episode_gives_a_trace_too():
    env, traces = traced()
    for fault in ("observation", "reward", "reward"):
        walk(env, fault=fault, at=2)
    assert [trace.cause for trace in traces] == ["NaN in the observation", "infinity in the reward"]


def test_the_envs_exception_passes_untouched():
    env, traces = traced()
    with pytest.raises(ZeroDivisionError, match="the env's own") as caught:
        walk(env, fault="raise", at=3)
    assert caught.value.__context__ is None
    walk(env)
    expected = [("failure", "ZeroDivisionError in step", 2), ("whole", "terminated", 3)]
    assert [(trace.ending, trace.cause, trace.steps) for trace in traces] == expected


def test_a_bare_class_of_the_scripts_is_a_failure_and_ctrl_c_is_none():
    env, traces = traced()
    for kind in (type("Crash", (Exception,), {"__module__": "__main__"}), KeyboardInterrupt):

        def fault(kind=kind):
            raise kind

        with pytest.raises(kind):
            walk(env, fault=fault, at=2)
    assert [(t.ending, t.cause) for t in traces] == [
        ("failure", "Crash in step"),
        ("unfinished", ""),
    ]


@pytest.mark.parametrize(("high", "cause"), [(np.inf, ""), (9, "infinity in the observation")])
def test_an_infinity_is_a_failure_only_outside_the_space(high, cause):
    class Lidar(Walk):
        observation_space = gym.spaces.Dict(rays=gym.spaces.Box(0, high, (2,), np.float64))

        def _observe(self):
            return {"rays": np.array([1, np.inf])}

    env, traces = traced(gym.envs.registration.EnvSpec("Walk-v1", Lidar, disable_env_checker=True))
    walk(env)
    assert [trace.cause for trace in traces] == [cause or "terminated"]


def test_an_episode_that_a_wrapper_ends_is_whole_and_has_the_wrappers_success():
    class Goal(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, observation[0] == 4, truncated, info

    class Judge(gym.Wrapper):
        def step(self, action):
            *result, _ = self.env.step(action)
            return *result, {"success": np.array([result[2]], np.float32)}

    env, traces = traced(Judge(Goal(gym.make("Walk-v0"))))
    walk(env, steps=4, length=2)  # the wrapper hides the env's own end
    assert [(t.ending, t.steps, t.success) for t in traces] == [("whole", 4, True)]


def test_a_limit_that_no_wrapper_applies_is_told_by_its_length():
    """As with TorchRL's StepCounter, where the episodes that it ends are the best."""
    env, traces = traced()
    walk(env, length=3)
    walk(env, steps=7, length=99)
    walk(env, steps=2, length=99, info={"is_success": True})
    env.reset()
    assert wholeness(traces) == [True] * 3


def test_an_endless_episode_of_images_takes_bounded_memory():
    env, traces = traced(capture="actions")
    env.reset(options={"length": 400})
    image = np.ones((512, 512, 3), np.uint8)
    tracemalloc.start()
    for _ in range(400):
        env.step(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < captures.MAX_BYTES + 3 * image.nbytes
    assert (traces[0].steps, traces[0].episode_return, len(traces[0].rewards)) == (400, 400, 22)


@pytest.mark.parametrize(
    "where", ["EpisodeTracker.was_reset", "EpisodeTracker._stepped", "EpisodeTracker.end", "total"]
)
def test_our_error_is_one_warning_and_the_env_goes_on(where, mocker, said):
    env, traces = traced()
    mocker.patch(f"{tracker.__name__}.{where}", side_effect=RuntimeError("ours"))
    walk(env)
    walk(env)
    assert env.unwrapped.steps == 3
    assert "Could not record the episodes of Walk-v0 (RuntimeError: ours)" in said.one_warning()
    assert not traces


def test_a_subclass_that_calls_a_patched_parent_is_followed_once():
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


@pytest.mark.parametrize("script_resets", [False, True])
def test_an_env_that_resets_itself_has_every_episode_and_no_frame_of_the_next(script_resets):
    class Again(Walk):
        def step(self, action):
            result = super().step(action)
            if result[2]:
                self.reset(options={"length": self.steps + 1})
            return result

    env, traces = traced(gym.envs.registration.EnvSpec("Walk-v1", Again, disable_env_checker=True))
    env.reset()
    for _ in range(3 + 4 + 5):
        if env.step(np.ones(1))[2] and script_resets:
            env.reset(options=env.unwrapped.options)
    found = [
        (each.episode, each.ending, each.episode_return, each.steps_in_process) for each in traces
    ]
    assert found == [(0, "whole", 3, 3), (1, "whole", 4, 7), (2, "whole", 5, 12)]
    assert np.array_equal(list(filmed(traces[1]).values()), list(map(frame, range(4))))


def test_only_known_or_named_simulators_get_a_capture():
    from gymnasium.envs.classic_control import CartPoleEnv

    class Robot(CartPoleEnv):
        pass

    impostor = gym.make(gym.envs.registration.EnvSpec("CartPole-v1", Robot))

    def chosen(env, names=None):
        wandb_gym_bridge.configure(record_envs=names)
        return patches.attach(env, KeptTraces()).captures.capture.name

    for names in (None, "Other-v0"):
        with pytest.raises(choice.NoCapture, match="--record-envs 'CartPole-v1'"):
            chosen(impostor, names)
    for names in ("Other-v0, Cart*", "Robot", "*"):
        assert chosen(impostor, names) == "frames"
    assert chosen(gym.make("CartPole-v1")) == "actions"


@pytest.mark.parametrize("size", [3, 5000])
def test_a_nan_is_found_anywhere(size):
    numbers = np.full(size, np.finfo(np.float32).max)
    observation = {"image": np.zeros((9, 9), np.uint8), "text": "go", "rest": (1, numbers)}
    assert np.isfinite(observations.total(observation))
    numbers[-2:] = np.inf, -np.inf
    with np.errstate(all="raise"):
        assert np.isnan(observations.total(observation))
        assert observations.fault_in(observation) == "infinity"
        numbers[0] = np.nan
        assert observations.fault_in(observation) == "NaN"


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_checksum_tells_one_hot_values_and_orders_apart(dtype):
    one_hots = np.eye(2000, dtype=dtype)
    assert len({observations.checksum(each) for each in one_hots}) == len(one_hots)
    assert observations.checksum({"a": 1, "b": (2, 3)}) != observations.checksum(
        {"a": 1, "b": (3, 2)}
    )


def test_a_goal_that_is_reached_and_then_left():
    env, traces = traced()
    env.reset(options={"info": (info := {}), "length": 4})
    for info["solved"] in (False, True, True, False):
        env.step(np.ones(1))
    assert traces[0].outcome == "succeeded at step 2"


@pytest.mark.parametrize(
    ("function", "is_evaluation"),
    [("evaluate_policy", True), ("runEval", True), ("do_evaluation", True), ("retrieval", False)],
)
def test_a_functions_name_gives_the_phase(function, is_evaluation):
    env, traces = traced()
    inside = types.FunctionType(
        walk.__code__.replace(co_name=function), globals(), None, walk.__defaults__
    )
    for play_one in (inside, walk, inside):
        play_one(env)
    assert [trace.is_evaluation for trace in traces] == [is_evaluation, False, is_evaluation]
    assert traces[-1].steps_in_process == 9 - 6 * is_evaluation
