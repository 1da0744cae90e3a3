"""Our faults warn once and reach no script; the script's errors pass untouched."""

import errno
import os
import pickle
import random
import signal
from pathlib import Path

import numpy as np
import pytest

import wandb_gym_bridge

from .support.clips import caught_up, deliver, placed
from .support.envs import Tiny, record, recorded, start

WRITE = "moviepy.video.io.ImageSequenceClip.ImageSequenceClip.write_videofile"


def test_a_full_disk(runs, run, said, mocker):
    fault = mocker.patch("shutil.move", side_effect=OSError(errno.ENOSPC, "No space left"))
    wandb_gym_bridge.configure(remove_files=True)
    record(episodes=3)
    caught_up()
    mocker.stop(fault)
    warning = said.one_warning()
    assert "No space left" in warning
    assert "Free some space" in warning
    assert str(Path("videos/rl-video-episode-0.mp4").absolute()) in warning
    assert len(list(Path("videos").glob("*.mp4"))) == 3
    deliver(1)
    assert runs.finish(run).names == ["1.mp4", *(f"rl-video-episode-{n}.mp4" for n in range(3))]
    assert said.lines == ["4 videos delivered (videos: 4)."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file. Check the path"), (b"", "empty"), (b"\0\0\0\x20ftypisom", "cut off")],
)
def test_a_file_that_is_not_whole(runs, run, said, mocker, content, cause):
    mocker.patch(WRITE, lambda _, path, **__: content is None or Path(path).write_bytes(content))
    record()
    warning = said.one_warning()
    assert cause in warning
    assert "rl-video-episode-0.mp4" in warning
    assert Path("videos/rl-video-episode-0.mp4").exists() == (content is not None)
    assert runs.finish(run).rows == []
    assert "1 lost" in said.lines[0]


def test_a_changed_log_signature_costs_no_row_and_no_clip(runs, run, said, mocker):
    target = "wandb_gym_bridge._wandb.internals.log_arguments"
    mocker.patch(target, side_effect=TypeError("unexpected keyword"))
    deliver(1)
    run.log({"loss": 1})
    run.log({"loss": 2})
    assert "unexpected keyword" in said.one_warning()
    stored = runs.finish(run)
    assert stored.metrics[:2] == [(0, {"loss": 1}), (1, {"loss": 2})]
    assert placed(stored) == [(2, "videos", 1)]


def test_a_wandb_without_a_private_name(said, monkeypatch):
    wandb_gym_bridge.uninstall()
    monkeypatch.delattr("wandb.sdk.wandb_init._WandbInit")
    wandb_gym_bridge.install()
    assert "is unsupported" in said.one_warning()
    record()
    wandb_gym_bridge.uninstall()


def test_a_dead_service(scripts):
    process = scripts.start(
        scripts.write("""
            import os, psutil
            wandb.init(monitor_gym=True).log({"started": 1})
            wandb_gym_bridge.configure()  # which waits for delivery to be idle
            for service in psutil.Process().children():
                service.kill()
                service.wait()
            record(episodes=6)
            from tests.support.clips import caught_up
            caught_up()
            print("trained", flush=True)
            os._exit(0)  # wandb's own exit handler would fail
        """)
    )
    done = scripts.finish(process, warnings=[r"Could not deliver /.*rl-video-episode-\d\.mp4"])
    assert done.stdout.endswith("trained\n")


@pytest.mark.parametrize("error", [OSError("the recorder's"), KeyboardInterrupt()])
def test_a_recorders_error_passes_through_and_its_clip_survives(runs, run, mocker, error):
    env = start(recorded())
    fault = mocker.patch(WRITE, side_effect=error)
    with pytest.raises(type(error)) as caught:
        env.close()
    assert caught.value is error
    assert fault.call_count == 1
    mocker.stop(fault)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]


def test_ctrl_c_inside_our_code_passes_through(run, mocker):
    mocker.patch("shutil.copyfile", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        record()
    mocker.stopall()


def test_a_recorder_that_fails_when_we_stop_it_does_not_fail_finish(runs, run, said):
    env = start(recorded())
    env.unwrapped.size = (32, 32)
    env.step(0)
    assert runs.finish(run).exit_code == 0
    assert "same size" in said.one_warning()
    assert "1 lost" in said.lines[0]


@pytest.mark.parametrize("stream", [False, True])
def test_random_state_and_signal_handlers_stay(runs, run, stream):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return random.getstate(), pickle.dumps(np.random.get_state()), handlers

    wandb_gym_bridge.configure(stream=stream)
    np.random.random()  # so that a draw moves only the position, and refills no key
    before = state()
    record(env=Tiny(), episodes=2)
    run.log({"loss": 1})
    assert len(runs.finish(run).videos) == 2
    assert state() == before


@pytest.mark.parametrize(
    ("number", "cause"),
    [(errno.ENOSPC, "is full"), (errno.EDQUOT, "is full"), (errno.EROFS, "is read-only")],
)
def test_a_disk_gives_one_warning_whatever_it_breaks(runs, run, said, mocker, number, cause):
    caught_up()
    for target in ("shutil.copyfile", "tempfile.TemporaryFile", "pathlib.Path.write_bytes"):
        mocker.patch(target, side_effect=OSError(number, os.strerror(number)))
    record()
    wandb_gym_bridge.log_video(np.zeros((2, 16, 16, 3), np.uint8))
    mocker.stopall()
    runs.finish(run)
    assert f"The disk {cause}." in said.one_warning()
    assert "2 lost" in said.lines[0]
