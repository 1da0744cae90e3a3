"""Every episode of a batch is one true row, however its steps fall into blocks and rings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.follow.batched import rings

from .envs import Offered, Vector, steps_of

pytestmark = pytest.mark.needs("gymnasium>=1.1")
MODES = ["SameStep", "NextStep", "Disabled"]


def tensor(array):
    import torch

    return torch.as_tensor(array)


ARRAYS = [np.asarray, pytest.param(tensor, marks=pytest.mark.needs("torch"))]


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=40)
@given(seed=st.integers(0, 999), block=st.integers(1, 9), megabytes=st.sampled_from([0, 0.02, 9]))
def test_rows_and_steps_equal_the_simulators_own(monkeypatch, mode, array, seed, block, megabytes):
    monkeypatch.setattr(rings, "_MAX_BLOCK_ROWS", block)
    wandb_gym_bridge.configure(record_batch_megabytes=megabytes)
    generator = np.random.default_rng(seed)
    env = Vector(generator.integers(1, 7), mode, array, seed=seed)
    env.max_episode_steps = 12
    offered = Offered(env)
    env.reset()
    for _ in range(60):
        if generator.random() < 0.15:
            env.reset(options={"reset_mask": array(generator.random(env.num_envs) < 0.5)})
        env.play(1)
    episodes = offered.episodes()
    assert offered.facts() == env.simulator.truth()
    logged = sorted([*env.simulator.log, *env.simulator.under_way], key=lambda each: each.env)
    truth = dict(zip((e.id for e in episodes), (e for e in logged if e.rewards), strict=True))
    assert [each.sums["speed"] for each in episodes] == [each.speed for each in truth.values()]
    for trace in offered.traces:
        steps = steps_of(trace)
        assert steps.rewards.tolist() == truth[trace.id].rewards[steps.first_step :]


def test_the_best_and_the_worst_keep_their_steps_when_few_can(monkeypatch):
    monkeypatch.setattr("wandb_gym_bridge._record.episodes.contenders.FREE_SECONDS", -1e9)
    env = Vector(300)
    offered = Offered(env)
    env.reset()
    env.play(80)
    episodes = offered.episodes()
    kept = [each.episode_return for each in offered.traces if each.ending == "whole"]
    assert len(offered.traces) < 20 < 2000 < len(episodes)
    assert (min(kept), max(kept)) == (min(env.simulator.returns), max(env.simulator.returns))


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_terms_and_reasons_are_found_in_info(mode, array):
    env = Vector(20, mode, array)
    offered = Offered(env)
    env.reset()
    env.play(100)
    offered.episodes()
    episodes = Slice.joined(offered.slices).judged().episodes()
    endings = {each.cause: labels.ending_of(each) for each in episodes if each.ending == "whole"}
    assert endings == {"terminated": "crashed", "truncated": "time limit"}
    for each in episodes:
        effort = 2 * each.sums["speed"] + each.steps / 64 - each.episode_return
        expected = {"speed": 2 * each.sums["speed"], "effort": -effort, "constant": each.steps / 64}
        assert each.terms == pytest.approx(expected)
    assert set(steps_of(offered.traces[-1]).terms) == {"speed", "effort", "constant"}


def test_success_is_that_of_the_last_step_and_the_first_step_that_had_it(monkeypatch):
    monkeypatch.setattr(rings, "_MAX_BLOCK_ROWS", 2)
    env = Vector(3, "NextStep", limit=4, crashes=0)
    offered = Offered(env)
    env.reset()
    for said in ([0, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]):
        env.spoil = lambda result, said=said: result[4].update(is_success=np.array(said, bool))
        env.play(1)
    found = [(each.success, each.success_step) for each in offered.episodes()]
    assert found == [(True, 3), (False, 2), (False, None)]


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [(0, np.nan, "NaN in the observation"), (1, -np.inf, "infinity in the reward")],
)
def test_a_number_that_is_not_finite_fails_that_envs_episode_alone(array, place, value, cause):
    env = Vector(4, "NextStep", array, limit=6, crashes=0)
    offered = Offered(env)
    env.reset()
    env.play(3)
    env.spoil = lambda result: result[place].__setitem__(2, value)
    env.play(2)
    env.spoil = lambda result: None
    env.play(8)
    truth = env.simulator.truth()
    truth[4] = (2, 3, sum(env.simulator.log[2].rewards[:3]), "failure")
    assert offered.facts() == truth
    (failed,) = [each for each in offered.traces if each.ending == "failure"]
    assert failed.cause == cause
    assert len(steps_of(failed).rewards) == 4


def test_a_nan_in_an_action_is_named_and_an_infinite_observation_is_allowed():
    env = Vector(2, crashes=0)
    env.spoil = lambda result: result[0].__setitem__(0, [np.inf, -np.inf])
    offered = Offered(env)
    env.reset()
    with np.errstate(all="raise"):
        env.play(2)
        env.step(np.array([[0, 0, 0], [0, np.nan, 0]]))
        sound, failed = offered.episodes()
    assert (sound.ending, sound.steps) == ("unfinished", 3)
    assert (failed.cause, failed.error) == ("NaN in the action", "action[1] is nan")


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_an_env_that_does_not_say_when_it_resets(said, mode):
    env = Vector(4, mode)
    env.metadata = {}
    offered = Offered(env)
    env.reset()
    env.play(50)
    assert offered.facts() == env.simulator.truth()
    assert "AutoresetMode.SAME_STEP" in said.one_warning()


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_episodes_that_began_unseen_are_in_no_row(mode):
    env = Vector(4, mode, limit=5, crashes=0)
    env.reset()
    env.play(2)
    offered = Offered(env)
    env.play(20)
    first = {each.env: each for each in reversed(env.simulator.log)}
    env.simulator.log = [each for each in env.simulator.log if each is not first[each.env]]
    assert offered.facts() == env.simulator.truth()


def test_a_nan_in_the_next_episodes_first_observation_does_not_fail_the_last():
    env = Vector(1, "SameStep", limit=2, crashes=0)
    offered = Offered(env)
    env.reset()
    env.play(1)
    env.spoil = lambda result: result[0].fill(np.nan)
    env.play(2)
    assert [each[1::2] for each in offered.facts()] == [(2, "truncated"), (0, "failure")]


@pytest.mark.parametrize("array", ARRAYS)
def test_a_reset_that_clears_the_mask_which_it_was_given(array):
    class Clearing(Vector):
        def reset(self, *, seed=None, options=None):
            result = super().reset(options=options)
            if options:
                options["reset_mask"][:] = False
            return result

    env = Clearing(3, "Disabled", array)
    offered = Offered(env)
    env.reset()
    for _ in range(40):
        env.play(1)
        env.reset(options={"reset_mask": array(env.is_waiting.copy())})
    assert offered.facts() == env.simulator.truth()


def test_several_rewards_for_each_env_give_a_warning_and_no_false_row(said):
    env = Vector(3)
    env.spoil = lambda result: result.__setitem__(1, np.stack([result[1]] * 2, 1))
    offered = Offered(env)
    env.reset()
    env.play(20)
    assert not offered.episodes()
    assert "it gives 2 rewards for each env" in said.one_warning()
