"""Whatever befalls a batch's step, the training goes on and no row is false."""

import gymnasium as gym
import pytest

from wandb_gym_bridge._record.follow.batched import compiling, episodes, layout, rings

from ..record.truth import Kept
from .envs import Vector, facts_of, finish

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


@pytest.mark.parametrize(
    "broken", [(layout.Layout, "parts_of"), (episodes.Division, "_add_up")], ids=["step", "block"]
)
def test_an_error_of_ours_is_one_warning_and_the_steps_go_on(runs, said, mocker, broken):
    mocker.patch.object(*broken, side_effect=KeyError("oops"))
    run, env = runs.init(), Vector()
    env.reset()
    env.play(1100)
    env.reset()
    env.play(5)
    runs.finish(run)
    assert "Could not record the episodes of Vector (KeyError" in said.one_warning()
    assert "Could not record the episodes of Vector" in said.lines[-1]


def test_the_envs_own_error_passes_and_its_episodes_stay(runs):
    run, env, error = runs.init(), Vector(), RuntimeError("the env's own")
    env.reset()
    env.play(30)
    truth = env.simulator.truth()

    def fail(_result):
        raise error

    env.spoil = fail
    with pytest.raises(RuntimeError) as raised:
        env.play(1)
    assert raised.value is error
    assert facts_of(Kept(finish(runs, run)).episodes) == truth


def test_ctrl_c_inside_our_part_of_a_step_leaves_no_false_row(runs, mocker):
    run, env = runs.init(), Vector(2, limit=10, crashes=0)
    env.reset()
    env.play(13)
    interrupted = mocker.patch.object(rings.Rings, "append", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        env.play(1)
    mocker.stop(interrupted)
    env.play(16)
    found = [(each.steps, each.ending) for each in Kept(finish(runs, run)).episodes]
    assert found == [(10, "whole")] * 2 + [(3, "unfinished")] * 2 + [(10, "whole")] * 2


@pytest.mark.needs("torch")
@pytest.mark.parametrize("how", ["compile", "capture"])
def test_a_step_that_is_compiled_or_captured_is_left_alone(runs, said, mocker, monkeypatch, how):
    import torch

    monkeypatch.setattr(compiling, "envs", set())

    def later(time):
        return (time + 1) % 5

    class Counting(gym.vector.VectorEnv):
        def __init__(self, later):
            self.later = later
            self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}

        def reset(self):
            self.time = torch.zeros(4)
            return self.time, {}

        def step(self, action):
            self.time = self.later(self.time)
            return self.time, action, self.time == 0, self.time < 0, {}

    run, env = runs.init(), Counting(later)
    env.reset()
    if how == "compile":
        step = torch.compile(env.step, backend="eager", fullgraph=True)
    else:
        step = env.step
        mocker.patch("torch.cuda.is_initialized", return_value=True)
        mocker.patch("torch.cuda.is_current_stream_capturing", return_value=True)
    assert [step(torch.ones(4))[0][0] for _ in range(3)] == [1, 2, 3]
    mocker.stopall()
    for _ in range(12):
        env.step(torch.ones(4))
    folder = finish(runs, run)
    assert not folder.exists()
    assert "torch.compile or a CUDA graph" in said.one_warning()
    assert "torch.compile or a CUDA graph" in said.lines[-1]
    run, env = runs.init(), Counting(torch.compile(later, backend="eager", fullgraph=True))
    env.reset()
    for _ in range(12):
        env.step(torch.ones(4))
    assert Kept(finish(runs, run)).tally.count == 8
