"""A thread that imports holds a lock, which a forked child or a signal's handler may need."""

from pathlib import Path

import pytest

from .support.video import mp4

# Also at the top of each spawned worker.
AUDIT = """\
import sys, threading
def audit(event, arguments):
    thread = threading.current_thread().name
    if event == "import" and thread.startswith("wandb-gym-bridge"):
        with open("imports", "a") as file:
            print(thread, arguments[0], file=file)
sys.addaudithook(audit)
import wandb_gym_bridge, wandb
"""


@pytest.mark.parametrize("stream", ["0", "1"])
def test_our_threads_import_nothing(scripts, stream):
    Path("unplayable.mp4").write_bytes(mp4(options=()))
    scripts.run(
        """
        import pathlib
        if __name__ == "__main__":
            wandb_gym_bridge.watch("out")
            run = wandb.init(monitor_gym=True)
            pathlib.Path("out").mkdir()
            pathlib.Path("unplayable.mp4").rename("out/unplayable.mp4")
            wandb_gym_bridge.configure(gallery=True, own_row=True)
            while not list(pathlib.Path(run.dir).rglob("*.mp4")):
                run.summary["waiting"] = True
            from tests.support.workers import make_vector, step
            wandb_gym_bridge.set_step(1)
            step(envs := make_vector("async", "spawn", count=1))
            run.finish()
        """,
        header=AUDIT,
        env={"WANDB_GYM_BRIDGE_STREAM": stream},
    )
    assert len(scripts.stored.videos) == 2
    assert not Path("imports").exists(), Path("imports").read_text()


@pytest.mark.once
@pytest.mark.needs("pygame-ce")
def test_nor_do_they_under_record(scripts):
    scripts.run(
        """
        import gymnasium as gym, pathlib
        wandb_gym_bridge.configure(record=True, record_every=0.1)
        run = wandb.init()
        env = gym.make("CartPole-v1")
        while len(list(pathlib.Path(run.dir).rglob("*.mp4"))) < 2:
            env.reset()
            while not any(env.step(0)[2:4]):
                threading.Event().wait(0.1)
        """,
        header=AUDIT + "wandb_gym_bridge.configure(quiet=True)\n",
    )
    assert scripts.stored.videos
    assert not Path("imports").exists(), Path("imports").read_text()


@pytest.mark.once
def test_a_child_that_is_forked_at_once_can_import_what_we_need(scripts):
    scripts.run(
        """
        import os, signal
        wandb.init(monitor_gym=True)
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(20)
                import filelock, imageio_ffmpeg
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        """,
        header="import wandb_gym_bridge, wandb\n",
    )


@pytest.mark.once
def test_a_handler_that_finishes_inside_an_import_does_not_stall(scripts):
    """The main thread holds the lock of each module that the delivery could want."""
    Path("0.mp4").write_bytes(mp4(options=()))
    scripts.run(
        """
        import contextlib, importlib._bootstrap as imports, signal
        run = wandb.init(monitor_gym=True)
        signal.signal(signal.SIGTERM, lambda *_: run.finish())
        with contextlib.ExitStack() as locks:
            for name in ("filelock", "imageio_ffmpeg", "packaging.version"):
                locks.enter_context(imports._ModuleLockManager(name))
            wandb_gym_bridge.log_video("0.mp4")
            signal.raise_signal(signal.SIGTERM)
        """,
        header="import wandb_gym_bridge, wandb\n",
    )
    assert scripts.stored.names == ["0.mp4"]


@pytest.mark.once
def test_a_runs_start_survives_the_garbage_collector(scripts):
    """`sys._current_frames` deadlocks if it frees a `threading.local` (CPython #106883)."""
    scripts.run(
        """
        import gc, signal, threading
        from wandb_gym_bridge._core import job_end
        signal.alarm(20)
        for threshold in range(1, 50):
            gc.collect(0)
            gc.set_threshold(threshold)
            for _ in range(100):
                cycle = [threading.local()]
                cycle.append(cycle)
                del cycle
                job_end.follow()
        """,
        header="",
    )
