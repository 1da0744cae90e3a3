"""A batch's rows, curves, phases and steps, in real runs."""

import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge

from ..record.truth import Kept, folder_of
from .envs import Vector, facts_of, finish

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


def test_rows_curves_steps_and_phases(runs, said):
    run, env, held_out = runs.init(), Vector(30), Vector(7, seed=1)
    wandb_gym_bridge.configure(record_every_steps=100)

    def evaluate():
        held_out.simulator.log.clear()
        held_out.reset()
        held_out.play(12)
        return np.mean(held_out.simulator.returns)

    env.reset()
    counts, means, evaluations = [], [], []
    for step in (100, 200, 300):
        env.play(20)
        means.append(np.mean(env.simulator.returns[sum(counts) :]))
        counts.append(len(env.simulator.returns) - sum(counts))
        evaluations.append(evaluate())
        run.log({"loss": 0}, step=step)
    folder = folder_of(run)
    stored = runs.finish(run)
    assert stored.curve("episodes/return")[:3] == pytest.approx(means)
    assert stored.curve("eval/episodes/return") == pytest.approx(evaluations)
    found = Kept(folder).episodes
    assert facts_of(found) == env.simulator.truth()
    steps = [each.step for each in found if each.ending == "whole"]
    assert [steps.count(step) for step in (100, 200, 300)] == counts
    assert "Vector has no videos" in said.lines[-1]


def test_a_second_run_gets_none_of_the_firsts_steps(runs):
    run, env = runs.init(), Vector(2, limit=10, crashes=0)
    env.reset()
    env.play(14)
    assert [each.steps for each in Kept(finish(runs, run)).episodes] == [10, 10, 4, 4]
    run = runs.init()
    env.play(17)
    assert [each.steps for each in Kept(finish(runs, run)).episodes] == [10, 10, 1, 1]


def test_an_env_is_freed_and_its_last_episodes_stay(runs):
    run, env = runs.init(), Vector()
    env.reset()
    env.play(30)
    simulator, reference = env.simulator, weakref.ref(env)
    del env
    gc.collect()
    assert reference() is None
    assert facts_of(Kept(finish(runs, run)).episodes) == simulator.truth()


def evaluate(env, steps, reset=True):
    if reset:
        env.reset()
    env.play(steps)
    return np.mean([sum(each.rewards) for each in env.simulator.under_way])


def test_an_evaluation_that_ends_at_its_loops_own_limit_is_its_own_point(runs):
    run, env, means = runs.init(), Vector(limit=99, crashes=0), []
    for step in range(3):
        means.append(evaluate(env, 10))
        run.log({"loss": 0}, step=step)
    rows = runs.finish(run).rows
    assert [row["eval/episodes/return"] for row in rows] == pytest.approx(means)


def test_evaluations_that_go_on_with_no_reset_lose_only_their_first_episodes(runs):
    run, env = runs.init(), Vector(2, limit=15, crashes=0)
    for step in range(6):
        evaluate(env, 10, reset=not step)
        run.log({"loss": 0}, step=step)
    found = Kept(finish(runs, run), is_evaluation=True).episodes
    assert [each.steps for each in found] == [10, 10, *[15] * 6]


@pytest.mark.needs("gymnasium>=1.2")
def test_the_hint_leads_to_a_video_beside_the_rows(runs, said):
    class Drawn(Vector):
        render_mode = "rgb_array"

        def render(self):
            shades = self.simulator.generator.integers(0, 255, (self.num_envs, 32, 32, 3))
            return list(shades.astype(np.uint8))

    run, env = runs.init(), Drawn(mode="NextStep")
    env.metadata["render_fps"] = 30
    recorded = gym.wrappers.vector.RecordVideo(env, "videos", step_trigger=lambda step: not step)
    recorded.reset()
    for _ in range(20):
        recorded.step(np.zeros(5))
    recorded.close()
    folder = folder_of(run)
    assert len(runs.finish(run).videos) == 1
    assert facts_of(Kept(folder).episodes) == env.simulator.truth()
    assert "gymnasium.wrappers.vector.RecordVideo" in said.warnings.numbers_only[0]
