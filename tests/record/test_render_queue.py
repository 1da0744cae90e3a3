import errno
import os
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.support.scripts import wait_until
from wandb_gym_bridge._core.clip import Clip
from wandb_gym_bridge._record import render_program
from wandb_gym_bridge._record.capture import captures
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.run_process import render_process, render_queue
from wandb_gym_bridge._record.run_process.render_queue import RenderQueue, Wanted, clip_of

from .envs import request_for, shown, trace_of

pytestmark = pytest.mark.once


class Renders:
    """A queue, and what came out of it."""

    def __init__(self):
        self.videos, self.skipped = [], []
        Path("scratch").mkdir()
        self.queue = RenderQueue(lambda: "scratch", self._deliver, self.skipped.append)

    def _deliver(self, clip, video):
        self.videos.append((clip.rank, clip.episode_return, shown(video)))

    def finish(self):
        self.queue.finish()

    def add(self, rank, pay=1.0, **options):
        trace = trace_of(pay, **options)
        self.queue.add(Wanted(request_for(trace), replace(clip_of(trace), rank=rank)))

    def hang(self, rank="best"):
        Path("hung").touch()
        self.add(rank, capture="actions", make={"on_render": "hang"})


@pytest.fixture
def renders():
    yield Renders()
    assert not list(Path("scratch").iterdir())
    assert not [p for p in psutil.Process().children() if "render_program" in " ".join(p.cmdline())]


def test_newer_choices_replace_older_ones_and_are_counted(renders, said):
    for pay, rank in enumerate(("worst", "best", "best", "failure")):
        renders.add(rank, pay)
    renders.finish()
    frames = [0, 1, 2, 3]
    assert renders.videos == [("failure", 9, frames), ("best", 6, frames), ("worst", 0, frames)]
    assert renders.skipped == ["replaced by a newer choice"]
    assert "Raise record_every" in said.one_warning()
    assert said.lines == ["Rendering 3 episodes, for at most 300 s. Ctrl-C skips this."]


def test_a_crash_is_a_warning_and_costs_one_video(renders, said):
    renders.add("best", capture="actions", make={"on_render": "crash"})
    renders.add("worst")
    renders.finish()
    assert "died (exit code 7" in said.one_warning()
    assert ([rank for rank, *_ in renders.videos], renders.skipped) == (["worst"], ["lost"])


def test_a_failure_beyond_a_full_trace_is_explained(renders, said, monkeypatch):
    monkeypatch.setattr(captures, "MAX_BYTES", 1000)
    renders.add("failure", capture="actions", length=50, fault="reward", at=40)
    renders.finish()
    assert "infinity in the reward after 39 steps" in said.one_warning()
    assert not renders.videos


def test_two_failures_both_arrive_and_an_episode_that_wins_twice_is_rendered_once(renders, mocker):
    started = mocker.spy(render_queue, "RenderProcess")
    renders.add("failure", 1, fault="observation", at=3)
    renders.add("failure", 2, fault="reward", at=3)
    job = request_for(trace_of(5))
    for rank in (None, "best"):
        renders.queue.add(Wanted(job, Clip("Walk", rank=rank, episode_return=15)))
    renders.finish()
    renders.queue.add(Wanted(job, Clip("Walk", rank="worst", episode_return=15)))
    expected = [("failure", 2), ("failure", 4), (None, 15), ("best", 15), ("worst", 15)]
    assert [video[:2] for video in renders.videos] == expected
    assert [len(call.args[0]) for call in started.call_args_list] == [3]  # one process


def test_a_render_that_never_returns_loses_only_its_own_video(renders, said, monkeypatch):
    monkeypatch.setattr(render_queue, "STARVED_SECONDS", 0)
    renders.hang()
    renders.add("worst")
    wait_until(lambda: renders.queue.poll() or Path("hung").read_text())
    with monkeypatch.context() as patch:
        patch.setattr(render_process, "HUNG_SECONDS", 0)
        renders.queue.poll()
    renders.finish()
    assert "Walk-v0 is lost, as it gave no frame" in said.one_warning()
    assert ([rank for rank, *_ in renders.videos], renders.skipped) == (["worst"], ["lost"])


