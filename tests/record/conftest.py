import os
import types

import pytest

from wandb_gym_bridge._core import budgets
from wandb_gym_bridge._record.capture import snapshots
from wandb_gym_bridge._record.run_process import render_process, render_queue

os.environ.setdefault("MUJOCO_GL", "osmesa")  # for the envs' own pictures, to compare ours with


@pytest.fixture(autouse=True)
def generous_time_limits(monkeypatch, request):
    """Or a busy machine would leave episodes and videos out."""
    monkeypatch.setattr(render_queue, "WAIT_SECONDS", 300.0)
    monkeypatch.setattr(render_process, "HUNG_SECONDS", 200.0)
    if "clock" not in request.fixturenames:  # the tests of the budget, which keep its own time
        monkeypatch.setattr(snapshots, "BURST_SECONDS", 1e6)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only where a test says so, and each snapshot takes `cost`."""
    clock = types.SimpleNamespace(now=0.0, cost=0.0, spent=0.0)

    def snapshot(*arguments, original=snapshots.Snapshots._snapshot):
        clock.now, clock.spent = clock.now + clock.cost, clock.spent + clock.cost
        return original(*arguments)

    clock.monotonic = clock.thread_time = lambda: clock.now
    monkeypatch.setattr(snapshots.Snapshots, "_snapshot", snapshot)
    for module in (snapshots, budgets):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def chosen(monkeypatch):
    """The clips that a run would have rendered. It renders none."""
    clips = []
    monkeypatch.setattr(render_queue.RenderQueue, "add", lambda _, new: clips.append(new.clip))
    return clips
