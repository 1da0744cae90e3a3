import os
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process import windows
from wandb_gym_bridge._record.storage import slice_file

from .jobs import Job

pytestmark = pytest.mark.once


episodes = st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(0, 2)), min_size=2, max_size=20)


@given(st.lists(episodes, min_size=1, max_size=3))
def test_each_window_gives_the_latest_best_and_worst_of_all_workers(played):
    job = Job()
    for number, window in enumerate(played):
        for score, worker in window:
            job.play(score, worker)
        scores = [score for score, _ in window]
        timeline = [(None, scores[0])] * (number == 0) + [(None, scores[-1])]
        worst = [("worst", min(scores))] if min(scores) < max(scores) else []
        assert job.poll() == [*timeline, ("best", max(scores)), *worst]


def test_the_first_episode_is_rendered_at_once_and_a_lone_one_once():
    job = Job()
    job.play(5.0)
    assert job.poll(close=False) == [(None, 5)]
    assert job.poll() == []
    job.play(7.0, worker=1)
    assert job.poll(close=False) == []
    assert job.poll() == [(None, 7), ("best", 7)]
    assert job.chosen[0].request is job.chosen[1].request


def test_a_tie_goes_to_the_newer_episode():
    job = Job()
    for number, score in enumerate([9.0, 500.0, 9.0, 500.0, 500.0, 20.0]):
        job.play(score, worker=number % 2)
    assert job.poll(field="episode") == [(None, 0), (None, 5), ("best", 4), ("worst", 2)]


def test_success_ranks_above_return():
    job = Job()
    for score, success in ((1.0, True), (9.0, False), (5.0, False), (0.0, True)):
        job.play(score, success=success)
    assert job.poll()[2:] == [("best", 1), ("worst", 5)]


def test_a_part_of_an_episode_competes_only_with_parts():
    job = Job()
    for score, ending in ((5.0, "whole"), (1.0, "cut"), (9.0, "whole")):
        job.play(score, ending=ending, steps=9 if ending == "whole" else 1)
    assert job.poll()[1:] == [(None, 9), ("best", 9), ("worst", 5)]
    for score, ending in ((2.0, "cut"), (3.0, "cut"), (0.0, "unfinished")):
        job.play(score, ending=ending)
    assert job.poll() == [(None, 3), ("best", 3), ("worst", 2)]


def test_an_unfinished_episode_counts_only_if_it_is_the_first():
    job = Job()
    for expected in ([(None, 1)], []):
        job.play(1.0, ending="unfinished")
        assert job.poll() == expected


def test_each_env_id_has_its_own_ranking_up_to_a_cap(said):
    job = Job()
    for number in range(50):
        for score in (100.0 * number, 100.0 * number + 1):
            job.play(score, name=f"suite/Task{number}-v0")
    ranks = dict(job.poll())
    assert (ranks["best"], ranks["suite_Task1_v0/best"], ranks["suite_Task1_v0"]) == (1, 101, 101)
    assert len(ranks) == 3 * windows.MAX_ENVS
    assert "first 4 envs of a run, so suite/Task4-v0" in said.one_warning()


def test_a_window_renders_each_cause_of_failure_once():
    job = Job()
    for worker, cause in enumerate(["NaN in the action", "NaN in the action", "OSError in step"]):
        job.play(float(worker), worker, ending="failure", cause=cause)
    assert job.poll() == [("failure", 0), ("failure", 2)]
    job.play(4.0, ending="failure", cause="NaN in the action")
    assert job.poll() == [("failure", 4)]


def test_two_causes_of_failure_in_one_process_give_two_videos():
    job = Job()
    for score, cause in ((1.0, "NaN in the action"), (2.0, "OSError in step"), (3.0, "KeyError")):
        job.play(score, ending="failure", cause=cause)
    assert job.poll() == [("failure", 1), ("failure", 2), ("failure", 3)]


def test_a_trace_has_the_training_step_at_which_it_ended():
    job = Job()
    job.play(9.0)
    for step, score in ((100, 1.0), (200, 3.0)):
        wandb_gym_bridge.set_step(step)
        job.play(score)
    wandb_gym_bridge.set_step(300)
    job.poll()
    labels = ["env step 1", "training step 200", "env step 1", "training step 100"]
    assert [each.request.episode.step_label for each in job.chosen] == labels


@pytest.mark.parametrize("envs", [1, windows.MAX_ENVS])
def test_a_week_of_default_windows_gives_under_1000_files(envs):
    age, files = 0, 2 * envs  # the first episode, and progress
    while age < 7 * 24 * 3600:
        age += windows.default_window(age, envs)
        files += 3 * envs + windows.MAX_FAILURES
    assert files < 1000
    assert windows.default_window(600, envs) == 300


