import json
from pathlib import Path

import pytest

from ..conftest import is_installed

DOCTOR = ("-m", "wandb_gym_bridge", "doctor")


def test_every_installed_recorder_passes_with_no_pygame_and_no_secret(scripts, server):
    Path("pygame.py").write_text("raise ImportError('no pygame')")
    before = set(server.runs)
    secret = "5ec2e7" * 6 + "abcd"
    env = {"WANDB_API_KEY": secret, "WANDB_GYM_BRIDGE_MIN_INTERVAL": "5"}
    done = scripts.python(*DOCTOR, "--json", env=env)
    report = json.loads(done.stdout)
    assert report["ok"]
    assert report["settings"]["min_interval"] == 5
    tried = {c["name"].split()[-1].split(".")[0] for c in report["checks"] if "clip" in c["name"]}
    libraries = ("gym", "gymnasium", "stable_baselines3", "pettingzoo")
    assert tried == set(filter(is_installed, libraries))
    assert secret not in done.stdout
    assert set(server.runs) == before
    assert not Path("wandb").exists()


@pytest.mark.once
def test_each_failure_comes_with_its_cure(scripts):
    for name in ("stable_baselines3", "pettingzoo"):
        Path(f"{name}.py").write_text("__version__ = '99.0'")
    done = scripts.python(*DOCTOR, env={"IMAGEIO_FFMPEG_EXE": "/no/ffmpeg"}, status=1)
    assert "FAIL  ffmpeg" in done.stdout
    assert "point IMAGEIO_FFMPEG_EXE at a working ffmpeg" in done.stdout
    assert "FAIL  a clip from gymnasium.wrappers.RecordVideo" in done.stdout
    assert "version 99.0 is unsupported (common.vec_env.VecVideoRecorder is gone)" in done.stdout
