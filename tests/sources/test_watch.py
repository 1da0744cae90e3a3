"""`watch(folder)`."""

import os
from pathlib import Path

import pytest

from wandb_gym_bridge import configure, watch
from wandb_gym_bridge._sources import watch as folders

from ..support.clips import deliver
from ..support.envs import record
from ..support.scripts import wait_until
from ..support.video import mp4

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def only_scans_by_hand(monkeypatch):
    monkeypatch.setattr(folders, "POLL_SECONDS", 1000)


def write(name, data):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def settle():
    folders.watcher().scan()
    folders.watcher().scan()


def contents(stored):
    return [upload.data for upload in stored.videos]


def test_files_go_up_during_a_run_without_the_flag(server, runs, monkeypatch):
    monkeypatch.setattr(folders, "POLL_SECONDS", 0.02)
    watch("not/yet")
    run = runs.init(monitor_gym=False)
    write("not/yet/deep/视频 a-episode-7.MP4", mp4(1))
    wait_until(lambda: server.runs[run.id].mp4s)
    (upload,) = runs.finish(run).videos
    assert (upload.data, upload.caption) == (mp4(1), "视频 a-episode-7.MP4, episode 7, 3 frames")


def test_each_file_once_and_only_when_whole(runs, run):
    write("out/before.mp4", mp4(0))
    watch("out")
    watch("out/../out")
    path = write("out/a.mp4", mp4(1)[:-100])
    settle()
    write(path, mp4(1))
    settle()
    watch(".")  # holds the first folder, and wandb's own copies
    write(path, mp4(2))
    settle()
    path.rename("out/renamed.mp4")
    settle()
    write("out/at-the-end.mp4", mp4(3))
    assert contents(runs.finish(run)) == [mp4(1), mp4(2), mp4(3)]


def test_a_file_that_never_becomes_whole_is_reported(runs, run, said):
    watch("out")
    write("out/a.mp4", mp4()[:-100])
    assert runs.finish(run).videos == []
    assert "a.mp4 is lost: the file is cut off" in said.one_warning()


def test_a_hooked_recorders_clip_is_not_doubled_whichever_comes_first(runs, run):
    watch("videos")
    record()
    write("videos/1.mp4", mp4(1))
    settle()
    deliver(1)
    assert runs.finish(run).names == ["rl-video-episode-0.mp4", "1.mp4"]


def test_files_go_to_the_run_in_which_they_appeared(runs, said):
    watch("out")
    found = []
    for number, flag in enumerate((True, False, True)):
        run = runs.init(monitor_gym=flag)
        write(f"out/{number}.mp4", mp4(number))
        found.append(contents(runs.finish(run)))
        write(f"out/between-{number}.mp4", mp4(9))
    assert found == [[mp4(0)], [], [mp4(2)]]


def test_an_empty_run_names_the_folder(runs, run, said):
    watch("out")
    runs.finish(run)
    assert f"No new mp4 appeared under {os.path.realpath('out')}" in said.lines[0]


def test_of_10000_files_only_the_new_one_is_read(runs, run, mocker):
    Path("out").mkdir()
    for number in range(10_000):
        Path(f"out/{number}.mp4").touch()
    configure(remove_files=True)
    watch("out")
    read = mocker.spy(folders, "probe")
    write("out/new.mp4", mp4())
    settle()
    assert (runs.finish(run).names, read.call_count) == (["new.mp4"], 1)
    assert len(os.listdir("out")) == 10_000


def test_a_file_is_no_folder():
    with pytest.raises(NotADirectoryError, match="Pass the folder"):
        watch(write("a.mp4", b""))


@pytest.mark.parametrize("folder", [b"x", None, 3])
def test_a_folder_is_text_or_a_path(folder):
    with pytest.raises(TypeError):
        watch(folder)
