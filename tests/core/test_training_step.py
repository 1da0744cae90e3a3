import numpy as np
import pytest

from wandb_gym_bridge import set_step
from wandb_gym_bridge._core import training_step
from wandb_gym_bridge._core.clip import clock


@pytest.fixture
def progress():
    return training_step.progress()


@pytest.mark.parametrize(
    ("value", "step"),
    [(np.array([5]), 5), (np.float32(5), 5), (np.array([5, 6]), None), (5.5, None), ("5", None)],
)
def test_a_logged_step_is_any_one_whole_number(progress, value, step):
    training_step.logged(value)
    assert progress.current() == step


def test_a_logged_step_far_below_the_env_steps_is_not_believed(progress):
    training_step.logged(30)
    assert (progress.at(clock(), 120), progress.at(clock(), 30_000)) == (30, None)
    set_step(31)
    assert progress.at(clock(), 30_000) == 31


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


def test_env_steps_are_placed_on_the_logged_curve(progress):
    """The script counts frames, at a skip of 4, and this job began at 1000."""
    assert progress.on_curve(5) is None
    for progress.env_steps in (100, 200):
        training_step.logged(1000 + 4 * progress.env_steps)
    placed = [progress.on_curve(steps) for steps in (5, 100, 150, 197, 260)]
    assert placed == [1020, 1400, 1600, 1788, 2040]
    assert progress.on_curve(197, envs=4) == 1800  # the row that followed its vector step
