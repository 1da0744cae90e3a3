"""Once TorchRL's collector has begun, an env that is stepped outside it is being evaluated."""

import pytest

from .test_phase import tallies  # noqa: F401

pytestmark = pytest.mark.needs("torchrl")


def pendulum(limit):
    from torchrl.envs import GymEnv

    return GymEnv("Pendulum-v1", max_episode_steps=limit)


def in_a_worker(limit):
    from torchrl.envs import ParallelEnv

    return ParallelEnv(1, lambda: pendulum(limit), mp_start_method="fork")


@pytest.fixture
def counts(tallies):  # noqa: F811
    """Call it to end the run, for the episodes of training and of evaluation."""
    return lambda: [count for count, _ in tallies()]


@pytest.mark.parametrize("make", [pendulum, in_a_worker])
def test_an_inline_rollout_of_another_env(counts, make):
    from torchrl.collectors import Collector

    def train():
        for _ in collector:
            judged.rollout(7)

    judged = make(7)
    collector = Collector(make(5), frames_per_batch=10, total_frames=30)
    train()
    collector.shutdown()
    judged.close()
    assert counts() == [6, 3]


def test_a_collector_whose_envs_are_all_in_its_workers(counts):
    from torchrl.collectors import MultiSyncCollector

    collector = MultiSyncCollector([lambda: pendulum(5)], frames_per_batch=10, total_frames=30)
    judged = pendulum(7)
    for _ in collector:
        judged.rollout(7)
    collector.shutdown()
    assert counts() == [6, 3]


def test_a_loop_that_goes_on_with_the_collectors_env_is_training(counts):
    from torchrl.collectors import Collector

    env = pendulum(5)
    list(Collector(env, frames_per_batch=10, total_frames=10))
    env.rollout(5)
    assert counts() == [3, 0]


def test_a_collector_that_evaluates_says_nothing_of_other_envs(counts):
    from torchrl.collectors import Collector

    def evaluate():
        list(Collector(pendulum(7), frames_per_batch=7, total_frames=7))

    evaluate()
    env = pendulum(5)
    env.rollout(5)
    env.rollout(5)
    assert counts() == [2, 1]
