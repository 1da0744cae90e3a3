"""Recorders inside `AsyncVectorEnv` and `SubprocVecEnv`."""

import functools
import os
import pickletools
import signal
import stat
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

from wandb_gym_bridge import configure
from wandb_gym_bridge._delivery import reports

from ..support.clips import caught_up, traces
from ..support.envs import Tiny, recorded
from ..support.scripts import wait_until
from ..support.workers import Stuck, make_env, make_vector, step

SUBPROC = pytest.param("subproc", marks=pytest.mark.needs("stable-baselines3"))
both_classes = pytest.mark.parametrize("kind", ["async", SUBPROC])


def by_worker(stored):
    return sorted((int(v.caption.split("worker ")[1][0]), v.shades) for v in stored.videos)


@both_classes
def test_clips_land_in_the_row_of_their_step_with_their_context(runs, run, kind):
    """wandb #5087 and #1141."""
    envs = make_vector(kind)
    for number in range(5):
        step(envs)
        run.log({"n": number}, step=number)
    envs.close()
    stored = runs.finish(run)
    assert stored.metrics[:5] == [(number, {"n": number}) for number in range(5)]
    whole = [upload for upload in stored.videos if "episode 0" in upload.caption]
    assert sorted(upload.caption for upload in whole) == [
        f"rl-video-episode-0.mp4, episode 0, training step 2, 4 frames, worker {n}, return 7.5"
        for n in (0, 1)
    ]
    assert {upload.row["_step"] for upload in whole} <= {2, 3}  # as the version ends a clip
    assert len(stored.videos) == 4


@both_classes
@pytest.mark.parametrize("stream", [False, True])
def test_envs_made_before_init_serve_several_runs(runs, said, kind, stream):
    envs = make_vector(kind, reset=False)
    configure(stream=stream)  # after the workers started
    found = []
    for flag in (True, False, True):
        run = runs.init(monitor_gym=flag)
        envs.reset()
        step(envs)
        found.append(runs.finish(run))
    envs.close()
    assert by_worker(found[0]) == [(0, [0, 1]), (1, [10, 11])]
    assert found[1].rows == []
    assert not [shades for _, shades in by_worker(found[2]) if {2, 12} & set(shades)]
    assert (Path("videos0/rl-video-episode-0.mp4").read_bytes().index(b"moov") < 100) == stream


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
@both_classes
def test_start_methods_with_the_import_inside_a_function(scripts, kind, method):
    scripts.run(
        f"""
        def main():
            from tests.support.workers import make_vector, step
            if {method == "forkserver"}:
                import multiprocessing.forkserver
                multiprocessing.forkserver.ensure_running()
            import wandb_gym_bridge, wandb
            wandb.init(monitor_gym=True)
            global envs
            step(envs := make_vector({kind!r}, {method!r}))

        if __name__ == "__main__":
            main()
        """,
        header="",
    )
    assert by_worker(scripts.stored) == [(0, [0, 1]), (1, [10, 11])]


def started(scripts, kind):
    script = scripts.write(f"""
        import time
        from tests.support.workers import make_vector, step
        wandb.init(monitor_gym=True)
        step(envs := make_vector({kind!r}))
        print("ready", flush=True)
        time.sleep(200)
    """)
    process = scripts.start(script)
    assert process.stdout.readline() == "ready\n"
    return process


@both_classes
def test_ctrl_c_beside_another_training(scripts, runs, run, kind):
    other = make_vector("async", env_fns=[functools.partial(make_env, 2)])
    process = started(scripts, kind)
    os.killpg(process.pid, signal.SIGINT)
    step(other)
    scripts.finish(process, status=-signal.SIGINT)
    other.close()
    assert by_worker(scripts.stored) == [(0, [0, 1]), (1, [10, 11])]
    assert by_worker(runs.finish(run)) == [(0, [20, 21])]


@pytest.mark.once
def test_the_last_clips_of_a_killed_parents_workers_reach_the_next_job(scripts):
    process = started(scripts, "async")
    workers = psutil.Process(process.pid).children()
    process.kill()
    psutil.wait_procs([worker for worker in workers if "wandb" not in worker.name()], 60)
    scripts.run("wandb.init(resume='must').log({'n': 0})")
    assert by_worker(scripts.stored) == [(0, [0, 1]), (1, [10, 11])]
    assert not traces()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_lost_worker_costs_only_its_own_clip(runs, run, said, monkeypatch, fate):
    monkeypatch.setattr(reports, "ANSWER_SECONDS", 2)
    envs = make_vector("async")
    step(envs)
    os.kill(envs.processes[0].pid, fate)
    stored = runs.finish(run)
    envs.processes[0].kill()
    envs.close(terminate=True)
    assert by_worker(stored) == [(1, [10, 11])]
    assert "videos0/rl-video-episode-0.mp4 is lost: its worker is dead" in said.one_warning()
    assert "1 lost" in said.lines[0]


