import os

import pytest

from wandb_gym_bridge._sources.episodes.capture import snapshots

os.environ.setdefault("MUJOCO_GL", "osmesa")  # for the envs' own pictures, to compare ours with


@pytest.fixture(autouse=True)
def unlimited_snapshots(monkeypatch):
    """Or a busy machine would leave episodes out."""
    monkeypatch.setattr(snapshots, "BURST_SECONDS", 1e6)
