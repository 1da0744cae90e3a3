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


@pytest.mark.parametrize("has_run", [True, False])
def test_a_finalizer_may_warn_while_wandb_prints(scripts, has_run):
    """wandb prints under a lock that is not re-entrant."""
    scripts.run(
        f"""
        import gc, signal, click
        signal.alarm(60)
        wandb.init(monitor_gym=True) if {has_run} else None

        class Dropped:
            def __del__(self):
                wandb_gym_bridge.log_video("missing.mp4")

        def collect_and_echo(*args, echo=click.echo, **kwargs):
            click.echo = echo
            gc.collect()
            echo(*args, **kwargs)

        gc.disable()
        cycle = Dropped()
        cycle.itself, cycle, click.echo = cycle, None, collect_and_echo
        wandb.termlog("printing")
        """,
        warnings=["missing.mp4"],
    )


@pytest.mark.once
def test_only_the_delivery_thread_asks_or_tells_wandb_anything(scripts):
    scripts.run(
        """
        import threading
        from wandb_gym_bridge._wandb import internals
        threads = set()

        def follow(owner, name):
            original = getattr(owner, name)
            def call(*args, **kwargs):
                if name[:4] != "term" or "wandb_gym_bridge" in args[0]:
                    threads.add((name, threading.current_thread().name))
                return original(*args, **kwargs)
            setattr(owner, name, call)

        names = ["first_step", "open_step", "read_summary", "upload", "write_row"]
        for name in names + ["termlog", "termwarn"]:
            follow(internals if name in names else wandb, name)
        with wandb.init(monitor_gym=True):
            record()
            wandb_gym_bridge.log_video("missing.mp4")
        assert len(threads) == 7
        assert {thread for _, thread in threads} == {"wandb-gym-bridge-delivery"}
        """,
        warnings=["missing.mp4"],
    )


@pytest.mark.once
def test_a_delivery_thread_that_hangs_holds_back_no_warning(scripts):
    scripts.run(
        """
        import threading
        from wandb_gym_bridge._wiring import lifecycle
        from wandb_gym_bridge._core import guard
        from wandb_gym_bridge._delivery import thread
        run = wandb.init(monitor_gym=True)
        hung = threading.Event()
        lifecycle.session_of(run).thread.tell(lambda: (hung.set(), threading.Event().wait()))
        hung.wait()
        wandb_gym_bridge.log_video("missing.mp4")
        thread.STALL_SECONDS = 0
        lifecycle.session_of(run).catch_up()
        assert not guard.output().waiting
        """,
        warnings=["missing.mp4", "has hung"],
    )
