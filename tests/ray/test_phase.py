"""A task or an actor's method takes the phase of whoever calls it."""

import pytest
import ray

from .kept import Kept
from .test_record import Player, recording, task  # noqa: F401

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver", "recording")]


@pytest.mark.parametrize("kind", ["actor", "task"])
def test_a_call_that_an_evaluation_makes_is_evaluation(runs, run, kind):
    player = Player.remote()
    rollout = player.play if kind == "actor" else task

    def evaluate():
        ray.get(rollout.remote(100))

    ray.get(rollout.remote(2))
    evaluate()
    ray.get(rollout.remote(4))
    runs.finish(run)
    Kept().assert_has([2, 4])
    Kept().assert_has([100], is_evaluation=True)


def test_other_actors_go_on_training_meanwhile(runs, run):
    judged, learner = Player.remote(), Player.remote()

    def evaluate():
        return judged.play.remote(100)

    ray.get([evaluate(), learner.play.remote(2)])
    runs.finish(run)
    Kept().assert_has([2])
    Kept().assert_has([100], is_evaluation=True)
