"""The folder in which clips wait."""

import errno
import json
import os
import shutil
import time
from pathlib import Path

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._delivery import leftovers
from wandb_gym_bridge._transport.outbox import name_for

from ..support.clips import caught_up, deliver, traces
from ..support.envs import record
from ..support.scripts import wait_until
from ..support.video import mp4
from ..support.workers import make_vector

pytestmark = pytest.mark.once
VERSION_1 = json.loads(Path(__file__).with_name("outbox_entry_v1.json").read_text())


def left_by_a_dead_job(run_id, *entries, age=0):
    """Each entry is its file's bytes, or how it differs from a stored one of version 1."""
    folder = Path(f"{name_for(f'project/{run_id}')}-{os.urandom(4).hex()}")
    (folder / "held").mkdir(parents=True)
    (folder / "ready").mkdir()
    for number, entry in enumerate(entries):
        if isinstance(entry, dict):
            (folder / f"{number}.video").write_bytes(mp4(number))
            clip = {**VERSION_1["clip"], "id": str(number)}
            own = {"run": f"project/{run_id}", "file": f"{number}.video", "clip": clip}
            entry = json.dumps({**VERSION_1, **own, **entry}).encode()
        (folder / "ready" / f"{number}.json").write_bytes(entry)
    os.utime(folder, (time.time() - age,) * 2)
    return folder


def test_format_version_1_is_read(runs):
    left_by_a_dead_job("one", {})
    (upload,) = runs.finish(runs.init(id="one")).videos
    assert upload.data == mp4(0)
    assert upload.caption == (
        "rl-video-episode-4.mp4, episode 4, training step 900, 3 frames, worker 1, return 7.5"
    )
    assert not traces()


def test_fields_that_a_later_release_added_are_ignored(runs):
    clip = {**VERSION_1["clip"], "colour": "red"}
    state = {**VERSION_1["state"], "tries": 3, "path": "elsewhere"}
    left_by_a_dead_job("later", {"clip": clip, "state": state, "weight": 1})
    (upload,) = runs.finish(runs.init(id="later")).videos
    assert upload.data == mp4(0)
    assert "return 7.5" in upload.caption
    assert not traces()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (b'{"version": 1, "ru', "half-written"),
        (b"", "half-written"),
        (b"[" * 100_000, "half-written"),
        (b"[1]", "no entry of an outbox"),
        ({"version": 2}, "format version 2, which needs a newer bridge"),
        ({"run": "project/other"}, "belongs to another run"),
        ({"file": "../private.mp4"}, "video is missing"),
        ({"clip": {"colour": "red"}}, "lacks a field"),
        ({"clip": ["path"]}, "of the wrong type"),
        ({"state": None}, "of the wrong type"),
        ({"report": {"colour": "red"}}, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_entry_is_named_and_left_and_the_rest_are_sent(runs, said, entry, cause):
    Path("private.mp4").write_bytes(mp4(9))
    run_id = os.urandom(8).hex()
    bad = left_by_a_dead_job(run_id, {}, entry, {}) / "ready/1.json"
    assert [upload.data for upload in runs.finish(runs.init(id=run_id)).videos] == [mp4(0), mp4(2)]
    if cause:
        warning = said.one_warning()
        assert f"{bad} is left unsent" in warning
        assert cause in warning
        assert ("Upgrade" in warning) == ("newer" in cause)
        assert said.lines == ["2 videos delivered (videos: 2); 1 lost (see the warnings above)."]
        assert bad.exists()


def test_what_dead_jobs_leave_is_bounded(runs, said, monkeypatch):
    monkeypatch.setattr(leftovers, "MAX_OUTBOXES", 3)
    left_by_a_dead_job("ancient", {}, age=31 * 86400)
    left = [left_by_a_dead_job(f"dead{n}", {}, age=n) for n in (1, 2, 3)]
    runs.finish(runs.init())
    assert traces() == sorted(left[:2])
    assert "Removed 1 videos that a killed job of run project/dead3" in said.one_warning()


def test_nothing_is_written_unless_a_run_is_monitored(runs, said):
    envs = make_vector("async")
    run = runs.init(monitor_gym=False)
    record()
    envs.reset()
    caught_up()
    assert not traces()
    envs.close()
    runs.finish(run)
    assert "pass monitor_gym=True" in said.one_warning()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_cleaned_tmpdir_costs_nothing(scripts, workers):
    Path("tmp").mkdir()
    scripts.run(
        f"""
        import pathlib, shutil
        from tests.support.workers import make_vector
        run = wandb.init(monitor_gym=True)
        env = make_vector("async", reset=False) if {workers} else recorded()
        for number in range(8):
            env.reset()
            env.step([0, 0] if {workers} else 0)
            run.log({{"n": number}})
            for path in pathlib.Path("tmp").iterdir():
                shutil.rmtree(path, ignore_errors=True)
        env.close()
        """,
        env={"TMPDIR": str(Path("tmp").absolute())},
    )
    assert len(scripts.stored.videos) == 8 * max(workers, 1)


def test_an_outbox_and_a_notice_that_have_gone_are_made_again(runs, run):
    envs = make_vector("async", count=1)
    for number in range(4):
        deliver(number)
        notice, outbox = traces()
        notice.unlink()
        shutil.rmtree(outbox, ignore_errors=True)
        envs.step([0])
        envs.reset()
        wait_until(lambda: len(traces()) == 2)
        run.log({"n": number})
    envs.close()
    assert len(runs.finish(run).videos) == 8
    assert not traces()


def test_with_a_full_disk_and_workers_the_counts_add_up(runs, run, said, mocker):
    def unless_full(original):
        def write(*args, **kwargs):
            if Path("full").exists():
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*args, **kwargs)

        return write

    mocker.patch("shutil.copyfile", unless_full(shutil.copyfile))
    mocker.patch.object(Path, "write_bytes", unless_full(Path.write_bytes))
    envs = make_vector("async")
    for number in range(6):
        if number in (2, 4):
            caught_up()
            Path("full").touch() if number == 2 else Path("full").unlink()
        envs.step([0, 0])
        envs.reset()
    envs.step([0, 0])
    envs.close()
    assert len(runs.finish(run).videos) == 10
    assert said.lines == ["10 videos delivered (videos: 10); 4 lost (see the warnings above)."]
    assert "No space left" in said.one_warning()


def test_after_uninstall_workers_write_nothing_more(runs, run):
    envs = make_vector("async")
    envs.step([0, 0])
    wandb_gym_bridge.uninstall()
    for _ in range(2):
        envs.reset()
        envs.step([0, 0])
    envs.close()
    assert not traces()
    assert len(runs.finish(run).videos) == 2
