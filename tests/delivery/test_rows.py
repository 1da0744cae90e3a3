"""The rule for rows: videos never move, replace or drop what the script logs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import wandb
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._delivery.labels import MAX_PER_KEY

from ..conftest import is_installed
from ..support.clips import deliver, placed
from ..support.scripts import wait_until
from ..support.video import mp4

log_calls = st.fixed_dictionaries(
    {
        "keys": st.lists(st.sampled_from(["a", "b", "videos", "videos_2"]), max_size=2),
        "move": st.none() | st.integers(-2, 3),
        "commit": st.sampled_from([None, True, False]),
        "in_thread": st.booleans(),
        "clips_before": st.sampled_from([0, 0, 1, 2, MAX_PER_KEY + 1]),
    }
)


def replay(run, calls, clip):
    step = 0
    with ThreadPoolExecutor(1) as thread:
        for value, call in enumerate(calls):
            for _ in range(call["clips_before"]):
                clip()
            step = max(0, step + (1 if call["move"] is None else call["move"]))
            data = dict.fromkeys(call["keys"], value)
            arguments = (data, None if call["move"] is None else step, call["commit"])
            if call["in_thread"]:
                thread.submit(run.log, *arguments).result()
            else:
                run.log(*arguments)
            assert data == dict.fromkeys(call["keys"], value)


# Old wandb takes over a second to finish a run.
@settings(max_examples=30 if is_installed("wandb>=0.27") else 5)
@given(calls=st.lists(log_calls, min_size=8, max_size=30), racing=st.integers(0, 5))
def test_rows_and_steps_are_the_same_with_and_without_clips(runs, calls, racing):
    wandb_gym_bridge.configure(quiet=True)  # of keys that the script uses
    wandb_gym_bridge.uninstall()
    run = runs.init(monitor_gym=False)
    replay(run, calls, clip=lambda: None)
    expected = runs.finish(run).metrics

    wandb_gym_bridge.install()
    run = runs.init()
    count = sum(call["clips_before"] for call in calls)
    numbers = iter(range(count))
    racer = threading.Thread(target=lambda: [deliver(count + n) for n in range(racing)])
    racer.start()
    replay(run, calls, clip=lambda: deliver(next(numbers)))
    racer.join()
    stored = runs.finish(run)

    assert stored.metrics[: len(expected)] == expected
    assert all(values == {} for _, values in stored.metrics[len(expected) :])
    assert sorted(number for _, _, number in placed(stored)) == list(range(count + racing))


def test_clips_land_in_their_iteration_beside_explicit_steps(runs, run):
    """pytorch/rl #2998."""
    for step in range(3):
        deliver(2 * step)
        deliver(2 * step + 1)
        wandb.log({"loss": step}, step=step)
    stored = runs.finish(run)
    assert stored.metrics == [(step, {"loss": step}) for step in range(3)]
    assert placed(stored) == [(n // 2, "videos_2" if n % 2 else "videos", n) for n in range(6)]
    assert len(stored.mp4s) == 6


def test_every_waiting_clip_joins_the_next_row_and_goes_up_once(runs, run):
    for step in range(2):
        for number in range(30):
            deliver(30 * step + number)
        run.log({"loss": step}, step=step)
    stored = runs.finish(run)
    keys = ["videos", *(f"videos_{n}" for n in range(2, 9)), *["videos_more"] * 22]
    assert placed(stored) == [(n // 30, keys[n % 30], n) for n in range(60)]
    assert len([name for name in stored.puts if name.endswith(".mp4")]) == 60
    assert stored.summary["videos"]["caption"].startswith("59.mp4")


def test_the_file_goes_up_before_its_row(server, run):
    deliver(1)
    wait_until(lambda: server.runs[run.id].mp4s == [mp4(1)])
    assert server.runs[run.id].rows == []


@pytest.mark.parametrize("data", [["no dict"], {1: 2}, {"a": object()}])
def test_a_call_that_wandb_refuses_raises_as_before_and_takes_no_clip(runs, run, data):
    deliver(1)
    with pytest.raises((TypeError, ValueError)):
        run.log(data)
    run.log({"loss": 1})
    assert placed(runs.finish(run)) == [(0, "videos", 1)]


@pytest.mark.parametrize(("first_step", "lands_at"), [(2, 6), (5, 5), (None, 5)])
def test_resume(runs, run, first_step, lands_at):
    run_id = run.id
    run.log({"loss": 0}, step=4)
    runs.finish(run)
    run = runs.init(id=run_id, resume="must")
    deliver(1)
    run.log({"loss": 1}, step=first_step)
    run.log({"loss": 2}, step=6)
    stored = runs.finish(run)
    assert placed(stored) == [(lands_at, "videos", 1)]
    assert [step for step, _ in stored.metrics] == sorted({4, lands_at, 6})


def test_own_row_setting(runs, run):
    wandb_gym_bridge.configure(own_row=True)
    deliver(1)
    run.log({"a": 1}, commit=False)
    deliver(2)
    run.log({"b": 2})
    stored = runs.finish(run)
    assert placed(stored) == [(0, "videos", 1), (2, "videos", 2)]
    assert stored.metrics[1] == (1, {"a": 1, "b": 2})


@pytest.mark.needs("tensorboard")
def test_with_tensorboard_a_clip_has_its_own_row_unless_one_is_open(runs):
    run = runs.init(sync_tensorboard=True)
    deliver(1)
    deliver(2)
    run.log({"a": 1}, commit=False)
    deliver(3)
    run.log({"b": 2}, step=77)
    stored = runs.finish(run)
    assert placed(stored) == [(0, "videos", 1), (1, "videos", 2), (2, "videos", 3)]
    assert stored.metrics[2] == (2, {"a": 1, "b": 2})
