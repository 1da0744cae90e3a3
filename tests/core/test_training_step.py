import time

import numpy as np
import pytest

from wandb_gym_bridge import set_step
from wandb_gym_bridge._core import training_step
from wandb_gym_bridge._core.clip import clock
from wandb_gym_bridge._core.training_step import Step


@pytest.fixture
def progress():
    return training_step.progress()


@pytest.mark.parametrize(
    ("value", "step"),
    [(np.array([5]), 5), (np.float32(5), 5), (np.array([5, 6]), None), (5.5, None), ("5", None)],
)
def test_a_logged_step_is_any_one_whole_number(progress, value, step):
    progress.row_logged(value)
    assert progress.current() == step


def test_a_moment_has_the_step_of_the_first_row_at_or_after_it(progress):
    moments = []
    for step in (30, 30, 90):
        moments.append(clock())
        progress.row_logged(step)
    moments.append(clock())
    steps = [Step(30), Step(30), Step(90), Step(after=90, is_final=False)]
    assert list(map(progress.step_at, moments)) == steps


def test_set_step_holds_until_the_next_and_goes_before_any_row(progress):
    set_step(31)
    moment = clock()
    progress.row_logged(500)
    set_step(32)
    assert progress.step_at(moment) == Step(31)


def test_the_step_argument_counts_unless_wandb_discards_it_or_there_is_a_global_step(progress):
    moment = clock()
    progress.row_logged(None, step=1000)
    later = clock()
    progress.row_logged(None, step=3)
    progress.row_logged(50_000, step=1001)
    last = clock()
    progress.row_logged(None, step=1002)
    found = [progress.step_at(each).number for each in (moment, later, last)]
    assert found == [1000, 50_000, None]


def test_a_moment_that_is_forgotten_has_no_step(progress, monkeypatch):
    monkeypatch.setattr(training_step, "MARKS", 5)
    moment = clock()
    for step in range(20):
        progress.row_logged(step)
    assert progress.step_at(moment) == Step()


def test_a_row_that_wandb_made_late_counts_from_its_events_time(progress):
    before = clock() - 10**10
    moment = clock()
    progress.tensorboard_row(100, time.time() - 5)
    assert (progress.step_at(before).number, progress.step_at(moment).number) == (100, None)


@pytest.mark.needs("tensorboard", "torch")
def test_tags_that_count_epochs_do_not_give_the_step(progress):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("logs") as writer:
        for epoch in (1, 2):
            writer.add_scalar("train/return", 0, epoch * 5000)
            writer.add_scalar("info/epoch", 0, epoch)
            assert progress.current() == epoch * 5000
        writer.add_scalar("train/return", 0, 10)  # a second training, in the same run
    assert progress.current() == 10


@pytest.mark.needs("sb3-contrib")
def test_an_algorithm_that_sets_up_its_own_learning(progress):
    from sb3_contrib import RecurrentPPO

    model = RecurrentPPO("MlpLstmPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1)
    model.learn(8)
    assert progress.current() == 8
