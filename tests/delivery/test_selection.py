"""Best and worst, and the budgets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wandb_gym_bridge import configure
from wandb_gym_bridge._core.ranking import Extremes

from ..support.clips import deliver, placed
from ..support.envs import Tiny, record
from ..support.video import mp4

pytestmark = pytest.mark.once


def keyed(stored):
    return sorted((key, number) for _, key, number in placed(stored))


@given(st.lists(st.integers(-3, 3), min_size=2))
def test_extremes_are_the_newest_items_with_the_extreme_scores_and_a_tie_has_no_worst(scores):
    extremes = Extremes()
    for index, score in enumerate(scores):
        extremes.add(score, index)
    newest = {score: index for index, score in enumerate(scores)}
    expected = {"best": newest[max(scores)]}
    if len(newest) > 1:
        expected["worst"] = newest[min(scores)]
    assert (extremes.winners(), extremes.seen) == (expected, len(scores))


def test_best_and_worst_of_each_window_and_of_the_last_part(runs, run, said):
    configure(best_worst_of=3)
    record(env=Tiny(length=1, rewards=(2, 9, -1, 4, 5)), episodes=5)
    found = [(v.key, v.caption.split(", ")[-1]) for v in runs.finish(run).videos]
    assert sorted(found) == [
        ("videos/best", "return 5"),
        ("videos/best", "return 9"),
        ("videos/worst", "return -1"),
        ("videos/worst", "return 4"),
    ]
    assert said.lines[0].endswith("1 skipped (best_worst_of: 1).")


def test_keys_rank_apart_and_unknown_returns_go_as_usual(runs, run):
    configure(best_worst_of=5)
    deliver(1, episode_return=1.0)
    deliver(2, "eval", episode_return=2.0)
    deliver(3)
    deliver(4, episode_return=float("nan"))
    assert keyed(runs.finish(run)) == [
        ("eval/videos/best", 2),
        ("videos", 3),
        ("videos", 4),
        ("videos/best", 1),
    ]


def test_min_interval_is_per_key_and_the_last_clip_goes(runs, run, said, mocker):
    clock = mocker.patch("wandb_gym_bridge._core.budgets.time").monotonic
    configure(min_interval=60)
    for number, seconds in enumerate([0, 10, 59, 61, 70, 80]):
        clock.return_value = seconds
        deliver(number)
    deliver(9, "eval")
    expected = [("eval/videos", 9), ("videos", 0), ("videos", 3), ("videos", 5)]
    assert keyed(runs.finish(run)) == expected
    assert said.lines[0].endswith("3 skipped (min_interval: 3).")


def test_the_cap_is_per_run_and_only_delivered_files_are_removed(runs, said):
    """wandb #4534."""
    configure(max_megabytes=2.5 * len(mp4()) / 1e6, remove_files=True)
    for _ in range(2):
        run = runs.init()
        paths = [deliver(number) for number in range(3)]
        assert [path.exists() for path in paths] == [False, False, True]
        assert [upload.data for upload in runs.finish(run).videos] == [mp4(0), mp4(1)]
        assert said.lines[-1].endswith("1 skipped (max_megabytes: 1).")


def test_a_file_whose_name_was_reused_is_not_removed(runs, run):
    configure(best_worst_of=5, remove_files=True)
    path = deliver(1, episode_return=1.0)
    path.write_bytes(mp4(2))
    assert runs.finish(run).videos[0].data == mp4(1)
    assert path.read_bytes() == mp4(2)


@pytest.mark.needs("wandb>=0.24")
def test_wandb_keeps_its_own_copy_even_if_asked_to_link(runs):
    configure(remove_files=True)
    run = runs.init(settings={"allow_media_symlink": True})
    assert not deliver(1).exists()
    assert runs.finish(run).videos[0].data == mp4(1)
