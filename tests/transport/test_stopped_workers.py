"""The warning for a worker's lost clip names what ended the worker."""

import multiprocessing
import os
import signal
import time

import pytest

from wandb_gym_bridge._delivery import reports

from ..support.envs import recorded

pytestmark = pytest.mark.once


def record_until(is_recording, may_return):
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # pygame's, if inherited, would ignore it
    env = recorded()
    env.reset()
    env.step(0)
    is_recording.set()
    while not may_return.value:
        time.sleep(0.02)
    env.close()


@pytest.fixture
def worker(run, monkeypatch):
    monkeypatch.setattr(reports, "ANSWER_SECONDS", 1)
    context = multiprocessing.get_context("fork")
    is_recording, may_return = context.Event(), context.RawValue("b")
    process = context.Process(target=record_until, args=(is_recording, may_return), daemon=True)
    process.start()
    process.may_return = may_return
    assert is_recording.wait(60)
    return process


@pytest.mark.parametrize("method", ["terminate", "kill"])
def test_one_that_the_script_stopped(runs, run, said, worker, method):
    getattr(worker, method)()
    worker.join()
    runs.finish(run)
    warning = said.one_warning()
    assert f"is lost: its worker was stopped by Process.{method}()" in warning
    assert "Look for an error" not in warning


def test_the_cure(runs, run, worker):
    worker.may_return.value = 1
    worker.join()
    assert len(runs.finish(run).videos) == 1


def test_one_that_had_died_before(runs, run, said, worker):
    os.kill(worker.pid, signal.SIGKILL)
    worker.join()
    worker.terminate()
    runs.finish(run)
    assert "Look for an error from that worker" in said.one_warning()
