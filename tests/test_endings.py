"""However a script ends, its last clip arrives, and its own ending is unchanged."""

import os
import signal

import pytest
from gymnasium.error import InvalidAction

import wandb_gym_bridge
from wandb_gym_bridge._core import job_end

from .support.envs import Tiny, recorded, start
from .support.scripts import wait_until
from .support.video import same_pictures

RECORDING = """
import time
run = wandb.init(monitor_gym=True)
env = recorded()
play(env)
start(env)
"""
BOTH_CLIPS = [[0, 1, 2, 3], [4, 5]]


def test_leaving_with(server, runs):
    with pytest.raises(ZeroDivisionError), runs.init() as run:
        stored = server.runs[run.id]
        env = start(recorded())
        raise ZeroDivisionError
    runs.started.clear()
    env.close()
    assert [upload.shades for upload in stored.videos] == [[0, 1]]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("raise ValueError('mine')", 1), ("wandb.teardown()", 0)],
    ids=["neither finish nor close", "exception", "teardown"],
)
def test_script_ends(scripts, ending, status):
    done = scripts.run(RECORDING + ending, status=status)
    assert [upload.shades for upload in scripts.stored.videos] == BOTH_CLIPS
    assert scripts.stored.exit_code == status
    assert ("ValueError: mine" in done.stderr) == bool(status)
    assert "wandb: wandb_gym_bridge: 2 videos delivered (videos: 2)." in done.stderr


@pytest.mark.parametrize("stream", ["0", "1"])
def test_a_finalizer_that_closes_the_env_after_python_has_emptied_our_modules(scripts, stream):
    code = """
import os, sys

class Owner:
    def __del__(self, write=os.write):
        self.env.close()
        write(1, b"closed")

sys.owner = Owner()  # `sys` is emptied last
sys.owner.env = env
sys.kept = [each for name, each in sys.modules.items() if name.startswith("wandb_gym_bridge")]
"""
    done = scripts.run(RECORDING + code, env={"WANDB_GYM_BRIDGE_STREAM": stream})
    assert [upload.shades for upload in scripts.stored.videos] == BOTH_CLIPS
    assert "/wandb_gym_bridge/" not in done.stderr
    assert done.stdout.endswith("closed")


def started(scripts, env=None):
    process = scripts.start(
        scripts.write(RECORDING + "print('ready', flush=True)\ntime.sleep(200)"), env=env
    )
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("stream", ["0", "1"])
def test_ctrl_c(scripts, stream):
    process = started(scripts, {"WANDB_GYM_BRIDGE_STREAM": stream})
    os.killpg(process.pid, signal.SIGINT)
    done = scripts.finish(process, status=-signal.SIGINT)
    assert "KeyboardInterrupt" in done.stderr
    assert [upload.shades for upload in scripts.stored.videos] == BOTH_CLIPS


def test_when_killed_the_finished_files_are_already_up(scripts, tmp_path):
    process = started(scripts)
    wait_until(lambda: scripts.stored.mp4s)
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    (uploaded,) = scripts.stored.mp4s
    assert same_pictures(uploaded, (tmp_path / "videos/rl-video-episode-0.mp4").read_bytes())


def test_a_forked_child_leaves_the_rows_and_the_open_clip_to_its_parent(scripts):
    scripts.run(
        """
        import multiprocessing
        run = wandb.init(monitor_gym=True)
        env = start(recorded(name_prefix="parent"))
        run.log({"loss": 0})
        child = multiprocessing.get_context("fork").Process(target=record, args=("child", None, 2))
        child.start()
        child.join()
        run.log({"loss": 1})
        """,
    )
    assert scripts.stored.metrics[:2] == [(0, {"loss": 0}), (1, {"loss": 1})]
    childs = ["rl-video-episode-0.mp4", "rl-video-episode-1.mp4"]
    assert scripts.stored.names == [*childs, "parent-episode-0.mp4"]


def test_a_forked_child_whose_init_returns_the_parents_run_leaves_it_alone(scripts):
    scripts.run(
        """
        import multiprocessing
        from wandb_gym_bridge._wiring import lifecycle
        run = wandb.init(monitor_gym=True)

        def child():
            lifecycle.run_started(run, flagged=True)  # what such an init reports
            assert not lifecycle.runs().live
            record()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        assert process.exitcode == 0
        """,
    )
    assert scripts.stored.names == ["rl-video-episode-0.mp4"]


