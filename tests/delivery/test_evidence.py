"""A clip leaves the outbox only once the run is known to have it."""

import errno
import itertools
import os
import time
from pathlib import Path

import psutil
import pytest

from wandb_gym_bridge._delivery import pipeline

from ..support.clips import caught_up, deliver, placed, traces
from ..support.jobs import kill_job, waiting_job
from ..support.video import mp4
from .test_outbox import left_by_a_dead_job

# Its row is open, so the server never gets it.
UNSENT = "run = wandb.init(monitor_gym=True)\ndeliver(0); run.log({'a': 0}, step=3)"


def videos_in_outboxes():
    return len(list(Path().glob(".wandb-gym-bridge-outbox-*/*.video")))


@pytest.mark.parametrize("job", ["shared", "overlapping", "after another"])
def test_a_next_job_that_cannot_know_sends_the_clip_again(scripts, runs, job):
    process = waiting_job(scripts, UNSENT)
    options = {"id": scripts.run_id, "resume": "allow"}
    run = runs.init(**options) if job == "overlapping" else None
    for _ in range(9 if run else 0):
        run.log({"b": 0})
    kill_job(process)
    if job == "after another":  # on another disk, which took the same steps
        for alive in Path().glob(".wandb-gym-bridge-outbox-*/alive"):
            os.utime(alive, (time.time() - 60,) * 2)
        Path("elsewhere").mkdir()
        other = runs.init(**options, dir=Path("elsewhere").resolve())
        other.log({"b": 0}, step=9)
        runs.finish(other)
    run = run or runs.init(**options, settings={"mode": "shared" if job == "shared" else "online"})
    run.log({"b": 1})
    assert runs.finish(run).names == ["0.mp4"]
    assert not traces()


def test_an_offline_next_job_logs_the_clip_again(scripts, runs, said):
    kill_job(waiting_job(scripts, UNSENT))
    run = runs.init(id=scripts.run_id, resume="allow", mode="offline")
    folder = os.path.join(run.dir, "media", "videos")
    run.log({"b": 1})
    runs.finish(run)
    assert said.lines == [
        f"1 video delivered (videos: 1). The run is offline, so its videos are in {folder}"
    ]
    assert len(os.listdir(folder)) == 1


@pytest.mark.needs("tensorboard")
def test_tensorboards_rows_are_no_evidence(scripts, runs):
    """An old wandb counts steps without them, so a clip's row seems older than it is."""
    code = (
        "run = wandb.init(monitor_gym=True, sync_tensorboard=True)\n"
        "service = getattr(run, '_interface', None) or run._backend.interface\n"
        "for _ in range(5):  # as wandb's service writes TensorBoard's rows\n"
        "    service.publish_partial_history(run=run, data={'a': 0}, user_step=0)\n"
        "run.log({'a': 1}, commit=False); deliver(0); run.log({'b': 1}, commit=False)"
    )
    kill_job(waiting_job(scripts, code))
    scripts.stored.rows[:] = [{"_step": step, "a": 0} for step in range(5)]
    assert runs.finish(
        runs.init(id=scripts.run_id, resume="must", sync_tensorboard=True)
    ).names == ["0.mp4"]


def test_when_the_service_dies_the_clips_are_kept_for_the_next_job(scripts, runs):
    done = scripts.run(
        """
        import contextlib, psutil
        from tests.support.clips import deliver
        run = wandb.init(monitor_gym=True)
        deliver(0)
        run.log({"a": 0}, commit=False)
        for service in psutil.Process().children():
            service.kill()
            service.wait()
        with contextlib.suppress(Exception):
            run.finish()
        """,
        warnings=["Could not log the run's last videos.*wandb's service"],
    )
    assert "0 videos delivered; 1 kept on disk" in done.stderr
    assert f"upload --project project --id {scripts.run_id}`" in done.stderr
    run = runs.init(id=scripts.run_id, resume="allow")
    run.log({"a": 0})
    assert placed(runs.finish(run)) == [(0, "videos", 0)]


