"""Which episodes there is time to film."""

import contextlib
import itertools

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._core.clip import Origin
from wandb_gym_bridge._record.filming import budget
from wandb_gym_bridge._transport import routing
from wandb_gym_bridge._transport.link import Link

from .envs import Walk, attempt, by_key, cells, filmed, own, shown, traced, walk


def train(env, clock, seconds, length=9):
    """Each episode's own steps take a second."""
    end = clock.now + seconds
    while clock.now < end:
        walk(env, length=length)
        clock.now += 1


def evaluate(env, clock, episodes):
    for _ in range(episodes):
        walk(env, length=9)
        clock.now += 0.01


def test_a_short_script_has_every_episode(clock):
    env, traces = traced()
    clock.cost = 0.01
    for _ in range(45):
        walk(env, length=9)
    assert [cells(trace) for trace in traces] == [list(range(10))] * 45


@pytest.mark.parametrize("percent", [0, 1, None, 20])
def test_after_its_free_seconds_filming_takes_its_percent_evenly(clock, percent):
    wandb_gym_bridge.configure(record_budget=percent)
    env, traces = traced()
    clock.cost = 0.05
    train(env, clock, 1000)
    share = 0.03 if percent is None else percent / 100
    assert clock.spent == pytest.approx(5 + share * clock.now, abs=1)
    gaps = np.diff([trace.episode for trace in traces[-10:]])
    assert gaps.max() - gaps.min() <= 1


def test_at_100_every_step_of_every_episode_is_filmed(clock):
    wandb_gym_bridge.configure(record_budget=100)
    env, traces = traced()
    clock.cost = 2
    train(env, clock, 200)
    assert [cells(trace) for trace in traces] == [list(range(10))] * 10


def test_evaluation_has_the_first_claim_and_leaves_training_some(clock):
    env, traces = traced()
    clock.cost = 0.05
    for _ in range(10):
        train(env, clock, 100)
        evaluate(env, clock, 10)
    phases = [trace.is_evaluation for trace in traces]
    assert [phase for phase, _ in itertools.groupby(phases)] == [False, True] * 10
    assert clock.spent < 5 + 0.03 * clock.now + 2


def test_a_cheap_env_leaves_time_for_a_dear_one(clock):
    (cheap, _), (dear, traces) = traced(), own(Walk)
    for _ in range(1000):
        for env, clock.cost in ((dear, 0.2), (cheap, 0.01)):
            train(env, clock, 0.5)
    assert traces[-1].episode > 800


def test_a_slow_episode_is_filmed_in_part_and_later_ones_at_every_kth_step(clock):
    env, traces = traced(fps=4)
    clock.cost = 0.25
    for _ in range(2):
        walk(env, length=50)
        clock.now += 1000
    assert list(filmed(traces[0])) == list(range(27))
    assert list(filmed(traces[1])) == [*range(0, 50, 3), 50]
    assert cells(traces[1]) == [step % 25 for step in filmed(traces[1])]
    assert attempt(traces[0]).note == "showing steps 0-26"
    rendered = attempt(traces[1])
    assert (rendered.note, rendered.seconds) == ("one frame for every 3 steps", 51 / 4)
    with open("video.mp4", "rb") as video:
        assert shown(video.read()) == [*(step // 3 * 3 % 25 for step in range(50)), 0]


def test_of_many_envs_a_few_are_filmed_and_each_episode_to_its_end(clock):
    clock.cost = 1e-3
    followed = [traced() for _ in range(64)]
    for _ in range(4):
        for env, _ in followed:
            env.reset(options={"length": 100})
        for _, (env, _) in itertools.product(range(100), followed):
            clock.now += 1e-3
            env.step(np.ones(1))
    assert {len(trace.states) for _, traces in followed for trace in traces} == {101}
    assert sum(bool(traces) for _, traces in followed) == budget.MAX_ENVS
    assert clock.spent < 5 + 0.03 * clock.now


def test_envs_that_are_no_longer_stepped_make_room(clock):
    followed = [traced() for _ in range(budget.MAX_ENVS + 1)]
    for env, _ in followed:
        walk(env)
    train(env, clock, 100)
    assert followed[-1][1]


def test_the_workers_of_a_vector_env_share_one_budget(clock, monkeypatch):
    link = Link((), Origin.here(), {}, worker=1, workers=4)
    monkeypatch.setattr(routing, "own_link", lambda: link)
    clock.cost = 0.05
    train(traced()[0], clock, 2000)
    assert clock.spent == pytest.approx(5 + 0.03 / 4 * clock.now, abs=1.5)


@pytest.mark.parametrize(
    ("fault", "note"),
    [("observation", "NaN in the observation"), ("raise", "ZeroDivisionError in step")],
)
def test_a_failure_that_was_not_filmed_shows_its_last_state_under_its_true_step(clock, fault, note):
    env, traces = traced()
    clock.cost = 1
    walk(env)
    with contextlib.suppress(ZeroDivisionError):
        walk(env, length=9, fault=fault, at=5)
    assert (traces[1].cause, list(filmed(traces[1])), cells(traces[1])) == (note, [5], [5])


def test_a_render_that_raises_for_a_nan_costs_only_that_picture(clock):
    env, traces = own(Walk, render=lambda self: np.eye(8) + 0 // (5 - self.steps))
    clock.cost = 1
    walk(env)
    walk(env, length=9, fault="reward", at=5)
    clock.now += 1000
    walk(env)
    assert [trace.episode for trace in traces] == [0, 2]


@pytest.mark.once
def test_where_the_best_was_not_filmed_the_caption_says_so_and_the_hint_is_the_cure(
    runs, clock, said
):
    def best_caption():
        run = runs.init()
        env = Walk()
        for pay in (2, 1, 9):
            walk(env, pay)
        return by_key(runs.finish(run).videos, lambda each: each.caption)["videos/best"][0]

    wandb_gym_bridge.configure(record=True, record_envs="Walk")
    clock.cost = 0.6
    assert best_caption().endswith("the best had return 27 and no picture, return 6")
    assert "configure(record_budget=100)" in said.one_warning()
    wandb_gym_bridge.configure(record_budget=100)
    assert best_caption().endswith("terminated, return 27")
