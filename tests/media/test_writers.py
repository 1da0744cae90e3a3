"""Whatever wrote a video, what goes up plays; and bad files cost only themselves."""

import os
import shutil
import subprocess
from pathlib import Path

import imageio_ffmpeg
import pytest
from click.testing import CliRunner
from PIL import Image

from wandb_gym_bridge import configure, log_video, watch
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._media import ffmpeg, probe
from wandb_gym_bridge._sources.watch import watcher

from ..support.browser import console_line
from ..support.envs import Tiny, record
from ..support.video import PLAYABLE, decode, frame, is_playable, mp4

pytestmark = pytest.mark.once
NUMBERS = [3, 9, 15, 21]
FRAMES = [frame(number, (33, 47)) for number in NUMBERS]
EVEN = ("-vf", "scale=48:32")
FORMATS = {
    "fit.mp4": (*EVEN, *PLAYABLE),
    "index-last.mp4": (*EVEN, "-pix_fmt", "yuv420p"),
    "odd-444.MP4": (),
    "ten-bit.mp4": (*EVEN, "-pix_fmt", "yuv420p10le"),
    "mpeg4.mp4": ("-c:v", "mpeg4"),
    "fragments.mp4": (*EVEN, "-pix_fmt", "yuv420p", "-movflags", "frag_keyframe+empty_moov"),
    "quicktime.Mov": (*EVEN, *PLAYABLE),
    "matroska.mkv": (),
    "vp9.WebM": (),
    "mjpeg.avi": ("-c:v", "mjpeg"),
    "animated.gif": (),
}


def encode(path, options=()):
    Path(path).parent.mkdir(exist_ok=True)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "47x33", "-r", "10", "-i", "-"]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *source, *options, path]
    subprocess.run(command, input=b"".join(map(bytes, FRAMES)), check=True)
    return Path(path).read_bytes()


def settle():
    for _ in range(2):
        watcher().scan()


def test_every_format_goes_up_playable_and_the_users_file_is_untouched(runs, run):
    watch("out")
    written = {name: encode(f"out/{name}", options) for name, options in FORMATS.items()}
    found = {upload.name: upload for upload in runs.finish(run).videos}
    assert {name: upload.shades for name, upload in found.items()} == dict.fromkeys(
        written, NUMBERS
    )
    assert all(is_playable(upload.data) for upload in found.values())
    assert all(upload.caption.endswith("4 frames") for upload in found.values())
    for name in ("fit.mp4", "index-last.mp4"):
        assert found[name].data == written[name]
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == written


def test_a_large_clip_gets_its_index_moved_to_the_front(runs, run, monkeypatch):
    written = encode("large.mp4", FORMATS["index-last.mp4"])
    monkeypatch.setattr(probe, "SMALL_BYTES", len(written))
    log_video("large.mp4")
    (upload,) = runs.finish(run).videos
    assert upload.data.index(b"moov") < upload.data.index(b"mdat")
    assert upload.shades == NUMBERS


def write_with_libraries(folder):
    import cv2
    import imageio.v2 as imageio

    for name, codec in (("opencv.mp4", "mp4v"), ("opencv.avi", "XVID")):
        writer = cv2.VideoWriter(f"{folder}/{name}", cv2.VideoWriter_fourcc(*codec), 10, (47, 33))
        for image in FRAMES:
            writer.write(image)
        writer.release()
    imageio.mimsave(f"{folder}/imageio.mp4", FRAMES, fps=10)
    first, *others = map(Image.fromarray, FRAMES)
    first.save(f"{folder}/pillow.gif", save_all=True, append_images=others, duration=100)


PLAYER = """<body><script>
const play = name => new Promise(done => {
  const video = Object.assign(document.createElement("video"), {src: name, muted: true});
  video.onended = () => done(`${name}=${video.getVideoPlaybackQuality().totalVideoFrames > 0}`);
  video.onerror = () => done(`${name}=false`);
  video.play().catch(() => {});
});
(async () => {
  const results = [];
  for (const name of NAMES) results.push(await play(name));
  console.log("played", results.join(" "));
})();
</script>"""


def play_in_chromium(videos):
    """Whether each plays to its end, with pictures."""
    for number, data in enumerate(videos):
        Path(f"{number}.mp4").write_bytes(data)
    names = [f"{number}.mp4" for number in range(len(videos))]
    Path("player.html").write_text(PLAYER.replace("NAMES", repr(names)))
    line = console_line("player.html", "played")
    return [f" {name}=true" in line for name in names]


@pytest.mark.needs("opencv-python-headless")
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_clip_from_each_writer_plays_in_chromium(runs, run):
    """wandb #2143 and moviepy #1072."""
    Path("out").mkdir()
    watch("out")
    write_with_libraries("out")
    for name, options in FORMATS.items():
        encode(f"out/{name}", options)
    for stream in (False, True):
        configure(stream=stream)
        record(f"odd{stream}", Tiny(size=(33, 47)))
    log_video(FRAMES)
    uploaded = [upload.data for upload in runs.finish(run).videos]
    assert len(uploaded) == len(FORMATS) + 7
    assert all(map(is_playable, uploaded))
    unconverted = Path("out/opencv.mp4").read_bytes()
    assert play_in_chromium([*uploaded, unconverted]) == [True] * len(uploaded) + [False]