@pytest.mark.once
@pytest.mark.needs("wandb>=0.32")
@pytest.mark.parametrize("ending", ["run.finish()", "run.finish()  # raises", "pass"])
def test_a_finish_that_timed_out_keeps_the_latest_clips(scripts, server, ending):
    server.refused.add(scripts.run_id)
    scripts.run(
        f"""
        import contextlib
        from tests.support.clips import deliver
        timeout = {{"finish_timeout": 0.5, "finish_timeout_raises": {"raises" in ending}}}
        run = wandb.init(monitor_gym=True, settings=timeout)
        deliver(0)
        run.log({{"a": 0}})
        with contextlib.suppress(TimeoutError):
            {ending}
        """,
        warnings=["may not have sent"],
    )
    assert videos_in_outboxes() == 1
    server.refused.remove(scripts.run_id)
    scripts.python("-m", "wandb_gym_bridge", "upload", "--id", scripts.run_id)
    assert scripts.stored.names == ["0.mp4"]


@pytest.mark.once
@pytest.mark.needs("wandb>=0.32")
def test_a_finish_within_its_timeout_keeps_nothing(runs):
    run = runs.init(settings={"finish_timeout": 200})
    deliver(0)
    assert runs.finish(run).names == ["0.mp4"]
    assert not traces()


@pytest.mark.parametrize("is_adopted", [False, True])
@pytest.mark.parametrize(("suffix", "nth"), [(".json", 0), (".video", 0), (".video", 1)])
def test_a_clip_that_cannot_be_read_once_is_tried_again(
    runs, said, mocker, suffix, nth, is_adopted
):
    reads = itertools.count()

    def failing_once(original):
        def open_file(path, mode="r", *args, **kwargs):
            is_ours = "-outbox-" in str(path) and str(path).endswith(suffix) and mode == "rb"
            if is_ours and next(reads) == nth:
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            return original(path, mode, *args, **kwargs)

        return open_file

    mocker.patch("builtins.open", failing_once(open))
    mocker.patch.object(Path, "open", failing_once(Path.open))
    run_id = os.urandom(8).hex()
    left_by_a_dead_job(run_id, *[{}] * is_adopted)
    run = runs.init(id=run_id)
    if not is_adopted:
        deliver(0)
    assert [upload.data for upload in runs.finish(run).videos] == [mp4(0)]
    assert "Too many open files" in said.one_warning()
    assert said.lines == ["1 video delivered (videos: 1)."]
    assert not traces()


@pytest.mark.once
def test_a_damaged_copy_is_named_and_left(runs, said):
    video = left_by_a_dead_job("damaged", {}) / "0.video"
    video.write_bytes(mp4()[:100])
    assert runs.finish(runs.init(id="damaged")).videos == []
    assert "is left unsent: the file is cut off" in said.one_warning()
    assert "1 lost" in said.lines[0]
    assert video.exists()


@pytest.mark.once
def test_during_a_run_an_entry_goes_only_once_wandbs_own_file_has_grown(runs, monkeypatch):
    run = runs.init(mode="offline")
    deliver(0)
    run.log({"a": 0})
    run.summary["a"]  # waits for the service
    caught_up()
    monkeypatch.setattr(pipeline, "KEEP_SECONDS", 0)
    caught_up()
    assert videos_in_outboxes() == 1
    for _ in range(100):
        run.log({"a": "x" * 2000})
    run.summary["a"]
    caught_up()
    assert videos_in_outboxes() == 0


def test_a_dead_jobs_lock_is_free_though_its_forked_child_lives(scripts, runs):
    code = (
        "import os; wandb.init(monitor_gym=True); deliver(0)\n"
        "if not (child := os.fork()): time.sleep(200)\n"
        "open('child', 'w').write(str(child))"
    )
    process = waiting_job(scripts, code)
    child = psutil.Process(int(Path("child").read_text()))
    process.kill()
    process.wait()
    try:
        run = runs.init(id=scripts.run_id, resume="allow")
        run.log({"a": 0})
        assert runs.finish(run).names == ["0.mp4"]
    finally:
        child.kill()
