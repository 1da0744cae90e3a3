"""What a job leaves on disk."""

import gc
import itertools
import os
import random
import tracemalloc

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process import curves, kept
from wandb_gym_bridge._record.traces.trace import PIECE_BYTES

from . import jobs
from .jobs import Job
from .truth import Kept

pytestmark = pytest.mark.once


def sizes(job):
    return [path.stat().st_size for path in job.folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("workers", "rounds"), [(1, 672), (64, 24)])
def test_over_a_week_the_disk_the_files_and_the_memory_stay_flat(mocker, workers, rounds):
    mocker.patch.object(kept, "MAX_FILES", 40)
    now, week = [0.0], 7 * 24 * 3600
    mocker.patch.object(kept, "MAX_ROWS", 600)
    mocker.patch.object(curves, "_MAX_UNJUDGED", 20)
    mocker.patch.object(kept, "MAX_DETAILS", 150)
    mocker.patch.object(jobs, "clock", lambda: round(now[0] * 1e9))
    job, generator, scores, usage = Job(workers), random.Random(0), [], []
    tracemalloc.start()
    for number in range(rounds):
        for worker, _ in itertools.product(range(workers), range(2)):
            now[0] += week / rounds / workers / 2
            job.play(
                score := generator.random(), worker, states=[(generator.randbytes(2000), 0, None)]
            )
            scores = [min([score, *scores]), max([score, *scores])]
        job.poll()
        if number in (rounds // 2, rounds - 1):
            gc.collect()
            usage.append((len(job.files), sum(sizes(job)), tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    assert usage[1] == pytest.approx(usage[0], rel=0.25)
    stretches, episodes = job.slices(), job.kept()
    assert len(stretches) == 40
    assert max(each.ended - each.began for each in stretches) < 2.5e9 * week / 40
    assert sum(each.table.count.sum() for each in stretches) == job.episodes
    assert {0, job.episodes - 1} < {each.episode for each in episodes}
    assert set(scores) < {each.episode_return for each in episodes}


def test_slow_episodes_are_all_kept():
    job = Job()
    for score in range(20):
        job.play(float(score))
        job.poll()
    assert [each.episode_return for each in job.kept()] == list(range(20))


def test_the_megabytes_limit_all_but_the_model_and_spare_the_first_and_the_failures(monkeypatch):
    monkeypatch.setattr(kept, "PIECE_SECONDS", 0)
    wandb_gym_bridge.configure(keep_megabytes=0.9)
    job, model = Job(), os.urandom(3 * PIECE_BYTES)
    for number in range(40):
        ending = "failure" if number == 7 else "whole"
        texture = os.urandom(50_000)
        job.play(
            number % 5.0,
            ending=ending,
            states=[(os.urandom(20_000), 0, None)],
            large=model + texture,
        )
        job.poll()
    job.selector.kept.close()
    assert 0.6e6 < sum(sizes(job)) - len(model + texture) <= 0.9e6
    assert {0, 7, 39} < {each.episode for each in job.kept()}
    named = {name for each in job.kept() for name in each.piece_names}
    assert named == set(os.listdir(job.folder / "pieces"))


def test_an_episode_that_passes_the_limit_alone_keeps_only_its_numbers(said):
    wandb_gym_bridge.configure(keep_megabytes=0.01)
    job = Job()
    job.play(1.0, states=[(os.urandom(20_000), 0, None)])
    assert job.poll() == [(None, 1)]
    assert [(each.score, each.has_picture) for each in Kept(job.folder).episodes] == [(1, False)]
    assert sum(sizes(job)) < 10_000
    assert "keep_megabytes=0.01" in said.one_warning()


def test_with_no_megabytes_nothing_stays():
    wandb_gym_bridge.configure(keep_megabytes=0)
    job = Job()
    job.play(1.0, large=b"a model")
    assert job.poll() == [(None, 1)]
    assert list((job.folder / "pieces").iterdir())  # for the video that waits
    job.selector.kept.close()
    assert not job.folder.exists()