def test_the_first_windows_are_short_so_that_a_killed_job_has_shown_something():
    lengths = []
    for _ in range(6):
        lengths.append(windows.default_window(sum(lengths), 1))
    assert lengths == [30, 60, 120, 240, 300, 300]


def test_after_a_full_disk_it_recovers(said, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    job = Job()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        job.play(9.0)
        assert job.poll() == []
    assert "The disk is full" in said.one_warning()
    job.play(1.0)
    assert job.poll() == [(None, 9), (None, 1), ("best", 9), ("worst", 1)]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="file owners")
def test_only_their_owner_can_read_kept_episodes():
    job = Job()
    job.play(1.0)
    job.poll()
    paths = [job.folder, *job.folder.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in paths} == {0}


def test_a_goal_that_was_left_again_ranks_between_success_and_none():
    job = Job()
    for score, success, step in ((9.0, False, None), (5.0, False, 37), (7.0, False, None)):
        job.play(score, success=success, success_step=step)
    assert job.poll(field="outcome")[2] == ("best", "succeeded at step 37")
    job.play(5.0, success=False, success_step=3)
    job.play(1.0, success=True, success_step=9)
    assert job.poll()[1:] == [("best", 1), ("worst", 5)]


def test_a_timeline_caption_describes_all_of_its_window():
    job = Job()
    for number in range(10):
        job.play(float(number), worker=number % 3, success=number > 6, steps=9)
    job.play(100.0, ending="cut")
    job.poll()
    assert job.chosen[1].clip.note.endswith(", one of 10 with mean return 4.5 and 30% success")


def test_windows_end_by_the_step_however_fast_the_steps_come():
    wandb_gym_bridge.configure(record_every_steps=100)
    job = Job()
    for step in range(30, 420, 30):
        wandb_gym_bridge.set_step(step)
        job.play(float(step))
    assert [score for rank, score in job.poll() if rank is None] == [30, 90, 180, 300]
    job.selector.finish()
    assert job.chosen[-3].request.episode.global_step == 390


def test_windows_end_by_the_step_of_the_row_that_each_episode_counts_toward():
    wandb_gym_bridge.configure(record_every_steps=100)
    job = Job(workers=1)
    job.progress.row_logged(0)
    for step in range(30, 420, 30):
        job.play(float(step))
        if step == 120:
            job.poll()  # which writes it before its row
            shown = [each.request.episode.score for each in job.chosen if each.clip.rank is None]
        job.progress.row_logged(step)
    assert shown + [score for rank, score in job.poll() if rank is None] == [30, 90, 180, 300]


def test_a_kept_episode_gets_its_step_once_its_row_is_logged():
    job = Job()
    job.progress.row_logged(50_000)
    job.play(1.0, steps=10)
    assert job.poll(field="step_label") == [(None, "after step 50000")]
    assert [episode.step_label for episode in job.kept()] == ["after step 50000"]
    for step in (50_080, 50_160):
        job.progress.row_logged(step)
    job.poll()
    assert [episode.step_label for episode in job.kept()] == ["training step 50080"]


def test_where_the_best_has_no_picture_the_caption_gives_its_return():
    job = Job()
    for score, capture in ((162.0, "poses"), (583.0, ""), (117.0, "poses"), (31.0, "")):
        job.play(score, capture=capture)
    assert job.poll()[1:] == [(None, 117), ("best", 162), ("worst", 117)]
    assert [each.clip.note.rpartition(", ")[2] for each in job.chosen[1:]] == [
        "one of 4 with mean return 223.2",
        "the best had return 583 and no picture",
        "the worst had return 31 and no picture",
    ]
    assert {583, 31} < {each.episode_return for each in job.kept()}


def test_a_picture_that_cannot_be_packed_costs_no_numbers(said):
    job = Job(workers=1)
    job.play(1.0)
    job.play(2.0, complete=lambda _trace: 1 / 0)
    job.poll()
    assert [(each.score, each.has_picture) for each in job.kept()] == [(1, True), (2, False)]
    assert "Could not keep an episode of Any-v0 (ZeroDivisionError" in said.one_warning()


def test_the_env_that_came_first_is_written_first_as_it_gets_the_plain_keys(mocker):
    job = Job()
    for name in ("First-v0", "Second-v0", "First-v0"):
        job.play(1, name=name)
    write = mocker.spy(slice_file, "write")
    job.workers[0].flush()
    assert [call.args[1].name for call in write.call_args_list] == ["First-v0", "Second-v0"]
