"""Which run a clip goes to."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import wandb

import wandb_gym_bridge

from ..support.envs import Tiny, play, record, recorded, start
from ..support.video import same_pictures


def test_a_run_without_the_flag_gets_nothing_and_leaks_nothing(runs, said):
    first = runs.init()
    record(name_prefix="first")
    first = runs.finish(first)
    record(name_prefix="no-run")  # wandb #4685

    plain = runs.init(monitor_gym=False)
    record(name_prefix="plain", episodes=2)
    left_open = start(recorded(name_prefix="left-open"))
    plain = runs.finish(plain)
    assert "pass monitor_gym=True" in said.one_warning()

    last = runs.init()
    left_open.close()
    record(name_prefix="last")
    assert first.names == ["first-episode-0.mp4"]
    assert (plain.rows, plain.mp4s) == ([], [])
    assert runs.finish(last).names == ["last-episode-0.mp4"]
    assert said.lines[-1].endswith("1 skipped (begun in an earlier run: 1).")


def test_a_recorder_made_and_started_before_init(runs):
    env = start(recorded())
    run = runs.init()
    env.close()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]


@pytest.mark.parametrize("monitor", [wandb_gym_bridge.monitor, lambda: wandb.gym.monitor()])
def test_monitor_takes_the_live_run_or_else_the_next_only(runs, said, monitor):
    """The first part is wandb #11193."""
    env = recorded()
    run = runs.init(monitor_gym=False)
    monitor()
    play(env)
    assert len(runs.finish(run).videos) == 1

    monitor()
    for expected in (1, 0):
        run = runs.init(monitor_gym=False)
        record()
        assert len(runs.finish(run).videos) == expected
    said.one_warning()


def test_a_second_init_that_returns_the_live_run(runs, run, said):
    assert wandb.init(monitor_gym=True) is run
    record()
    assert len(runs.finish(run).videos) == 1
    assert len(said.lines) == 1


@pytest.mark.needs("wandb>=0.19.11")
def test_the_flag_does_not_reach_the_run_that_init_finishes(runs, server):
    previous = runs.init(monitor_gym=False).id
    env = start(recorded())
    run = runs.init(reinit="finish_previous")
    record(name_prefix="new")
    env.close()
    assert runs.finish(run).names == ["new-episode-0.mp4"]
    assert server.runs[previous].rows == []


def test_the_flag_of_a_failed_init_is_forgotten(runs, said, mocker):
    fault = mocker.patch("wandb.sdk.wandb_init.trigger.call", side_effect=wandb.UsageError("no"))
    with pytest.raises(wandb.Error):
        runs.init()
    mocker.stop(fault)
    run = runs.init(monitor_gym=False)
    record()
    assert runs.finish(run).rows == []
    said.one_warning()


@pytest.mark.needs("wandb>=0.19.11")
def test_concurrent_runs_get_their_own_recorders_clips(runs):
    first = runs.init(reinit="create_new")
    first_env = recorded(name_prefix="first")
    second = runs.init(reinit="create_new")
    second_env = recorded(name_prefix="second")
    side = runs.init(reinit="create_new", monitor_gym=False)
    start(first_env)
    start(second_env)
    assert runs.finish(side).rows == []
    assert runs.finish(second).names == ["second-episode-0.mp4"]
    first_env.step(0)
    assert [upload.shades for upload in runs.finish(first).videos] == [[0, 1, 2]]


@pytest.mark.needs("wandb>=0.19.11")
def test_runs_in_threads_get_their_own_threads_clips(runs):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        started = [t.submit(runs.init, reinit="create_new").result() for t in (one, other)]
        one.submit(record, name_prefix="one").result()
        other.submit(record, name_prefix="other").result()
    names = [runs.finish(run).names for run in started]
    assert names == [["one-episode-0.mp4"], ["other-episode-0.mp4"]]


def test_offline(runs):
    run = runs.init(mode="offline")
    folder = Path(run.dir)
    record(env=Tiny())
    runs.finish(run)
    (kept,) = folder.rglob("*.mp4")
    assert same_pictures(kept.read_bytes(), Path("videos/rl-video-episode-0.mp4").read_bytes())


@pytest.fixture
def own_wandb_session(server):
    """wandb 0.19.1 keeps `mode="disabled"` for every later init, until a teardown."""
    wandb.setup()
    yield
    wandb.teardown()


def test_a_disabled_run_is_silent_and_uses_up_the_request(own_wandb_session, runs, said):
    wandb_gym_bridge.monitor()
    run = runs.init(mode="disabled")
    record()
    assert "videos" not in run.summary
    runs.finish(run)
    assert (said.lines, said.warnings) == ([], [])

    run = runs.init(monitor_gym=False, mode="online")
    record()
    assert runs.finish(run).rows == []
    said.one_warning()


def test_each_run_of_a_sweep_gets_its_own_clips(scripts, server):
    ids = server.sweep_queue = [f"{scripts.run_id}{n}" for n in range(2)]
    scripts.run("""
        def train():
            run = wandb.init(monitor_gym=True)
            global env
            env = start(recorded(name_prefix=run.id))

        wandb.agent("entity/project/sweep", train, count=2)
    """)
    assert [server.runs[id].names for id in ids] == [[f"{id}-episode-0.mp4"] for id in ids]
