import math
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._sources.episodes.candidates import LocalCandidates, entries
from wandb_gym_bridge._sources.episodes.selection import EpisodeSelector
from wandb_gym_bridge._sources.episodes.trace import Recipe, Trace
from wandb_gym_bridge._transport.outbox import Outbox

pytestmark = pytest.mark.once


class Job:
    """Three workers and their director."""

    def __init__(self):
        self.outbox, self.jobs = Outbox.new(".", "project/id"), []
        self.workers = [LocalCandidates(self.outbox) for _ in range(3)]
        self.selector = EpisodeSelector(self.outbox, self.jobs.append)

    def play(self, score, worker=0, ending="whole", failure=""):
        recipe = Recipe("Any-v0", "", b"", False)
        trace = Trace(recipe, 0, None, 0, episode_return=score, ending=ending, failure=failure)
        self.workers[worker].offer(trace)

    def poll(self, close=True):
        self.jobs.clear()
        self.selector.poll(0 if close else math.inf)
        return [(each.rank, pickle.loads(each.trace).episode_return) for each in self.jobs]


episodes = st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(0, 2)), min_size=2, max_size=20)


@given(st.lists(episodes, min_size=1, max_size=3))
def test_each_window_gives_the_best_and_worst_of_all_workers(windows):
    job = Job()
    for number, window in enumerate(windows):
        for score, worker in window:
            job.play(score, worker)
        assert len(entries(job.outbox)) <= 3 * 3
        scores = [score for score, _ in window]
        first = [(None, scores[0])] * (number == 0)
        assert job.poll() == [*first, ("best", max(scores)), ("worst", min(scores))]
        assert not entries(job.outbox)


def test_the_first_episode_is_filmed_at_once_and_a_lone_one_once():
    job = Job()
    job.play(5.0)
    assert job.poll(close=False) == [(None, 5)]
    assert job.poll() == []
    job.play(7.0, worker=1)
    assert job.poll(close=False) == []
    assert job.poll() == [("best", 7)]


def test_a_part_of_an_episode_competes_only_with_parts():
    job = Job()
    for score, ending in ((5.0, "whole"), (1.0, "cut"), (9.0, "whole")):
        job.play(score, ending=ending)
    assert job.poll()[1:] == [("best", 9), ("worst", 5)]
    for score, ending in ((2.0, "cut"), (3.0, "cut"), (0.0, "unfinished")):
        job.play(score, ending=ending)
    assert job.poll() == [("best", 3), ("worst", 2)]


def test_a_window_films_each_cause_of_failure_once():
    job = Job()
    for worker, cause in enumerate(["NaN in the action", "NaN in the action", "OSError in step"]):
        job.play(float(worker), worker, ending="failure", failure=cause)
    assert job.poll() == [("failure", 0), ("failure", 2)]
    job.play(4.0, ending="failure", failure="NaN in the action")
    assert job.poll() == [("failure", 4)]


def test_a_tape_has_the_training_step_at_which_it_ended():
    job = Job()
    job.play(9.0)
    for step, score in ((100, 1.0), (200, 3.0)):
        wandb_gym_bridge.set_step(step)
        job.play(score)
    job.poll()
    assert [each.global_step for each in job.jobs] == [None, None, 100]
