"""A named env's module, `__init__` and `step` run once, and its `render` only during training."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.kept import render, videos
from tests.support.scripts import ROOT

from .envs import shown

pytestmark = pytest.mark.once

SCRIPT = """
import os, pathlib, gymnasium as gym, own, wandb

wandb.init()
gym.register("Replayed-v0", "own:Replayed", disable_env_checker=True)
env = gym.make("Replayed-v0")
for actions in ([5, 4, 3], [6, 6], [1] * 12):
    env.reset()
    for action in actions:
        env.step(action)
os.makedirs("models")
for path in ("results/checkpoint.pt", "models/final.pt", "frames/last.npy"):
    pathlib.Path(path).write_text("mine")
os.remove(os.environ["SIMULATOR"])
wandb.finish()
"""


def test_nothing_of_the_users_changes_after_the_last_step(scripts, tmp_path):
    for name in ("own.py", "experiment.py"):
        shutil.copy(ROOT / "tests/cli/kept_v2" / name, name)
    for folder in ("frames", "baseline"):
        Path(folder).mkdir()
    Path("baseline/model.pt").write_text("mine")
    np.save("sprite.npy", np.full((16, 16, 3), 10, np.uint8))
    launcher = "-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "Replayed-v0"
    environment = {"SIMULATOR": str(tmp_path / "simulator")}
    scripts.python(*launcher, scripts.write(SCRIPT, ""), "--out", "new", env=environment)
    (name,) = videos(render("--best"))
    assert shown(Path("episodes", name).read_bytes()) == [1, 7, 13]
    mine = "results/checkpoint.pt", "models/final.pt", "frames/last.npy", "baseline/model.pt"
    assert {Path(path).read_text() for path in mine} == {"mine"}
    assert len(Path("env.log").read_text().split()) == 4 + 3 + 13
    assert not Path("simulator").exists()
    assert len([row for _, row in scripts.stored.metrics if "stair" in row]) == 3 + 2 + 12
    assert len(list(Path("wandb").glob("run-*"))) == 1
