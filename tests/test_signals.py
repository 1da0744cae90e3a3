"""A handler of the script's may log, close, finish or exit at any moment, inside our code too."""

import contextlib
import ctypes
import os
import random
import signal
import sys
import threading
from pathlib import Path

import pytest

from wandb_gym_bridge import configure, watch

from .conftest import is_installed
from .support.clips import deliver, placed, traces
from .support.envs import Tiny, recorded
from .support.signals import signalled
from .support.video import mp4
from .support.workers import make_vector, step

# Old wandb takes over a second to finish a run.
POINTS = int(os.environ.get("SIGNAL_POINTS", 8 if is_installed("wandb>=0.27") else 1))
EPISODES = 3


def spread(points, case):
    """One point in each of `POINTS` functions."""
    chance, by_function = random.Random(f"{os.environ.get('SIGNAL_SEED', 0)} {case}"), {}
    for point, function in enumerate(points[:-50]):
        by_function.setdefault(function, []).append(point)
    return [chance.choice(by_function[name]) for name in chance.sample(sorted(by_function), POINTS)]


class Training:
    def __init__(self, runs, folder):
        self.run = runs.init()
        self.stored = runs.server.runs[self.run.id]
        self.env = recorded(folder)
        self.logged, self.stepped = [], set()

    def train(self):
        for episode in range(EPISODES):
            self.env.reset()
            for _ in range(3):
                self.env.step(0)
                self.stepped.add(episode)
                self.run.log({"n": len(self.logged)})
                self.logged.append(len(self.logged))

    def react(self, actions):
        if "log" in actions:
            self.run.log({"signal": 1})
        if "close" in actions:
            self.env.close()
        if "finish" in actions:
            self.run.finish()
        if "exit" in actions:
            sys.exit()


@pytest.mark.parametrize("stream", [False, True], ids=["stock", "stream"])
@pytest.mark.parametrize("actions", ["log", "exit", "finish exit", "log close finish exit"])
def test_no_hang_no_clip_lost_and_none_twice(runs, said, actions, stream):
    configure(stream=stream)
    training = Training(runs, "counted")
    with signalled(print) as points:
        training.train()
    training.env.close()
    runs.finish(training.run)

    for point in spread(points, f"{actions} {stream}"):
        training = Training(runs, f"videos{point}")
        with (
            contextlib.suppress(SystemExit),
            signalled(lambda: training.react(actions), point),  # noqa: B023 - called at once
        ):
            training.train()
        stored = runs.finish(training.run)
        training.env.close()

        clips = [upload.shades for upload in stored.videos]
        assert len(training.stepped) <= len(clips) <= len(training.stepped) + 1, point
        for episode, shades in enumerate(clips):
            assert shades == list(range(4 * episode, 4 * episode + len(shades))), point
        assert [len(shades) for shades in clips[:-1]] == [4] * (len(clips) - 1), point
        numbers = [values["n"] for _, values in stored.metrics if "n" in values]
        assert numbers[: len(training.logged)] == training.logged, point
        assert sum("signal" in values for _, values in stored.metrics) == ("log" in actions), point
        assert (said.warnings, traces()) == ([], []), point


@pytest.mark.parametrize("step", [None, 0])
@pytest.mark.parametrize("point", [1, 3])
def test_a_handler_that_logs_inside_log_doubles_no_clip(runs, run, point, step):
    for number in range(5):
        deliver(number)
    with signalled(lambda: run.log({"signal": 1}), point, inside="ask"):
        run.log({"loss": 1}, step=step)
    stored = runs.finish(run)
    assert sum("signal" in values for _, values in stored.metrics) == 1
    assert [number for _, _, number in placed(stored)] == list(range(5))


@pytest.mark.parametrize("source", ["watch", "workers"])
def test_a_handler_that_finishes_inside_log_while_another_source_has_a_clip(runs, run, source):
    def finish():
        run.finish()
        sys.exit()

    with contextlib.ExitStack() as stack:
        if source == "watch":
            watch(".")
            Path("ready.mp4").write_bytes(mp4())
        else:
            envs = make_vector("async", count=1)
            stack.callback(envs.close)
            stepper = threading.Thread(target=step, args=(envs,))
            stepper.start()
            stepper.join()
        with pytest.raises(SystemExit), signalled(finish, 1, inside="log"):
            run.log({"loss": 1})
        assert len(runs.finish(run).videos) == 1


def test_sigterm_in_the_third_clips_step(scripts):
    scripts.run(
        """
        import signal, sys

        class Preempted(Tiny):
            def step(self, action):
                if self.clock == 9:
                    signal.raise_signal(signal.SIGTERM)
                return super().step(action)

        def leave(*_):
            run.finish()
            sys.exit(3)

        run = wandb.init(monitor_gym=True)
        signal.signal(signal.SIGTERM, leave)
        record(env=Preempted(), episodes=5)
        """,
        status=3,
    )
    assert [v.shades for v in scripts.stored.videos] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


@pytest.mark.once
@pytest.mark.parametrize("replaces_itself", [False, True])
def test_a_handlers_own_error_is_not_taken_for_ours(run, mocker, replaces_itself):
    def time_is_up(*_):
        if replaces_itself:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        raise TimeoutError("the script's alarm")

    previous = signal.signal(signal.SIGALRM, time_is_up)
    mocker.patch("shutil.copyfile", side_effect=lambda *_: signal.raise_signal(signal.SIGALRM))
    with pytest.raises(TimeoutError, match="the script's alarm"):
        deliver(1)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.once
def test_a_sweeps_stop_reaches_a_trial_that_is_streaming(runs, run):
    class Stopped:
        """A frame, during whose conversion the stop arrives, as `wandb.agent` sends it."""

        def __array__(self, *_args, **_kwargs):
            thread, error = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Exception)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
            for _ in range(1000):
                pass

    configure(stream=True)
    env = recorded(env=Tiny())
    env.reset()
    env.step(0)
    writer = vars(env).get("video_recorder", env)
    with pytest.raises(Exception, match=r"^$"):
        writer.recorded_frames.append(Stopped())
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]
