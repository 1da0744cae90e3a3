"""A recorder in any child of the run's process, or in a rank beside it, delivers."""

import concurrent.futures
import multiprocessing

import pytest

from wandb_gym_bridge import log_video

from ..support.clips import traces
from ..support.video import frame
from ..support.workers import record_from

LAUNCHER = ("-m", "wandb_gym_bridge", "run")
RECORD = "from tests.support.workers import record_from; record_from({})"


def first_shades(stored):
    return sorted(upload.shades[0] for upload in stored.videos)


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("fork", "pool"),
        ("spawn", "executor"),
        pytest.param("fork", "executor", marks=pytest.mark.once),
        pytest.param("forkserver", "pool", marks=pytest.mark.once),
    ],
)
def test_pools_and_executors(runs, run, method, kind):
    context = multiprocessing.get_context(method)
    pool = context.Pool(2) if kind == "pool" else concurrent.futures.ProcessPoolExecutor(2, context)
    with pool:
        list(pool.map(record_from, [0, 5, 10]))
    assert first_shades(runs.finish(run)) == [0, 5, 10]
    assert not traces()


@pytest.mark.once
def test_a_grandchild_and_log_video(runs, run):
    def child():
        process = multiprocessing.get_context("spawn").Process(target=record_from, args=(5,))
        process.start()
        process.join()
        log_video([frame(10), frame(11)])

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert first_shades(runs.finish(run)) == [5, 10]


@pytest.mark.once
def test_a_child_with_no_recorder_imports_nothing_heavy(scripts):
    done = scripts.run(
        """
        import multiprocessing, sys

        def report():
            print(*sys.modules)

        if __name__ == "__main__":
            import wandb_gym_bridge, wandb
            wandb.init(monitor_gym=True)
            process = multiprocessing.get_context("spawn").Process(target=report)
            process.start()
            process.join()
        """,
        header="",
    )
    loaded = set(done.stdout.split())
    assert "wandb_gym_bridge" in loaded
    assert not loaded & {"wandb", "numpy", "gymnasium", "moviepy", "filelock", "click"}


@pytest.mark.once
def test_under_the_launcher_a_subprocess_delivers_unless_it_is_another_job(scripts):
    script = scripts.write(
        f"""
        import os, subprocess, sys, wandb
        wandb.init(monitor_gym=True)
        subprocess.run([sys.executable, "-c", {RECORD.format(5)!r}], check=True)
        batch = {{**os.environ, "SLURM_JOB_ID": "7"}}
        subprocess.run([sys.executable, "-c", {RECORD.format(10)!r}], check=True, env=batch)
        """,
        header="",
    )
    scripts.python(*LAUNCHER, script)
    assert first_shades(scripts.stored) == [5]


@pytest.mark.once
def test_a_child_with_a_run_of_its_own_keeps_its_clips(scripts, server):
    own = f"import wandb; wandb.init(monitor_gym=True, id='{scripts.run_id}2'); {RECORD.format(5)}"
    script = scripts.write(f"""
        import subprocess, sys
        wandb.init(monitor_gym=True)
        subprocess.run([sys.executable, "-c", {own!r}], check=True)
        record()
    """)
    scripts.python(*LAUNCHER, script)
    assert first_shades(scripts.stored) == [0]
    assert first_shades(server.runs[f"{scripts.run_id}2"]) == [5]


@pytest.mark.once
@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("launcher", "options"),
    [(LAUNCHER, ()), ((), ()), ((), ("--log-dir", "/dev/null"))],
    ids=["launcher", "import", "no log dir"],
)
def test_torchruns_ranks_publish_to_the_one_with_the_run(scripts, launcher, options):
    script = scripts.write(
        """
        import os, wandb, torch.distributed as ranks
        from tests.support.workers import record_from
        ranks.init_process_group("gloo")
        run = wandb.init(monitor_gym=True) if ranks.get_rank() == 0 else None
        ranks.barrier()
        record_from(5 * ranks.get_rank())
        ranks.barrier()
        ranks.destroy_process_group()
        """,
        header="" if launcher else "import wandb_gym_bridge\n",
    )
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    scripts.python(*launcher, *torchrun, *options, script, env={"GLOO_SOCKET_IFNAME": "lo"})
    found = [(upload.shades[0], upload.caption.split(", ")[3]) for upload in scripts.stored.videos]
    assert sorted(found) == [(0, "rank 0"), (5, "rank 1")]
    assert not traces()


@pytest.mark.once
def test_a_ranks_helper_leaves_the_ranks_notice(scripts):
    rank = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    scripts.run(
        """
        import glob, os, subprocess, sys
        before = dict(os.environ)  # as a helper has that was started before the import
        import wandb_gym_bridge, wandb
        wandb.init(monitor_gym=True)
        (session,) = wandb_gym_bridge._wiring.lifecycle.runs().live
        session.thread.stop()  # or it would put the notice back
        notices = glob.glob(".wandb-gym-bridge-notice-*")
        subprocess.run([sys.executable, "-c", "import wandb_gym_bridge"], env=before, check=True)
        assert len(notices) == 1 and os.path.exists(notices[0])
        """,
        header="",
        env={**rank, "TORCHELASTIC_ERROR_FILE": "logs/attempt_0/0/error.json"},
    )
