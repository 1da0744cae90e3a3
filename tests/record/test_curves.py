"""The curves under `episodes/`, as they reach the server."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._record.run_process import curves
from wandb_gym_bridge._transport import routing

from ..support.scripts import wait_until
from .envs import Walk, walk


class Market(gym.Env):
    """A student's env: it draws nothing, and is not registered."""

    observation_space = action_space = gym.spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.zeros(1), {}

    def step(self, action):
        self.day += 1
        gain = float(action[0])
        info = {"reward_gain": gain, "reward_fee": -1.0, "day": self.day}
        if gain < 0:
            info["why"] = "bankrupt"
        return np.zeros(1), gain - 1, gain < 0, self.day == 3, info


def trade(env, *gains):
    for gain in gains:
        walk(env, gain, steps=1 if gain < 0 else 3)


@pytest.fixture(autouse=True)
def recording(said, chosen):
    wandb_gym_bridge.configure(record=True, quiet=True)


@pytest.fixture
def due():
    """Makes the next point due, with all the episodes so far."""

    def make_due():
        (target,) = routing.routes().targets
        slicing.flush(target)
        wait_until(lambda: target.curves._waiting)
        target.curves._due_at = 0

    return make_due


def points(stored):
    found = [{k: v for k, v in row.items() if "episodes/" in k} for row in stored.rows]
    return {row["_step"]: values for row, values in zip(stored.rows, found, strict=True) if values}


@pytest.mark.parametrize("steps", [(None, None, None), (10, 20, 30)], ids=["rows", "step="])
def test_points_join_the_scripts_rows_and_cover_the_episodes_since_the_last(runs, run, due, steps):
    env = Market()
    trade(env, 2, 4, -5, 3)
    run.log({"loss": 0}, step=steps[0])
    due()
    run.log({"loss": 1}, step=steps[1])
    trade(env, 7)
    due()
    run.log({"loss": 2}, step=steps[2])
    stored = runs.finish(run)
    numbers = [0, 1, 2] if steps[0] is None else steps
    assert stored.metrics == [(number, {"loss": loss}) for loss, number in enumerate(numbers)]
    assert points(stored) == {
        numbers[1]: {
            "episodes/return": 3,
            "episodes/length": 2.5,
            "episodes/terms/reward_gain": 5.5,
            "episodes/terms/reward_fee": -2.5,
            "episodes/endings/time limit": 0.75,
            "episodes/endings/bankrupt": 0.25,
        },
        numbers[2]: {
            "episodes/return": 18,
            "episodes/length": 3,
            "episodes/terms/reward_gain": 21,
            "episodes/terms/reward_fee": -3,
            "episodes/endings/time limit": 1,
            "episodes/endings/bankrupt": 0,
        },
    }


def test_two_points_in_one_open_row_become_one(runs, run, due):
    env = Market()
    for gain in (2, 4):
        trade(env, gain)
        due()
        run.log({"loss": gain}, step=7)
    trade(env, 6)
    stored = runs.finish(run)
    assert (stored.metrics, stored.curve("episodes/return")) == ([(7, {"loss": 4})], [9])


@pytest.mark.once
def test_evaluation_success_failures_and_further_envs(runs, run):
    env = Walk()
    walk(env, info={"is_success": True})
    walk(env, info={"is_success": False})
    walk(env, fault="reward", at=2)
    walk(env, info={"is_success": False})
    with wandb_gym_bridge.evaluation():
        walk(Walk(), 5)
    slicing.flush(routing.routes().targets[0])
    trade(Market(), 2)
    (point,) = points(runs.finish(run)).values()
    assert point["episodes/success"] == pytest.approx(1 / 3)
    assert [point[f"episodes/endings/{each}"] for each in ("success", "failure")] == [0.25, 0.25]
    assert (point["eval/episodes/return"], point["episodes/Market/return"]) == (15, 3)
    assert "eval/episodes/success" not in point


@pytest.mark.once
def test_a_key_that_the_script_logs_stays_its_own_and_the_hints_cure_works(runs, said, due):
    wandb_gym_bridge.configure(quiet=False, record_envs="Walk")
    run = runs.init()
    walk(Walk())
    due()
    run.log({"episodes/return": -1})
    walk(Walk())
    stored = runs.finish(run)
    assert (stored.curve("episodes/return"), stored.curve("episodes/length")) == ([-1], [3, 3])
    assert stored.summary["episodes/return"] == -1
    assert "--no-curves" in said.one_warning()
    wandb_gym_bridge.configure(no_curves=True)
    run = runs.init()
    walk(Walk())
    run.log({"loss": 0})
    stored = runs.finish(run)
    assert (stored.metrics, points(stored)) == ([(0, {"loss": 0})], {})


