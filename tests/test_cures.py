"""Each test meets a message, does as it says, and gets the video. Others do so by their topic."""

import errno
import os
import pty
import re
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import wandb

import wandb_gym_bridge
from wandb_gym_bridge import log_video, watch

from .support.clips import caught_up, deliver
from .support.envs import Tiny, record
from .support.video import frame, mp4

pytestmark = pytest.mark.once
FRAMES = [frame(1), frame(2)]


def test_the_traceback_of_an_unknown_fault(scripts):
    code = "import shutil; shutil.copyfile = None\n"
    code += "wandb.init(); wandb_gym_bridge.log_video([frame(1)])"
    done = scripts.run(code, warnings=["TypeError"])
    assert "Traceback" not in done.stderr
    cure = re.search(r"begin the script with (.*)\.", done.stderr)[1]
    done = scripts.run(f"import logging; {cure}; {code}", warnings=["TypeError"])
    assert "Traceback" in done.stderr


def test_a_file_that_could_not_be_delivered(scripts, runs, run, said, mocker):
    mocker.patch("shutil.copyfile", side_effect=OSError(errno.EIO, "I/O error"))
    deliver(1, "my videos")
    mocker.stopall()
    runs.finish(run)
    command = re.search("`wandb-gym-bridge (.*)`", said.one_warning())[1]
    done = scripts.python(
        "-m", "wandb_gym_bridge", *shlex.split(command), env={"WANDB_RUN_ID": None}
    )
    assert runs.server.runs[re.search(r"Run (\w+):", done.stdout)[1]].names == ["1.mp4"]


def test_no_ffmpeg(runs, run, said, monkeypatch):
    monkeypatch.setenv("FFMPEG_BINARY", "/no/such/ffmpeg")
    log_video(FRAMES)
    assert "Point FFMPEG_BINARY at" in said.one_warning()
    monkeypatch.setenv("FFMPEG_BINARY", sys.modules["imageio_ffmpeg"].get_ffmpeg_exe())
    log_video(FRAMES)
    assert len(runs.finish(run).videos) == 1


def test_a_disabled_run(runs, said):
    run = runs.init(mode="disabled")
    log_video(FRAMES)
    assert 'in a mode other than "disabled"' in said.one_warning()
    run.finish()
    run = runs.init(monitor_gym=False)
    log_video(FRAMES)
    assert len(runs.finish(run).videos) == 1


@pytest.mark.parametrize("spoil", [lambda f: f / 255, lambda f: f.transpose(2, 0, 1)])
def test_frames_that_moviepy_would_spoil(runs, said, spoil):
    def recording(change):
        run, env = runs.init(), Tiny(first=5)
        env.render = lambda: change(Tiny.render(env))
        record(env=env)
        return runs.finish(run).videos[0]

    recording(spoil)
    cure = re.search(r"Have render\(\) return (.*)\.$", said.one_warning())[1]
    assert recording(lambda image: eval(cure, {"frame": spoil(image)})).shades == [5, 6, 7, 8]


def test_a_shape_that_could_be_read_two_ways(runs, run):
    video = np.zeros((6, 8, 3), np.uint8)
    with pytest.raises(ValueError, match="two ways") as caught:
        log_video(video)
    for cure in re.findall(r"video\[.*?]", str(caught.value)):
        log_video(eval(cure))
    assert [len(upload.shades) for upload in runs.finish(run).videos] == [1, 6]


@pytest.mark.parametrize(
    "library", ["gymnasium", pytest.param("sb3", marks=pytest.mark.needs("stable-baselines3"))]
)
def test_a_trigger_that_never_fired(runs, said, library):
    def recording(**trigger):
        run = runs.init()
        if library == "sb3":
            from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder

            env = VecVideoRecorder(DummyVecEnv([Tiny]), "videos", **trigger)
            env.reset()
            env.step([0])
            env.close()
        else:
            record(**trigger)
        return runs.finish(run).videos

    name = "record_video_trigger" if library == "sb3" else "episode_trigger"
    assert not recording(**{name: lambda _: False})
    assert recording(**{name: eval(re.search(f"{name}=(.*? == 0)", said.lines[0])[1])})


def test_an_unsupported_recorder(runs, said, monkeypatch):
    wandb_gym_bridge.uninstall()
    monkeypatch.setattr(gym, "__version__", "0.1")
    wandb_gym_bridge.install()
    assert "watch(folder)" in said.one_warning()
    watch("videos")
    run = runs.init()
    record()
    assert len(runs.finish(run).videos) == 1
    wandb_gym_bridge.uninstall()


def test_a_moviepy_that_is_too_old_for_the_recorders(scripts):
    """It is the one that `pip install --only-binary :all:` takes on Python 3.15."""
    Path("moviepy.py").write_text('__version__ = "0.2.3.1"')
    code = "wandb.init(monitor_gym=True); record()"
    done = scripts.run(code, status=1, warnings=["moviepy 0.2.3.1 is too old", "Could not finish"])
    cure = re.search(r"call (wandb_gym_bridge.configure\(.*?\))", done.stderr)[1]
    scripts.run(f"{cure}; {code}", warnings=["too old"])
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1, 2, 3]]


@pytest.mark.parametrize("logger_uploads", [False, True])
def test_isaac_labs_own_clips_arrive_once(runs, run, said, logger_uploads):
    """With W&B as its logger, rsl_rl logs each new mp4 in its folder at an iteration's end."""
    if not logger_uploads:
        watch("logs")
    Path("logs").mkdir()
    Path("logs/clip.mp4").write_bytes(mp4())
    caught_up()
    run.log({"loss": 1}, step=0)
    if logger_uploads:
        run.log({"video": wandb.Video("logs/clip.mp4", format="mp4")}, step=0)
    assert [upload.data for upload in runs.finish(run).videos] == [mp4()]
    assert "watch" not in said.lines[0]


def test_upload_stops_when_told_not_to_replace_a_runs_exit_code(scripts):
    code = """
        from wandb_gym_bridge import _cli, _wandb
        _wandb.internals.settings_for_adding = lambda: ({}, False)  # as on wandb 0.19.1
        os.dup2(os.open(sys.argv[1], os.O_RDONLY), 0)
        _cli.main(["upload", "--id", "any"])
    """
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    done = scripts.python(scripts.write(code, "import os, sys\n"), os.ttyname(terminal), status=1)
    os.close(keyboard)
    os.close(terminal)
    assert done.stderr.endswith("Aborted!\n")
