import os
import pickle
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.scripts import wait_until
from tests.support.video import shades
from wandb_gym_bridge._sources.episodes import render_queue, tracker
from wandb_gym_bridge._sources.episodes.render_queue import RenderJob, RenderQueue

from .envs import trace_of

pytestmark = pytest.mark.once


class Renders:
    """A studio, and what came out of it."""

    def __init__(self):
        self.videos, self.skipped = [], []
        Path("studio").mkdir()
        self.queue = RenderQueue(lambda: "studio", self._deliver, self.skipped.append)

    def _deliver(self, clip, video):
        self.videos.append((clip.rank, clip.episode_return, shades(video.read_bytes())))

    def finish(self):
        try:
            self.queue.finish()
        finally:
            self.queue.abandon()

    def add(self, rank, pay=1.0, **options):
        self.queue.add(RenderJob(pickle.dumps(trace_of(pay, **options)), rank))

    def hang(self, rank="best"):
        Path("hung").touch()
        self.add(rank, make={"on_render": os.path.abspath("hung")})


@pytest.fixture
def renders():
    yield Renders()
    assert not list(Path("studio").iterdir())
    assert not [
        p for p in psutil.Process().children() if "episodes.render_main" in " ".join(p.cmdline())
    ]


def test_newer_choices_replace_older_ones_and_are_counted(renders, said):
    for pay, rank in enumerate(("worst", "best", "best", "failure")):
        renders.add(rank, pay)
    renders.finish()
    frames = [0, 1, 2, 3]
    assert renders.videos == [("failure", 9, frames), ("best", 6, frames), ("worst", 0, frames)]
    assert renders.skipped == ["replaced by a newer choice"]
    assert "Raise record_every" in said.one_warning()
    assert said.lines == ["Filming 3 episodes by replay, for at most 60 s. Ctrl-C skips this."]


def test_a_crash_is_a_warning_and_costs_one_video(renders, said):
    renders.add("best", make={"on_render": "crash"})
    renders.add("worst")
    renders.finish()
    assert "died (exit code 7" in said.one_warning()
    assert ([rank for rank, *_ in renders.videos], renders.skipped) == (["worst"], ["lost"])


def test_a_failure_beyond_a_full_tape_is_explained(renders, said, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_BYTES", 1000)
    renders.add("failure", length=50, fault="reward", at=40)
    renders.finish()
    assert "infinity in the reward after 39 steps" in said.one_warning()
    assert not renders.videos


def test_the_end_waits_only_so_long(renders, said, monkeypatch):
    monkeypatch.setattr(render_queue, "WAIT_SECONDS", 0.5)
    renders.hang()
    renders.add("worst")
    renders.finish()
    assert "2 episodes not yet filmed" in said.one_warning()
    assert renders.skipped == ["not filmed by the run's end"] * 2


def test_ctrl_c_cuts_the_wait_short(renders, said, mocker):
    renders.hang()
    mocker.patch.object(
        render_queue, "time", wraps=render_queue.time
    ).sleep.side_effect = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        renders.finish()
    assert "1 episode not yet filmed" in said.one_warning()


@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
def test_one_helper_at_the_lowest_priority_and_off_the_gpu(renders):
    renders.add("best")
    renders.add("worst")
    renders.queue.poll()
    renders.queue.poll()
    (helper,) = [
        p for p in psutil.Process().children() if "episodes.render_main" in " ".join(p.cmdline())
    ]
    assert os.sched_getscheduler(helper.pid) == os.SCHED_IDLE
    assert helper.environ()["CUDA_VISIBLE_DEVICES"] == ""
    renders.finish()
    assert [rank for rank, *_ in renders.videos] == ["best", "worst"]


def test_the_helper_does_not_outlive_a_killed_job(scripts):
    code = """
        from tests.sources.episodes.test_render_queue import Renders
        renders = Renders()
        renders.hang()
        renders.queue.finish()
    """
    job = scripts.start(scripts.write(code, header=""))
    wait_until(lambda: Path("hung").exists() and Path("hung").read_text())
    helper = psutil.Process(int(Path("hung").read_text()))
    job.send_signal(signal.SIGKILL)
    job.communicate()

    def is_gone():
        try:
            return helper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)