def test_a_resumed_run_goes_on_with_its_curves_and_loses_no_step(runs, due):
    for step, gain in ((0, 2), (1, 4)):
        run = runs.init(id="curves-resumed", resume="allow")
        trade(Market(), gain)
        due()
        run.log({"loss": step}, step=step, commit=True)
        trade(Market(), 9)
        stored = runs.finish(run)
    assert stored.metrics == [(0, {"loss": 0}), (1, {"loss": 1})]
    assert (stored.curve("episodes/return"), stored.summary["episodes/return"]) == ([3, 9], 24)


@pytest.mark.once
def test_a_script_that_logs_nothing_gets_its_points_at_the_end(runs, run, monkeypatch):
    monkeypatch.setattr(curves, "POINT_SECONDS", 0)
    (target,) = routing.routes().targets
    for number, gain in enumerate((2, 4), 1):
        wandb_gym_bridge.set_step(100 * number)
        trade(Market(), gain)
        slicing.flush(target)
        wait_until(lambda number=number: len(target.curves._waiting) == number)
    stored = runs.finish(run)
    assert (stored.curve("global_step"), stored.curve("episodes/return")) == ([100, 200], [3, 9])


@pytest.mark.needs("tensorboard", "torch")
def test_under_tensorboard_sync_a_point_has_the_scripts_step(runs, due):
    from torch.utils.tensorboard import SummaryWriter

    run = runs.init(sync_tensorboard=True)
    with SummaryWriter("logs") as writer:
        for step, gain in ((100, 2), (200, 4)):
            trade(Market(), gain)
            writer.add_scalar("loss", 0, step)
            due()
            wait_until(lambda: not routing.routes().targets[0].curves.is_due())
    rows = [row for row in runs.finish(run).rows if "episodes/return" in row]
    assert [(row["global_step"], row["episodes/return"]) for row in rows] == [(100, 3), (200, 9)]


