"""`configure(stream=True)`. Each recorder's own tests run with it too."""

import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from wandb_gym_bridge import configure
from wandb_gym_bridge._media import encoder
from wandb_gym_bridge._media import ffmpeg as ffmpeg_module

from ...support import video
from ...support.envs import FPS, Tiny, play, record, recorded, start
from ...support.scripts import wait_until

CLIP = Path("videos/rl-video-episode-0.mp4")


def ffmpegs(process=None):
    return [child for child in (process or psutil.Process()).children() if "ffmpeg" in child.name()]


@pytest.fixture(autouse=True)
def streaming():
    configure(stream=True)
    yield
    assert not ffmpegs()
    assert not list(Path().glob("videos/.*"))


def drawing(draw, **options):
    """A `Tiny` whose frames pass through `draw`."""

    class Drawing(Tiny):
        def render(self):
            return draw(super().render())

    return Drawing(**options)


def frames_of(env):
    return getattr(env, "video_recorder", env).recorded_frames


def test_the_same_files_as_the_recorder_would_give():
    def files(folder):
        record(folder, Tiny(length=7), 3, step_trigger=lambda step: step % 5 == 0, video_length=3)
        return {
            file.name: video.shades(file.read_bytes())
            if file.suffix == ".mp4"
            else file.read_text()
            for file in Path(folder).iterdir()
        }

    streamed = files("videos")
    configure(stream=False)
    assert streamed == files("stock")
    assert len(streamed) >= 4


def test_a_browser_friendly_file_appears_only_when_whole():
    env = start(recorded(env=Tiny(size=(17, 21))))
    assert not CLIP.exists()
    env.close()
    data = CLIP.read_bytes()
    meta, _ = video.decode(data)
    assert (meta["codec"], meta["size"], meta["fps"]) == ("h264", (22, 18), FPS)
    assert meta["pix_fmt"].startswith("yuv420p")
    assert data.index(b"moov") < data.index(b"mdat")


def reused(frame, buffer=np.zeros((16, 16, 3), np.uint8)):  # noqa: B008
    buffer[:] = frame
    return buffer


DRAWINGS = {
    "not contiguous": lambda frame: np.asfortranarray(frame)[::-1],
    "rgba": lambda frame: np.dstack([frame, np.full((16, 16), 255, np.uint8)]),
    "grey": lambda frame: frame[:, :, 0],
    "one channel": lambda frame: frame[:, :, :1],
    "float to 1": lambda frame: frame / 255,
    "float to 255": lambda frame: frame.astype(np.float32),
    "int64": lambda frame: frame.astype(np.int64),
    "one buffer": reused,
}


@pytest.mark.parametrize("kind", DRAWINGS)
def test_frames_as_envs_give_them(kind):
    record(env=drawing(DRAWINGS[kind]))
    assert video.shades(CLIP.read_bytes()) == [0, 1, 2, 3]


def test_colours_and_orientation():
    image = np.zeros((32, 48, 3), np.uint8)
    image[:16, :, 0] = image[:, 32:, 2] = 200
    record(env=drawing(lambda _: np.asfortranarray(image)))
    decoded = video.decode(CLIP.read_bytes())[1][0]
    assert np.abs(decoded.astype(int) - image).mean() < 6


def test_rgb_array_list():
    record(env=gym.wrappers.RenderCollection(Tiny()))
    assert video.shades(CLIP.read_bytes()) == [0, 1, 2, 3]


def test_a_size_change_warns_and_keeps_every_frame(said):
    env = start(recorded())
    for size in ((32, 32), (10, 12)):
        env.unwrapped.size = size
        env.step(0)
    env.close()
    assert "from 16x16 to 32x32" in said.one_warning()
    assert video.shades(CLIP.read_bytes()) == [0, 1, 2, 3]


@pytest.mark.parametrize(("size", "expected"), [((64, 96), (48, 32)), ((16, 16), (16, 16))])
def test_max_height_only_shrinks(size, expected):
    configure(max_height=33)
    record(env=Tiny(size=size))
    assert video.decode(CLIP.read_bytes())[0]["size"] == expected


def test_a_path_stays_text():
    name = "-a %d; $(b) 视频:x"
    record(name, name_prefix=name)
    assert video.shades(Path(name, f"{name}-episode-0.mp4").read_bytes()) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "read", [list, np.array, lambda f: f[-1], lambda f: f[1:], lambda f: f + f]
)
def test_reading_the_frames_names_the_setting(read):
    env = start(recorded())
    assert len(frames_of(env)) == 2
    with pytest.raises(RuntimeError, match="stream=False"):
        read(frames_of(env))
    env.close()


