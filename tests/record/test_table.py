"""A row for every episode, and what becomes of them in a long run."""

import json
import random
import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._core.ranking import best_and_worst
from wandb_gym_bridge._record.episodes import contenders
from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.table import Table
from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.episodes.terms import Formula, Term
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._record.run_process import kept
from wandb_gym_bridge._record.storage import slice_file, table_file

from ..support.kept import render
from .jobs import Job
from .truth import Kept

pytestmark = pytest.mark.once


def made_up(count, seed):
    chance = random.Random(seed)
    formulas = [Formula((Term("x", "x", weight),)).text for weight in (1.0, 2.0)]
    for number in range(count):
        success_step = chance.choice([None, 1])
        yield Episode(
            "Env",
            number,
            clock=number,
            global_step=number // 7,
            steps=chance.randint(1, 9),
            episode_return=float(chance.randint(-20, 20)),
            seen_return=chance.choice([None, chance.random()]),
            success=bool(success_step) and chance.random() < 0.5,
            success_step=success_step,
            ending=chance.choice(["whole", "whole", "whole", "cut", "failure", "unfinished"]),
            cause=chance.choice(["terminated", "truncated"]),
            reason=chance.choice(["", "lava"]),
            sums={"x": chance.random(), **chance.choice([{}, {"y": 1.0}])},
            formula=formulas[number > count // 2],
        )


@settings(max_examples=25)
@given(count=st.integers(20, 900), most=st.integers(2, 400), seed=st.integers(0, 999))
def test_merged_rows_have_the_same_counts_means_shares_and_winners(count, most, seed):
    rows = Slice.of(list(made_up(count, seed))).with_details_of([]).judged()
    merged = rows.within(most).within(most // 2)
    assert len(merged) < len(rows) or count < 400
    before, after = Tally.of(rows.table), Tally.of(merged.table)
    assert merged.table.count.sum() == count
    assert (after.count, after.least, after.most) == (before.count, before.least, before.most)
    assert after.curves(after) == pytest.approx(before.curves(before))
    for role in ("best", "worst"):
        assert merged.rivals().winners()[role].merit == rows.rivals().winners()[role].merit


@settings(max_examples=25)
@given(count=st.integers(1, 60), seed=st.integers(0, 999))
def test_a_table_ranks_and_describes_episodes_as_they_do_themselves(count, seed):
    episodes = list(made_up(count, seed))
    rows = Slice.of(episodes)
    rows.table = table_file.unpacked(table_file.packed(rows.table))
    true = {"last": episodes[-1], **best_and_worst(episodes, lambda each: each.merit)}
    assert {role: each.id for role, each in rows.winners().items()} == {
        role: each.id for role, each in true.items()
    }
    for ours, own in zip(rows.episodes(), episodes, strict=True):
        assert {**vars(ours), "no_picture": ""} == vars(own)


def test_each_evaluation_keeps_its_own_rows():
    episodes = [
        Episode("Env", clock=n, global_step=n // 100, episode_return=n // 100, ending="whole")
        for n in range(1000)
    ]
    merged = Slice.of(episodes).with_details_of([]).within(200)
    assert len(merged) <= 100
    assert merged.table.score.tolist() == merged.table.step.tolist()


def test_200000_episodes_with_ten_numbers_each_stay_unmerged():
    job, chance = Job(), np.random.default_rng(0)
    job.play(0.0)
    job.poll()
    for part in range(20):
        table = Table.made(
            10_000,
            {f"number {name}": chance.random(10_000) for name in range(10)},
            id=[chance.bytes(12).hex() for _ in range(10_000)],
            clock=10**15 + 10**11 * part + chance.integers(1, 10**6, 10_000).cumsum(),
            episode_return=chance.random(10_000),
            steps=chance.integers(1, 1000, 10_000),
            ending="whole",
        )
        job.workers[0].offer_rows(Slice("Any-v0", False, table))
        job.poll()
    counts = np.concatenate([slice_file.read(path).slice.table.count for path in job.files])
    assert (len(counts), counts.max()) == (200_001, 1)


def cartpoles(runs, episodes):
    """A random policy's, but for one good episode. Gives each one's step and return."""
    wandb_gym_bridge.configure(record=True)
    run = runs.init(mode="offline")
    env, chance, log = gym.make("CartPole-v1", max_episode_steps=300), random.Random(0), [(0, 0)]
    for number in range(episodes):
        observation, steps, is_over = env.reset(seed=number)[0], 0, False
        while not is_over:
            balancing = int(observation[2] + 0.3 * observation[3] > 0)
            observation, _, *ends, _ = env.step(balancing if number == 190 else chance.randrange(2))
            steps, is_over = steps + 1, any(ends)
        log.append((log[-1][0] + steps, steps))
        run.log({"global_step": log[-1][0]})
    runs.finish(run)
    return log[1:]


def listed(*arguments):
    return json.loads(render("--json", *arguments).splitlines()[-1])


def test_a_short_run_lists_every_episode_with_its_picture_and_has_a_ranges_true_worst(runs, chosen):
    log = cartpoles(runs, 400)
    assert [(each["step"], each["return"]) for each in listed()] == log
    assert {(e["has_picture"], e["is_counted"], e["count"]) for e in listed()} == {(True, True, 1)}
    (worst,) = listed("--worst", "--step", "4000:5000")
    assert worst["return"] == min(score for step, score in log if 4000 <= step <= 5000)


def test_a_fast_run_has_every_row_and_names_a_worst_that_has_no_picture(runs, chosen, monkeypatch):
    monkeypatch.setattr(contenders.SpareTime, "pays_for", lambda *_: False)
    log = cartpoles(runs, 400)
    rows = listed()
    assert [(each["step"], each["return"]) for each in rows] == log
    assert sum(each["has_picture"] for each in rows) < 100
    lost = next(each for each in rows if not each["has_picture"])
    said = render("--id", lost["id"])
    assert "has no picture. Its picture was not kept" in said


def test_merged_rows_are_listed_with_their_counts(runs, chosen, monkeypatch):
    monkeypatch.setattr(kept, "MAX_ROWS", 100)
    log = cartpoles(runs, 400)
    rows = listed()
    assert len(rows) <= 100
    assert sum(each["count"] for each in rows) == 400
    assert sum(each["count"] * each["return"] for each in rows) == pytest.approx(log[-1][0])
    assert listed("--worst")[0]["return"] == min(score for _, score in log)
    assert "means of " in render("--list")


def test_the_last_is_the_last_though_the_clock_steps_back(mocker):
    hours = iter([2, 3, 1])
    mocker.patch.object(slicing, "time", wraps=time).time = lambda: 3600.0 * next(hours)
    job = Job(workers=1)
    for score in (1.0, 2.0, 3.0):
        job.play(score)
    assert job.poll()[1] == (None, 3)
    assert Kept(job.folder).scores["last"] == 3


def test_a_caption_gives_no_count_while_some_episodes_cannot_be_written(mocker, said):
    job = Job(workers=1)
    mocker.patch.object(slicing, "open_writer", return_value=job.workers[0])
    for score in (1.0, 2.0, 3.0):
        job.play(score)
    job.poll(close=False)
    job.play(4.0)
    mocker.patch.object(slice_file, "write", side_effect=OSError(28, "No space left on device"))
    assert job.poll()[0] == (None, 3)
    assert "one of" not in job.chosen[0].clip.note
    assert "The disk is full" in said.one_warning()
