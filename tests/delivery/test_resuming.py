"""No row of the script's is lost through us, however a run goes on."""

import itertools
import signal
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge

from ..conftest import is_installed
from ..support.clips import deliver, placed, traces
from ..support.envs import recorded, start
from ..support.jobs import kill_job, waiting_job

calls = st.fixed_dictionaries(
    {
        "clips_before": st.sampled_from([0, 0, 1, 10]),
        "move": st.sampled_from([1, 1, 1, 0, 3]),
        "commit": st.sampled_from([None, None, True, False]),
    }
)
jobs = st.fixed_dictionaries(
    {
        "calls": st.lists(calls, min_size=1, max_size=5),
        "clips_after": st.sampled_from([0, 1, 10]),
        "ending": st.sampled_from(["clean", "failed", "preempted"]),
    }
)


def play(runs, script, counts_steps, clip):
    run_id, step, values = uuid.uuid4().hex, -1, itertools.count()
    for job in script:
        run, step = runs.init(id=run_id, resume="allow"), step + 1
        for number, call in enumerate(job["calls"]):
            for _ in range(call["clips_before"]):
                clip()
            step += call["move"] * (number > 0)
            run.log({"n": next(values)}, step if counts_steps else None, call["commit"])
        for _ in range(job["clips_after"]):
            clip()
        if job["ending"] == "preempted":
            run.mark_preempting()
        run.finish(exit_code=int(job["ending"] != "clean"))
    return run_id


@settings(max_examples=12 if is_installed("wandb>=0.27") else 2)
@given(script=st.lists(jobs, min_size=2, max_size=3), counts_steps=st.sampled_from([1, 1, 0]))
def test_histories_are_the_same_with_and_without_clips(server, runs, script, counts_steps):
    numbers = itertools.count()
    expected = server.runs[play(runs, script, counts_steps, lambda: None)].metrics
    run_id = play(runs, script, counts_steps, lambda: deliver(next(numbers)))
    stored = server.runs[run_id]
    if counts_steps:
        assert stored.metrics == expected
    else:  # rows of clips alone may lie between
        assert [row for _, row in stored.metrics if row] == [row for _, row in expected]
    last = runs.init(id=run_id, resume="must")
    last.log({"n": -1})
    runs.finish(last)
    assert [number for _, _, number in sorted(placed(stored), key=lambda p: p[2])] == list(
        range(next(numbers))
    )
    assert not traces()


@pytest.mark.parametrize("commit", [None, True])
def test_a_clip_that_is_open_at_the_end_takes_no_step_from_the_next_job(runs, said, commit):
    run = runs.init(resume="allow")
    run_id, env = run.id, start(recorded())
    for step in range(5):
        run.log({"n": step}, step=step, commit=commit)
    stored = runs.finish(run)
    assert stored.summary["videos"]["caption"].startswith("rl-video-episode-0")
    assert ("when the run is resumed" in said.lines[0]) == bool(commit)
    env.close()
    run = runs.init(id=run_id, resume="allow")
    for step in range(5, 10):
        run.log({"n": step}, step=step, commit=commit)
    runs.finish(run)
    assert stored.metrics == [(step, {"n": step}) for step in range(10)]
    assert [upload.row["_step"] for upload in stored.videos] == [5 if commit else 4]


@pytest.mark.needs("wandb>0.19.1")  # whose own init raises at either option
@pytest.mark.parametrize("option", ["fork_from", "resume_from"])
def test_a_run_that_branches_at_a_step(runs, option):
    run = runs.init()
    parent = run.id
    run.log({"n": 0}, step=100)
    runs.finish(run)
    run_id = parent if option == "resume_from" else uuid.uuid4().hex
    run = runs.init(id=run_id, **{option: f"{parent}?_step=100"})
    for step in range(99, 103):
        deliver(step)
        run.log({"n": step}, step=step)
    stored = runs.finish(run)
    assert stored.metrics[-2:] == [(101, {"n": 101}), (102, {"n": 102})]
    assert [(step, number) for step, _, number in placed(stored)] == [
        *((101, number) for number in (99, 100, 101)),
        (102, 102),
    ]


def test_shared_mode(runs):
    run = runs.init(settings={"mode": "shared"})
    for step in range(3):
        deliver(step)
        run.log({"n": step}, step=step)
    deliver(3)
    stored = runs.finish(run)
    assert [row["n"] for row in stored.rows if "n" in row] == [0, 1, 2]
    assert stored.names == [f"{number}.mp4" for number in range(4)]


def test_a_committed_last_row_is_followed_by_one_row_of_clips(runs, run):
    run.log({"n": 0}, step=7, commit=True)
    wandb_gym_bridge.set_step(700)
    deliver(0)
    deliver(1)
    stored = runs.finish(run)
    assert placed(stored) == [(8, "videos", 0), (8, "videos_2", 1)]
    assert stored.metrics[1] == (8, {"global_step": 700})


ENDINGS = {
    "exception": ("raise ValueError", 1),
    "sys.exit": ("sys.exit(3)", 3),
    "SystemExit": ("try: raise SystemExit(3)\nfinally: run.finish()", 3),
    "Ctrl-C": ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    "finally": ("try: raise ValueError\nfinally: run.finish()", 1),
    "handler": ("on_term(lambda *_: sys.exit(0))", 0),
    "handler that finishes": ("on_term(lambda *_: run.finish())", 0),
}
COUNTING = """
import signal, sys
def on_term(handler):
    signal.signal(signal.SIGTERM, handler)
    signal.raise_signal(signal.SIGTERM)
run = wandb.init(monitor_gym=True)
for step in range(5):
    run.log({"n": step}, step=step, commit=True)
env = start(recorded())
"""


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_job_that_ends_early_takes_no_step_from_the_next(scripts, runs, ending):
    code, status = ENDINGS[ending]
    done = scripts.run(COUNTING + code, status=status)
    assert "0 videos delivered; 1 kept on disk" in done.stderr
    run = runs.init(id=scripts.run_id, resume="must")
    for step in range(5, 10):
        run.log({"n": step}, step=step, commit=True)
    stored = runs.finish(run)
    assert stored.metrics == [(step, {"n": step}) for step in range(10)]
    assert [upload.row["_step"] for upload in stored.videos] == [5]


@pytest.mark.parametrize("ending", ["", "sys.exit(0)"])
def test_a_job_that_runs_to_its_end_gives_its_last_clip_a_row(scripts, ending):
    scripts.run(COUNTING + ending)
    assert [upload.row["_step"] for upload in scripts.stored.videos] == [5]


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_job_that_ends_before_its_first_log_writes_no_row(scripts, runs, exit_code):
    code = "run = wandb.init(monitor_gym=True); deliver(0); run.log({'n': 5}, step=5); deliver(1)"
    kill_job(waiting_job(scripts, code))
    scripts.stored.rows[:] = [{"_step": 4, "n": 4}]  # all that the server had got
    runs.init(id=scripts.run_id, resume="must").finish(exit_code)
    run = runs.init(id=scripts.run_id, resume="must")
    run.log({"n": 5}, step=5)
    stored = runs.finish(run)
    assert stored.metrics == [(4, {"n": 4}), (5, {"n": 5})]
    assert placed(stored) == [(5, "videos", 0), (5, "videos_2", 1)]


def test_a_run_that_is_never_resumed_gives_its_last_clip_a_row(runs):
    run = runs.init(resume="never")
    run.log({"n": 0}, step=0, commit=True)
    deliver(0)
    assert placed(runs.finish(run)) == [(1, "videos", 0)]
