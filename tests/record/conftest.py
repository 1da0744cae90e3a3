import os

import pytest

from wandb_gym_bridge._record.filming import budget
from wandb_gym_bridge._record.run_process import render_process, render_queue

from ..support.clocks import clock  # noqa: F401

os.environ.setdefault("MUJOCO_GL", "osmesa")  # for the envs' own pictures, to compare ours with


@pytest.fixture(autouse=True)
def generous_time_limits(monkeypatch, request):
    """Or a busy machine would leave episodes and videos out."""
    monkeypatch.setattr(render_queue, "WAIT_SECONDS", 300.0)
    monkeypatch.setattr(render_process, "HUNG_SECONDS", 200.0)
    if "clock" not in request.fixturenames:  # the tests of the budget, which keep its own time
        monkeypatch.setattr(budget, "FREE_SECONDS", 1e6)
        monkeypatch.setattr(budget, "EPISODE_SECONDS", 1e3)


@pytest.fixture
def chosen(monkeypatch):
    """The clips that a run would have rendered. It renders none."""
    clips = []
    monkeypatch.setattr(render_queue.RenderQueue, "add", lambda _, new: clips.append(new.clip))
    return clips