@pytest.mark.parametrize("name", ["fragments.mp4", "matroska.mkv", "mjpeg.avi", "animated.gif"])
def test_a_writer_that_pauses_is_waited_for(runs, run, name):
    data = encode(name, (*FORMATS[name], "-g", "1"))
    pauses = [len(data) // 2, len(data) - 1]
    if name == "fragments.mp4":
        pauses.insert(1, data.rindex(b"moof") - 4)  # where it is readable as it is
    Path("out").mkdir()
    watch("out")
    for size in [*sorted(pauses), len(data)]:
        Path("out", name).write_bytes(data[:size])
        settle()
    (upload,) = runs.finish(run).videos
    assert (upload.shades, upload.caption) == (NUMBERS, f"{name}, 4 frames")


def test_if_conversion_fails_the_original_goes_with_a_warning(runs, run, said, mocker):
    data = encode("a.webm")
    mocker.patch.object(ffmpeg, "X264", ["-no-such-option"])
    log_video("a.webm")
    (upload,) = runs.finish(run).videos
    assert upload.data == data
    assert upload.row["videos"]["path"].endswith(".webm")
    assert "It goes up as it is" in said.one_warning()


def make_bad_files(folder):
    folder.mkdir(exist_ok=True)
    Path("private.mp4").write_bytes(mp4(1))
    os.mkfifo(folder / "fifo.mp4")
    (folder / "device.mp4").symlink_to("/dev/zero")
    with (folder / "huge.mp4").open("wb") as file:
        file.truncate(4_000_000_000)
    (folder / "playlist.avi").write_text("ffconcat version 1.0\nfile ../private.mp4\n")
    encode(folder / "frameless.mp4", ("-frames:v", "0"))
    deep = folder
    for _ in range(1200):
        (deep := deep / "d").mkdir()
    (deep / "good.mp4").write_bytes(mp4())
    return deep, {
        "fifo.mp4": "not a regular file",
        "device.mp4": "not a regular file",
        "huge.mp4": "over the limit of 2,000 MB",
        "playlist.avi": "not an mp4",
        "frameless.mp4": "no frames",
    }


@pytest.mark.parametrize("way", ["watch", "upload"])
def test_bad_files_are_each_named_and_the_rest_are_sent(runs, run, said, way):
    """stable-baselines3 #294."""
    if way == "watch":
        watch("out")
    deep, causes = make_bad_files(Path("out"))
    if way == "watch":
        assert [upload.data for upload in runs.finish(run).videos] == [mp4()]
        assert "5 skipped" in said.lines[0]
        lines, said.warnings = said.warnings, []
    else:
        lines = CliRunner().invoke(main, ["upload", "out", "--dry-run"]).output.splitlines()
        assert lines[-1] == "Would upload 1; 5 skipped."
    for name, cause in causes.items():
        assert sum(name in line and cause in line for line in lines) == 1
    (deep / "good.mp4").unlink()
    os.removedirs(deep)  # pytest's own clean-up would recurse


def test_a_ctrl_c_that_catches_ffmpeg_before_it_leaves_our_group(runs, run, monkeypatch):
    encode("a.webm")
    script = Path("ffmpeg").absolute()
    script.write_text(f'#!/bin/sh\nmkdir hit && kill -INT $$\nexec "{ffmpeg.path()}" "$@"\n')
    script.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setenv("FFMPEG_BINARY", str(script))
        log_video("a.webm")
        (upload,) = runs.finish(run).videos
    assert Path("hit").exists()
    assert is_playable(upload.data)


LARGE = [frame(number, (480, 480)) for number in range(100)]  # of which ffmpeg probes only a few
LARGE_SHADES = [number % 25 for number in range(100)]


@pytest.mark.parametrize("fps", [125, 62.5])
def test_large_frames_are_all_written_at_the_rate_asked(runs, run, fps):
    log_video(LARGE, fps=fps)
    (upload,) = runs.finish(run).videos
    assert (upload.shades, decode(upload.data)[0]["fps"]) == (LARGE_SHADES, fps)


def test_a_conversion_keeps_a_rate_that_ffmpeg_would_round(runs, run):
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "480x480", "-r", "125", "-i", "-"]
    command = [ffmpeg.path(), "-v", "error", *source, "-c:v", "rawvideo", "-pix_fmt", "bgr24"]
    subprocess.run([*command, "raw.avi"], input=b"".join(map(bytes, LARGE)), check=True)
    log_video("raw.avi")
    (upload,) = runs.finish(run).videos
    assert (upload.shades, decode(upload.data)[0]["fps"]) == (LARGE_SHADES, 125)


def test_a_conversion_keeps_frames_of_unequal_length(runs, run):
    first, *others = [Image.fromarray(frame(number)) for number in range(100)]
    first.save("a.gif", save_all=True, append_images=others, duration=[100] * 80 + [20] * 20)
    log_video("a.gif")
    (upload,) = runs.finish(run).videos
    assert upload.caption == "a.gif, 100 frames"
    assert decode(upload.data)[0]["duration"] == pytest.approx(8.4, abs=0.1)


def test_an_ffmpeg_from_before_5_1_converts_too(runs, run, monkeypatch):
    encode("a.webm")
    script = Path("ffmpeg").absolute()
    script.write_text(
        "#!/bin/bash\n"
        """[[ $* == *-fps_mode* ]] && echo "Unrecognized option 'fps_mode'." >&2 && exit 1\n"""
        f'exec "{ffmpeg.path()}" "$@"\n'
    )
    script.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setenv("FFMPEG_BINARY", str(script))
        log_video("a.webm")
        (upload,) = runs.finish(run).videos
    assert is_playable(upload.data)
