"""Runs the examples of docs/long-jobs.md."""

import re
import signal
import uuid

import psutil
import pytest

from .support.clips import placed, traces
from .support.docs import examples
from .support.jobs import kill_job, waiting_job
from .support.scripts import ROOT, wait_until
from .support.video import shades

pytestmark = [pytest.mark.once, pytest.mark.needs("pygame-ce")]
SLURM, SWEEP, RANKS = examples("docs/long-jobs.md")


def test_a_job_that_is_stopped_and_resumed(scripts, tmp_path):
    job = scripts.start(scripts.write(SLURM, header=""))
    wait_until((tmp_path / "videos/rl-video-episode-2.mp4").exists)
    job.send_signal(signal.SIGTERM)
    scripts.finish(job, status=1)
    (tmp_path / "videos").rename("first")
    assert len(scripts.stored.metrics) < 20
    scripts.python("script.py")
    assert scripts.stored.metrics == [(n, {"episode": n}) for n in range(20)]
    # Each job numbers its own episodes, so count by name. A lone frame is skipped.
    finished = [path for path in tmp_path.glob("*/rl-*.mp4") if len(shades(path.read_bytes())) > 1]
    delivered = [video.name for video in scripts.stored.videos]
    assert sorted(delivered) == sorted(path.name for path in finished)
    assert not traces()


def test_the_slurm_recipes_bring_the_signal_to_python():
    """By sbatch's manual, the signal goes to job steps, or with `B:` to the batch shell alone."""
    page = (ROOT / "docs/long-jobs.md").read_text()
    recipes = re.findall(r"--signal=(B:)?TERM@\d+\s*(\w+)", page)
    assert recipes == [("B:", "exec"), ("", "srun")]


def test_a_job_whose_every_process_gets_the_signal_is_made_good_by_the_next(scripts, runs):
    """As under `srun` on some clusters. wandb's service dies of it."""
    job = waiting_job(scripts, "wandb.init(monitor_gym=True); deliver(0)")
    for process in [*psutil.Process(job.pid).children(recursive=True), job]:
        process.send_signal(signal.SIGTERM)
    job.wait()
    run = runs.init(id=scripts.run_id, resume="allow")
    run.log({"n": 0})
    assert runs.finish(run).names == ["0.mp4"]


def test_a_sweep(scripts, server):
    trials = server.sweep_queue = [uuid.uuid4().hex for _ in range(2)]
    scripts.run(SWEEP, header="", env={"WANDB_RUN_ID": None})
    assert [len(server.runs[trial].videos) for trial in trials] == [1, 1]


@pytest.mark.needs("torch")
def test_ranks(scripts):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    scripts.python(*torchrun, scripts.write(RANKS, header=""), env={"GLOO_SOCKET_IFNAME": "lo"})
    ranks = [re.search(r"rank (\d)", video.caption)[1] for video in scripts.stored.videos]
    assert sorted(ranks) == ["0", "1"]


def test_an_offline_job_that_is_killed(scripts):
    code = (
        "run = wandb.init(monitor_gym=True, mode='offline')\n"
        "deliver(0)\n"
        "for _ in range(2000): run.log({'loss': 0})  # wandb writes its file in blocks\n"
        "deliver(1); run.log({'loss': 1}); deliver(2); run.summary['loss']"
    )
    kill_job(waiting_job(scripts, code))
    scripts.python("-m", "wandb", "sync", "wandb/latest-run")
    upload = ("upload", "--project", "project", "--id", scripts.run_id)
    scripts.python("-m", "wandb_gym_bridge", *upload)
    assert [number for *_, number in placed(scripts.stored)] == [0, 1, 2]
    assert scripts.stored.summary["videos"]["caption"].startswith("2.mp4")
    assert not traces()