class Reach(Market):
    """It says what `self.says` holds for each day."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, self.says[self.day - 1]


def reach(env, *says):
    env.says = says
    trade(env, 1)


@pytest.mark.once
def test_success_is_that_at_the_last_step_and_success_once_appears_where_they_differ(
    runs, run, due
):
    env = Reach()
    yes, no = {"is_success": 1.0}, {"is_success": 0.0}
    for step, episodes in enumerate([[(no, no, yes)], [(no, yes, no), (no, no, no)], [(no,) * 3]]):
        for says in episodes:
            reach(env, *says)
        due()
        run.log({"loss": step})
    stored = runs.finish(run)
    assert stored.curve("episodes/success") == [1, 0, 0]
    assert stored.curve("episodes/success_once") == [0.5, 0]


@pytest.mark.once
def test_the_success_of_an_env_that_mentions_it_only_when_true_falls_to_0(runs, run, due):
    env = Reach()
    for last in ({"success": True}, {}):
        reach(env, {}, {}, last)
        due()
        run.log({"loss": 0})
    assert runs.finish(run).curve("episodes/success") == [1, 0]


@pytest.mark.once
def test_a_named_value_has_a_curve_and_a_fraction_is_no_verdict(runs, run):
    wandb_gym_bridge.configure(record_values=["succ*", "cost"])
    reach(Reach(), *({"success": 0.25, "cost": cost, "x": 7} for cost in (1, 0, 4)))
    (point,) = points(runs.finish(run)).values()
    assert point == {
        "episodes/return": 0,
        "episodes/length": 3,
        "episodes/values/success": 0.75,
        "episodes/values/cost": 5,
        "episodes/endings/time limit": 1,
    }


@pytest.mark.once
@pytest.mark.parametrize(("ranked", "best"), [("env", 15), ("agent", 6)])
def test_the_agents_return_has_a_curve_and_may_rank(runs, run, chosen, ranked, best):
    wandb_gym_bridge.configure(record_return=ranked, record_envs="Walk")
    env = gym.wrappers.TransformReward(Walk(), lambda reward: -reward)
    for reward in (3, 5, 2):
        walk(env, reward)
    (point,) = points(runs.finish(run)).values()
    assert (point["episodes/return"], point["episodes/agent_return"]) == (10, -10)
    assert [clip.episode_return for clip in chosen if clip.rank == "best"] == [best]


@pytest.mark.parametrize("has_steps", [False, True], ids=["rows", "step="])
def test_each_evaluation_is_a_point_in_the_row_that_follows_it(runs, run, has_steps):
    env = Market()
    for gain in (2, 4, 6):
        trade(env, gain + 1)
        with wandb_gym_bridge.evaluation():
            trade(env, gain, gain)
        run.log({"mine": 3 * (gain - 1)}, step=100 * gain if has_steps else None)
    rows = runs.finish(run).rows
    found = [(row["mine"], row["eval/episodes/return"], row["episodes/return"]) for row in rows]
    assert found == [(3, 3, 6), (9, 9, 12), (15, 15, 18)]


def test_a_point_waits_for_a_row_with_the_scripts_x_value_and_has_all_until_then(runs, run, due):
    env = Market()
    run.log({"global_step": 0})
    trade(env, 2)
    due()
    run.log({"loss": 0})
    trade(env, 4)
    run.log({"global_step": 6})
    rows = [row for row in runs.finish(run).rows if "episodes/return" in row]
    assert [(row["global_step"], row["episodes/return"]) for row in rows] == [(6, 6)]


@pytest.mark.once
def test_an_evaluation_in_workers_is_a_point_in_the_row_that_follows_it(runs, run):
    envs = gym.vector.AsyncVectorEnv([Market] * 2, context="fork")
    for gain in (2, 4, 6):
        with wandb_gym_bridge.evaluation():
            envs.reset()
            for _ in range(3):
                envs.step(np.array([[gain], [gain + 2]], np.float32))
        run.log({"mine": 3 * gain})
    envs.close()
    rows = runs.finish(run).rows
    assert [(row["mine"], row["eval/episodes/return"]) for row in rows] == [
        (6, 6),
        (12, 12),
        (18, 18),
    ]


@pytest.mark.once
@pytest.mark.parametrize("episodes", [1, 3])
def test_under_record_every_steps_any_seed_has_its_points_at_the_same_steps(runs, run, episodes):
    wandb_gym_bridge.configure(record_every_steps=100)
    env = Market()
    for step in range(40, 440, 40):
        trade(env, *[step // 40] * episodes)
        run.log({"global_step": step})
    rows = [row for row in runs.finish(run).rows if "episodes/return" in row]
    found = [(row["global_step"], row["episodes/return"]) for row in rows]
    assert found == [(120, 3), (200, 10.5), (320, 18), (400, 25.5)]


@pytest.mark.once
def test_an_evaluation_that_the_scripts_own_limit_ends_is_in_its_own_row(runs, run):
    env = Walk()
    for pay in (1, 2, 3):
        with wandb_gym_bridge.evaluation():
            walk(env, pay, steps=5, length=99)
        run.log({"mine": 5 * pay})
    rows = runs.finish(run).rows
    assert [(row["mine"], row["eval/episodes/return"]) for row in rows] == [
        (5, 5),
        (10, 10),
        (15, 15),
    ]


@pytest.mark.needs("tensorboard", "torch")
def test_a_trainer_that_writes_its_events_seldom_has_only_earlier_episodes_in_a_point(runs):
    from torch.utils.tensorboard import SummaryWriter

    wandb_gym_bridge.configure(record_every_steps=100)
    run = runs.init(sync_tensorboard=True)
    (target,) = routing.routes().targets
    with SummaryWriter("logs") as writer:
        trade(Market(), 2)
        for step, gain in ((100, 4), (200, 6)):
            writer.add_scalar("loss", 0, step)
            trade(Market(), gain)
            slicing.flush(target)
            wait_until(lambda step=step: target.curves._last_step == step)
        writer.add_scalar("loss", 0, 300)
    rows = [row for row in runs.finish(run).rows if "episodes/return" in row]
    found = [(row["global_step"], row["episodes/return"]) for row in rows]
    assert found == [(100, 3), (200, 9), (300, 15)]


@pytest.mark.once
def test_a_script_that_logs_nothing_has_its_points_at_the_ends_of_record_every_steps(runs, run):
    wandb_gym_bridge.configure(record_every_steps=100)
    for gain, step in enumerate((30, 90, 130, 170, 230), 2):
        wandb_gym_bridge.set_step(step)
        trade(Market(), gain)
    stored = runs.finish(run)
    assert stored.curve("global_step") == [100, 200, 230]
    assert stored.curve("episodes/return") == [4.5, 10.5, 15]


@pytest.mark.once
def test_a_script_that_logs_at_each_step_of_an_evaluation_has_only_whole_ones_in_its_points(
    runs, run
):
    env = Walk()
    for pay in (1, 2):
        env.reset(options={"length": 5})
        for _ in range(5):
            with wandb_gym_bridge.evaluation():
                env.step(np.array([pay], np.float32))
            run.log({"pay": pay})
    assert runs.finish(run).curve("eval/episodes/return") == [5, 10]


@pytest.mark.once
def test_what_a_vector_env_leaves_of_an_evaluation_is_in_no_mean(runs, run):
    envs = gym.vector.SyncVectorEnv([Walk] * 4)
    with wandb_gym_bridge.evaluation():
        for _ in range(2):
            walk(envs.envs[0], length=9)
        envs.reset(options={"length": 9})
        for _ in range(3):
            envs.step(np.ones((4, 1)))
    run.log({"mine": 9})
    assert runs.finish(run).curve("eval/episodes/return") == [9]
