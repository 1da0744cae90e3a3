import hashlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from wandb_gym_bridge._cli import main

from ..conftest import is_installed
from ..support.video import mp4

GOOD = ["a b-step-5-to-step-9.MP4", "rl-episode-2.mp4", "rl-episode-10.mp4", "видео.mp4"]
BAD = {"empty.mp4": b"", "cut.mp4": mp4()[:-99], "text.mp4": b"hello, world", "clip.avi": b"RIFF"}


@pytest.fixture(autouse=True)
def folder(server, tmp_path, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    Path("old").mkdir()
    for name, data in {**{name: mp4(n) for n, name in enumerate(GOOD)}, **BAD}.items():
        Path("old", name).write_bytes(data)
    wandb.teardown()  # so that wandb reads its variables again
    yield
    wandb.teardown()


def upload(*arguments, status=0):
    result = CliRunner().invoke(main, ["upload", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_natural_order_and_a_repeat_adds_only_what_is_new(server):
    before = set(server.runs)
    output = upload("old")
    (run_id,) = set(server.runs) - before
    assert f"Run {run_id}: 4 uploaded, 0 already there, 4 skipped." in output
    assert all(output.count(f"old/{name}: ") == 1 for name in BAD)

    Path("old/eval").mkdir()
    Path("old/eval/new.mp4").write_bytes(mp4(9))
    assert "1 uploaded, 4 already there" in upload("old", "--id", run_id)
    assert "0 uploaded, 5 already there" in upload(".", "--id", run_id)
    uploads = server.runs[run_id].videos
    assert [(u.row["_step"], u.key, u.data) for u in uploads] == [
        *((n, "videos", mp4(n)) for n in range(4)),
        (4, "eval/videos", mp4(9)),
    ]
    assert uploads[0].caption == "a b-step-5-to-step-9.MP4, steps 5-9, 3 frames"
    assert uploads[2].caption == "rl-episode-10.mp4, episode 10, 3 frames"


@pytest.mark.once
def test_a_dry_run_contacts_nothing(server):
    before = set(server.runs)
    output = upload("old", "--dry-run")
    assert "videos: rl-episode-2.mp4, episode 2, 3 frames" in output
    assert "Would upload 4; 4 skipped." in output
    assert set(server.runs) == before


@pytest.mark.once
def test_refusals(monkeypatch):
    Path("none").mkdir()
    assert "no whole mp4" in upload("none", status=1)
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert "wandb is offline" in upload("old", "--id", "any", status=1)


@pytest.mark.once
def test_a_run_that_does_not_exist():
    assert "Could not open the run" in upload("old", "--id", "no-such-run", status=1)


@pytest.mark.once
def test_a_failure_is_counted_and_can_be_retried(said, mocker):
    mocker.patch("wandb.Video", side_effect=OSError("No space left"))
    assert "4 failed. To retry them, repeat with --id" in upload("old", status=1)
    said.one_warning()


def test_adding_to_a_run_that_failed_adds_only_videos(scripts):
    env = {"WANDB_CONSOLE": "wrap", "WANDB_X_DISABLE_META": None}
    code = "import sys; wandb.init(config={'rate': 3}).log({'n': 0}); print('mine'); sys.exit(7)"
    scripts.run(code, status=7, env=env)
    stored = scripts.stored
    log, files = list(stored.log), dict(stored.files)
    done = scripts.python("-m", "wandb_gym_bridge", "upload", "old", env=env)
    assert len(stored.videos) == 4
    assert json.loads(stored.config)["rate"] == {"value": 3}
    if is_installed("wandb>=0.19.11"):
        assert "cannot add to a run" not in done.stderr
        assert (stored.exit_code, stored.log) == (7, log)
        assert stored.files["wandb-metadata.json"] == files["wandb-metadata.json"]
    else:
        assert done.stderr.index("cannot add to a run without") < done.stderr.index("Resuming")


@pytest.mark.once
def test_the_list_that_an_earlier_release_kept_still_matches(runs):
    Path("was").mkdir()
    Path("was/a.mp4").write_bytes(unfit := mp4(1, options=()))
    run = runs.init()
    run.summary["wandb_gym_bridge/uploaded"] = hashlib.sha256(b"a.mp4" + unfit).hexdigest()[:12]
    run_id = run.id
    runs.finish(run)
    assert "0 uploaded, 1 already there" in upload("was", "--id", run_id)