def test_with_no_core_to_spare_the_first_video_is_rendered_at_normal_priority(renders, mocker):
    """A stopped process stands for one that gets no CPU, and each poll takes a second."""
    seconds = [time.monotonic()]
    mocker.patch.object(render_process, "time", wraps=time).monotonic = lambda: seconds[0]
    mocker.patch.object(render_process, "_lower_priority", lambda pid: os.kill(pid, signal.SIGSTOP))
    started = mocker.spy(render_queue, "RenderProcess")
    renders.add("best")
    renders.add(None, 2)
    for _ in range(30):  # which leaves half of the first minute to render in
        seconds[0] += 1
        renders.queue.poll()
    assert [call.args[3] for call in started.call_args_list] == [True, False]
    wait_until(lambda: renders.queue.poll() or renders.videos)
    assert renders.videos == [(None, 6, [0, 1, 2, 3])]
    renders.finish()


def test_missed_windows_are_filled_in_before_any_best_or_worst(renders, said):
    for pay in range(7):
        for rank in (None, "best", "worst"):
            renders.add(rank, pay, length=1)
    renders.finish()
    expected = [*((None, pay) for pay in range(7)), ("best", 6), ("worst", 6)]
    assert [video[:2] for video in renders.videos] == expected
    assert "newer ones replace" in said.one_warning()


def test_in_a_signals_handler_the_wait_is_short(renders, said, monkeypatch):
    renders.add("best")
    before = signal.signal(signal.SIGTERM, lambda *_: renders.finish())
    try:
        signal.raise_signal(signal.SIGTERM)
        assert said.lines == ["Rendering 1 episode, for at most 10 s. Ctrl-C skips this."]
        said.warnings.clear()  # a busy machine may need longer
        monkeypatch.setattr(render_queue, "SIGNAL_WAIT_SECONDS", 0.2)
        renders.hang()
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert "1 episode not yet rendered" in said.one_warning()


def test_a_video_of_videos_shows_that_it_is_alive(renders):
    jobs = [request_for(trace_of(pay)) for pay in range(3)]
    for job in jobs:
        renders.queue.add(Wanted(job, Clip("Walk")))
    renders.finish()
    render_program.attempt(render_process.RenderRequest.side_by_side(jobs), Path("all.mp4"), Look())
    assert Path("frames").stat().st_size > 0


def test_a_render_that_fails_on_a_full_disk_blames_only_the_disk(renders, said, mocker):
    renders.add("best", capture="actions", make={"on_render": "crash"})
    renders.queue.poll()
    full = OSError(errno.ENOSPC, "No space left on device")
    mocker.patch.object(tempfile, "TemporaryFile", side_effect=full)
    wait_until(lambda: renders.queue.poll() or renders.skipped)
    assert "disk is full" in said.one_warning()


def test_the_end_waits_only_so_long(renders, said, monkeypatch):
    monkeypatch.setattr(render_queue, "WAIT_SECONDS", 0.5)
    renders.hang()
    renders.add("worst")
    renders.finish()
    assert "2 episodes not yet rendered" in said.one_warning()
    assert renders.skipped == ["not rendered by the run's end"] * 2


def test_ctrl_c_cuts_the_wait_short(renders, said, mocker):
    renders.hang()
    mocker.patch.object(
        render_queue, "time", wraps=render_queue.time
    ).sleep.side_effect = KeyboardInterrupt
    renders.finish()
    assert "1 episode not yet rendered" in said.one_warning()


@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
def test_one_process_at_the_lowest_priority_and_off_the_gpu(renders):
    renders.add("best")
    renders.add("worst")
    renders.queue.poll()
    renders.queue.poll()

    def programs():
        return [p for p in psutil.Process().children() if "render_program" in " ".join(p.cmdline())]

    wait_until(programs)  # Linux shows no command line until `exec` has finished
    (process,) = programs()
    assert os.sched_getscheduler(process.pid) == os.SCHED_IDLE
    assert process.environ()["CUDA_VISIBLE_DEVICES"] == ""
    renders.finish()
    assert [rank for rank, *_ in renders.videos] == ["best", "worst"]


def test_the_process_does_not_outlive_a_killed_job(scripts):
    code = """
        from tests.record.test_render_queue import Renders
        renders = Renders()
        renders.hang()
        renders.queue.finish()
    """
    job = scripts.start(scripts.write(code, header=""))
    wait_until(lambda: Path("hung").exists() and Path("hung").read_text())
    process = psutil.Process(int(Path("hung").read_text()))
    job.send_signal(signal.SIGKILL)
    job.communicate()

    def is_gone():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)