@pytest.mark.once
def test_a_worker_stuck_in_a_step(runs, run, said, monkeypatch):
    monkeypatch.setattr("wandb_gym_bridge._sources.recorders.recordings.STEP_WAIT_SECONDS", 0.1)
    envs = make_vector("async", env_fns=[lambda: recorded(env=Stuck())])
    envs.step_async([0])
    wait_until(Path("stuck").exists)
    assert runs.finish(run).rows == []
    envs.close(terminate=True)
    assert "stuck in a step" in said.one_warning()
    assert "1 lost" in said.lines[0]


@both_classes
def test_an_env_that_is_dropped_without_close(runs, run, kind):
    step(make_vector(kind, "forkserver" if kind == "subproc" else "fork", count=1))
    assert by_worker(runs.finish(run)) == [(0, [0, 1])]


def test_the_hand_over_is_private_and_holds_no_pickle(runs, run):
    env_fns = [functools.partial(make_env, 0)]
    envs = gym.vector.AsyncVectorEnv(env_fns, context="fork")
    assert envs.env_fns is env_fns
    envs.reset()
    for _ in range(4):
        step(envs)
    caught_up()
    notice, outbox = traces()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (notice, outbox)] == [0o600, 0o700]
    (entry,) = outbox.glob("held/*")
    for file in (entry, notice):
        with pytest.raises(ValueError, match="unknown"):
            list(pickletools.genops(file.read_bytes()))
    envs.close()


def test_workers_share_one_warning(runs, run, said):
    configure(stream=True)

    class Growing(Tiny):
        def step(self, action):
            self.size = (32, 32)
            return super().step(action)

    envs = make_vector("async", env_fns=[lambda: recorded(f"videos{os.getpid()}", Growing())] * 3)
    step(envs)
    caught_up()
    assert "frame size changed" in said.one_warning()
    envs.close()
    runs.finish(run)


def test_best_and_worst_rank_across_workers(runs, run):
    configure(best_worst_of=3)
    env_fns = [functools.partial(make_env, n, rewards=(r,)) for n, r in enumerate((1, 5, -2))]
    envs = make_vector("async", env_fns=env_fns)
    for _ in range(3):
        step(envs)
    envs.close()
    found = {upload.key: upload.caption for upload in runs.finish(run).videos}
    assert found["videos/best"].endswith("worker 1, return 15")
    assert found["videos/worst"].endswith("worker 2, return -6")


@pytest.mark.once
@pytest.mark.needs("gymnasium>=1")
def test_16_workers_and_1000_clips(scripts):
    done = scripts.run(
        """
        import functools, pathlib, threading, psutil
        from tests.support.workers import flood, make_vector

        def held():
            workers = [psutil.Process(process.pid) for process in envs.processes]
            return (
                threading.active_count() + sum(worker.num_threads() for worker in workers),
                sum(process.num_fds() for process in [psutil.Process(), *workers]),
                len(list(pathlib.Path().glob(".wandb-gym-bridge*/ready/*"))),
            )

        run = wandb.init(monitor_gym=True)
        envs = make_vector("async", env_fns=[functools.partial(flood, n) for n in range(16)])
        samples = []
        for number in range(63):
            envs.reset()
            run.log({"n": number}, step=number)
            samples.append(held())
        # The least of a few, as a worker may be reading the control file just then.
        for early, late in zip(zip(*samples[:5]), zip(*samples[-5:])):
            assert min(late) <= min(early), samples
        envs.close()
        """,
        warnings=["passed 1,000 video files.*min_interval"],
    )
    stored = scripts.stored
    assert "1024 videos delivered" in done.stderr
    assert stored.metrics[:63] == [(number, {"n": number}) for number in range(63)]
    numbers = sorted(int.from_bytes(upload.data[-4:], "big") for upload in stored.videos)
    assert numbers == [1000 * worker + episode for worker in range(16) for episode in range(64)]