def test_without_streaming_a_large_recording_gets_one_hint(said, monkeypatch):
    configure(stream=False)
    monkeypatch.setattr("wandb_gym_bridge._sources.recorders.advice.HINT_BYTES", 2000)
    start(recorded()).close()
    assert said.warnings == []
    record(episodes=2)
    assert "stream=True" in said.one_warning()


def test_if_ffmpeg_cannot_start_the_recorder_encodes(runs, run, said, mocker):
    mocker.patch.object(ffmpeg_module, "path", return_value="/no/such/ffmpeg")
    record(episodes=2)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert "/no/such/ffmpeg" in said.one_warning()


def test_if_ffmpeg_dies_training_goes_on(runs, run, said, mocker):
    fault = mocker.patch.object(ffmpeg_module, "X264", ["-preset", "nonsense"])
    Path("videos").mkdir()
    CLIP.write_bytes(video.mp4())  # an older file must not pass for the clip
    env = recorded()
    play(env)
    mocker.stop(fault)
    play(env)
    assert "nonsense" in said.one_warning()
    assert runs.finish(run).names == ["rl-video-episode-1.mp4"]
    assert "1 lost" in said.lines[0]


def test_a_slow_encoder_holds_the_loop_back_and_drops_nothing():
    env = start(recorded(env=Tiny(length=40, size=(512, 512))))
    (ffmpeg,) = ffmpegs()
    ffmpeg.suspend()
    loop = threading.Thread(target=lambda: [env.step(0) for _ in range(39)])
    loop.start()
    wait_until(lambda: env.unwrapped.steps >= 5)
    loop.join(0.5)
    assert env.unwrapped.steps < 20
    ffmpeg.resume()
    loop.join()
    env.close()
    assert video.shades(CLIP.read_bytes()) == [n % video.SHADES for n in range(41)]


@pytest.mark.parametrize("size", [16, 1024], ids=["at the stop", "in mid-clip"])
def test_a_stalled_encoder_is_given_up(said, monkeypatch, size):
    monkeypatch.setattr(encoder, "STALL_SECONDS", 0.2)
    env = start(recorded(env=Tiny(length=9, size=(size, size))), steps=0)
    ffmpegs()[0].suspend()
    for _ in range(9):
        env.step(0)
    env.close()
    assert "That clip is lost" in said.one_warning()
    assert not CLIP.exists()


def test_a_fork_during_a_clip():
    def child():
        env.step(0)
        Path("stepped").touch()
        time.sleep(200)

    env = start(recorded())
    process = multiprocessing.get_context("fork").Process(target=child)
    configure(stream=False)  # for the child's own recording
    process.start()
    try:
        wait_until(Path("stepped").exists)
        env.close()
    finally:
        process.kill()
        process.join()
    assert video.shades(CLIP.read_bytes()) == [0, 1]


@pytest.mark.once
@pytest.mark.parametrize("killed", [False, True])
def test_no_ffmpeg_outlives_the_script(scripts, killed):
    script = scripts.write("""
        wandb_gym_bridge.configure(stream=True)
        env = start(recorded("unfinished"))
        print("ready", flush=True)
        input()
    """)
    process = scripts.start(script)
    assert process.stdout.readline() == "ready\n"
    (ffmpeg,) = ffmpegs(psutil.Process(process.pid))
    if killed:
        os.kill(process.pid, signal.SIGKILL)
    scripts.finish(process, status=-signal.SIGKILL * killed, stdin="\n")
    wait_until(lambda: not ffmpeg.is_running() or ffmpeg.status() == psutil.STATUS_ZOMBIE)
    assert not list(Path("unfinished").glob("*.mp4" if killed else ".*"))


@pytest.mark.once
def test_moviepys_choice_of_ffmpeg_is_honoured(monkeypatch):
    chosen = Path("chosen ffmpeg").absolute()
    chosen.symlink_to(ffmpeg_module.path())
    monkeypatch.setenv("FFMPEG_BINARY", str(chosen))
    env = start(recorded())
    assert [process.cmdline()[0] for process in ffmpegs()] == [str(chosen)]
    env.close()
    assert video.shades(CLIP.read_bytes()) == [0, 1]
