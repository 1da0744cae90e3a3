import json
import os
import shlex
from pathlib import Path

import imageio_ffmpeg
import pytest

from ..conftest import is_installed
from ..support.clips import placed, traces
from ..support.jobs import kill_job, waiting_job
from ..support.scripts import ROOT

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


@pytest.mark.once
@pytest.mark.needs("pygame-ce")
def test_it_says_how_an_env_is_captured_or_why_it_is_not(scripts):
    walk = ("--env", "tests.record.envs:Walk-v0")
    said = scripts.python(*DOCTOR, "--env", "CartPole-v1", *walk, status=1).stdout
    assert "ok    record with CartPole-v1: renders. It is captured as actions" in said
    assert "add --record-envs 'Walk-v0'" in said
    assert "captured as frames" in scripts.python(*DOCTOR, *walk, "--record-envs", "W*").stdout


@pytest.fixture
def failures(scripts):
    """Of a doctor that has no library to try but gymnasium, which is much quicker."""
    hidden = "stable_baselines3", "pettingzoo", "pygame", "mujoco"
    code = f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    Path("hidden").mkdir()
    Path("hidden/sitecustomize.py").write_text(code)

    def run(warnings=(), **env):
        env["PYTHONPATH"] = f"hidden{os.pathsep}{ROOT}"
        done = scripts.python(*DOCTOR, "--json", env=env, status=1, warnings=warnings)
        checks = json.loads(done.stdout)["checks"]
        run.details = {check["name"]: check["detail"] for check in checks}
        return {check["name"]: check for check in checks if not check["ok"]}

    return run


@pytest.mark.once
def test_a_misspelt_variable_an_unwritable_outbox_and_the_ffmpeg_in_use(failures):
    Path("a file").touch()
    ffmpeg = Path("my ffmpeg").absolute()
    ffmpeg.symlink_to(imageio_ffmpeg.get_ffmpeg_exe())
    failed = failures(
        ["Did you mean"],
        WANDB_GYM_BRIDGE_STREM="1",
        WANDB_DIR="a file/runs",
        FFMPEG_BINARY=str(ffmpeg),
    )
    assert failed.keys() == {"variables", "outbox"}
    assert "Did you mean WANDB_GYM_BRIDGE_STREAM?" in failed["variables"]["detail"]
    assert "a file/runs: Not a directory" in failed["outbox"]["detail"]
    assert failures.details["ffmpeg"].endswith(f" at {ffmpeg}")


@pytest.mark.once
def test_a_killed_jobs_clips_come_with_the_command_that_sends_them(scripts, failures):
    code = "wandb.init(monitor_gym=True, project='a; b')\ndeliver(0); deliver(1)"
    kill_job(waiting_job(scripts, code))
    (check,) = failures().values()
    assert check["detail"].endswith("left 2 clips")
    _, *arguments = shlex.split(check["cure"].split("`")[1])
    scripts.python("-m", "wandb_gym_bridge", *arguments)
    assert [number for *_, number in placed(scripts.stored)] == [0, 1]
    assert not traces()
