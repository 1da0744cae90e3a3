"""Clips keep out of the script's keys, and within W&B's advice."""

import pytest

from wandb_gym_bridge import configure
from wandb_gym_bridge._delivery import uploader

from ..support.clips import deliver, placed


def test_gallery_is_one_list_under_one_key(runs, run):
    configure(gallery=True)
    for step, count in enumerate((1, 10)):
        for number in range(count):
            deliver(step + number)
        run.log({"n": step}, step=step)
    stored = runs.finish(run)
    assert placed(stored) == [(min(number, 1), "videos", number) for number in range(11)]
    assert [row["videos"]["count"] for row in stored.rows] == [1, 10]
    assert len([name for name in stored.puts if name.endswith(".mp4")]) == 11


@pytest.mark.parametrize("value", [3, [1, 2], "https://example.org/clip"])
@pytest.mark.parametrize("where", ["row", "summary"])
def test_a_key_of_the_scripts_stays_its_own(runs, run, said, where, value):
    """wandb #1206."""
    if where == "row":
        run.log({"videos": value})
    else:
        run.summary["videos"] = value
    for number in range(2):
        deliver(number)
        run.log({"n": number})
    stored = runs.finish(run)
    assert stored.summary["videos"] == value
    assert [(key, number) for _, key, number in placed(stored)] == [("videos_2", n) for n in (0, 1)]
    assert "uses the key 'videos', so videos go under 'videos_2'" in said.one_warning()


def test_a_key_that_an_earlier_job_used_stays_the_scripts(runs, run, said):
    run_id = run.id
    run.log({"videos": 3})
    runs.finish(run)
    run = runs.init(id=run_id, resume="must")
    deliver(0)
    assert runs.finish(run).summary["videos"] == 3
    said.one_warning()


@pytest.mark.once
@pytest.mark.parametrize(
    ("limit", "cure"),
    [("MAX_MEGABYTES_A_MINUTE", "max_megabytes"), ("MAX_FILES", "min_interval")],
)
def test_one_hint_past_what_wandb_advises(runs, run, said, monkeypatch, limit, cure):
    monkeypatch.setattr(uploader, limit, 2 if limit == "MAX_FILES" else 0.004)
    configure(key="{name}" if cure == "max_megabytes" else None)  # min_interval goes by the key
    deliver(0)
    assert not said.warnings
    for number in range(1, 5):
        deliver(number)
    assert len(runs.finish(run).videos) == 5
    assert cure in said.one_warning()


@pytest.mark.once
def test_best_worst_of_with_a_key_for_each_clip_gets_a_hint(runs, run, said):
    configure(key="{name}", best_worst_of=3)
    for number in range(3):
        deliver(number, episode_return=number)
    assert len(runs.finish(run).videos) == 3
    assert "Take that field out" in said.one_warning()