def test_monitor_in_a_forked_child_takes_its_next_run_not_the_inherited_one(scripts, server):
    scripts.run("""
        import multiprocessing
        parents = wandb.init().id

        def child():
            wandb_gym_bridge.monitor()
            reinit = False if wandb.__version__ == "0.19.1" else "create_new"
            with wandb.init(id=parents + "child", reinit=reinit):
                record()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        assert process.exitcode == 0
    """)
    assert server.runs[f"{scripts.run_id}child"].names == ["rl-video-episode-0.mp4"]
    assert scripts.stored.mp4s == []


LAST_ROW_IS_COMMITTED = """
import sys
class Solved(Exception): pass

def main():
    global run
    run = wandb.init(monitor_gym=True)
    run.log({"n": 0}, step=5, commit=True)
    record()
    return STATUS
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(main())", 0),
        ("raise SystemExit(main())", 0),
        ("try: main(); raise Solved\nexcept Solved: run.finish()", 0),
        ("try: sys.exit(2)\nexcept SystemExit: main()", 0),
        ("sys.exit(main())", 3),
    ],
    ids=["sys.exit", "SystemExit", "handled", "an exit before the run", "an exit code"],
)
def test_only_a_job_that_failed_keeps_its_last_clip_for_the_next(scripts, ending, status):
    done = scripts.run(f"STATUS = {status}{LAST_ROW_IS_COMMITTED}{ending}", status=status)
    assert len(scripts.stored.videos) == (status == 0)
    assert ("1 kept on disk" in done.stderr) == (status != 0)


class Solved(Exception):
    pass


class OptunaError(Exception):
    pass


class TrialPruned(OptunaError):
    """As Optuna declares it."""


class Diverged(ArithmeticError):
    pass


@pytest.mark.once
@pytest.mark.parametrize(
    ("error", "is_crash"),
    [
        *((each, False) for each in (Solved("!"), StopIteration(), TrialPruned("!"), Exception())),
        *((each, True) for each in (ValueError(), OptunaError(), Diverged(), Exception("nan"))),
    ],
    ids=repr,
)
def test_an_exception_that_is_being_handled_is_a_crash_only_if_it_is_an_error(error, is_crash):
    try:
        raise error
    except Exception:
        assert (job_end.crash() is error) == is_crash


@pytest.mark.once
@pytest.mark.needs("pygame-ce")
@pytest.mark.parametrize(
    ("ending", "status", "cause"),
    [
        ("try: raise Solved\nexcept Solved: run.finish()", 0, None),
        ("try: raise ValueError\nfinally: run.finish()", 1, "ValueError"),
        ("raise Solved", 1, "Solved"),
    ],
    ids=["handled", "finally", "uncaught"],
)
def test_record_shows_a_failure_only_for_a_crash(scripts, ending, status, cause):
    code = """
class Solved(Exception): pass
wandb_gym_bridge.configure(record=True, quiet=True)
run = wandb.init()
env = start(gym.make("CartPole-v1"), steps=3)
"""
    scripts.run(code + ending, status=status)
    failures = [video.caption for video in scripts.stored.videos if "failure" in video.key]
    assert [f"then {cause}" in caption for caption in failures] == ([True] if cause else [])


@pytest.mark.once
@pytest.mark.parametrize("closes", [False, True], ids=["left open", "closed by finally"])
@pytest.mark.parametrize(
    ("error", "is_failure"),
    [
        *((each, True) for each in (Solved("!"), Solved(), InvalidAction(), StopIteration())),
        *((each, False) for each in (KeyboardInterrupt(), SystemExit(3), Exception())),
    ],
    ids=repr,
)
def test_any_exception_that_leaves_the_with_is_a_failure(runs, error, is_failure, closes):
    """But for Ctrl-C, an exit, and the bare `Exception` with which a sweep stops a trial."""
    wandb_gym_bridge.configure(record=True, record_envs="Tiny")
    with pytest.raises(type(error)), runs.init() as run:
        env = start(Tiny(), steps=2)
        try:
            raise error
        finally:
            if closes:
                env.close()
    (upload,) = runs.finish(run).videos
    assert upload.key == ("videos/failure" if is_failure else "videos")
    assert (f"then {type(error).__name__}" in upload.caption) == is_failure


@pytest.mark.once
def test_so_is_one_that_goes_uncaught_after_the_env_was_closed(scripts):
    code = """
        wandb_gym_bridge.configure(record=True, record_envs="Tiny")
        wandb.init()
        with start(Tiny(), steps=2):
            raise gym.error.InvalidAction("no such move")
    """
    scripts.run(code, status=1)
    (upload,) = scripts.stored.videos
    assert upload.key == "videos/failure"
    assert "then InvalidAction" in upload.caption
