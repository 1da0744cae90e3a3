import os

import pytest

from wandb_gym_bridge._record.choose import render_process, render_queue

os.environ.setdefault("MUJOCO_GL", "osmesa")  # for the envs' own pictures, to compare ours with


@pytest.fixture(autouse=True)
def generous_time_limits(monkeypatch):
    """Or a busy machine would leave episodes and videos out."""
    monkeypatch.setattr(render_queue, "WAIT_SECONDS", 300.0)
    monkeypatch.setattr(render_process, "HUNG_SECONDS", 200.0)
